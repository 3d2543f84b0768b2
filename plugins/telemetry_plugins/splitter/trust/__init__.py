"""Whose code is this? `origins` and `libraries` judge a file, and `identity` proves that it is what ran.

`bundle` stands in for the installer's records in a frozen app, and `nuitka` for the code of a compiled one.
`source` proves the same of its text, and `extensions` of the names of compiled frames.
"""

from .extensions import compiled_names
from .files import EXTENSIONS, tolerating
from .identity import HEAP_TYPE, Module, Place, Trust, extension_modules
from .nuitka import is_programs_frame
from .origins import Origin, is_as_installed, is_stdlib_file, loaded_from, namespace_of
from .source import Source

__all__ = [
    "EXTENSIONS",
    "HEAP_TYPE",
    "Module",
    "Origin",
    "Place",
    "Source",
    "Trust",
    "compiled_names",
    "extension_modules",
    "is_as_installed",
    "is_programs_frame",
    "is_stdlib_file",
    "loaded_from",
    "namespace_of",
    "tolerating",
]
