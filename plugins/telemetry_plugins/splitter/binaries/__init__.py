"""Errors raised in compiled code have no statement to read, so their formats are found in the binaries.

sections    where a binary keeps its constants
loaded      which binaries belong to the interpreter, and which to a public distribution
formats     the interpreter's formats, which account for a whole message
names       the classes and modules that may fill their holes
constants   a library's constants
openings    the rule by which one of those may stand for a message
"""

from .formats import BUILTIN_TYPES, Formats
from .loaded import binaries_of
from .names import Names
from .openings import opening_of

__all__ = ["BUILTIN_TYPES", "Formats", "Names", "binaries_of", "opening_of"]
