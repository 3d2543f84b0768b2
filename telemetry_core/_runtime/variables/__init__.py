"""The values that failing statements name. Loaded only if the config asks for them.

reader    which frames are read, how much of them, and how that leaves them undisturbed
showing   a value as a short text, with its credentials masked
shapes    a value without its letters and digits
"""

from .reader import VariableReader

__all__ = ["VariableReader"]
