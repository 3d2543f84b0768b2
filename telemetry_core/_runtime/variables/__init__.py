"""The values that failing statements name. Loaded only if the config asks for them.

reader      which frames are read, and how much
frames      a frame's variables, read without disturbing it
attributes  attributes and classes, read without running their code
showing     a value as a short text
shapes      a value without its letters and digits
secrets     which names and texts are credentials
sensitive   which variables Django has been told are secret
"""

from .reader import VariableReader

__all__ = ["VariableReader"]
