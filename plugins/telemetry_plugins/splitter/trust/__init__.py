"""Whose code is this? `origins` and `libraries` judge a file, and `identity` proves that it is what ran.

`bundle` stands in for the installer's records in a frozen app.
`source` proves the same of its text, and `extensions` of the names of compiled frames.
"""

from .extensions import compiled_names
from .identity import HEAP_TYPE, Module, Place, Trust, extension_modules
from .origins import Origin, is_shortage, is_stdlib_file, namespace_of
from .source import Source

__all__ = [
    "HEAP_TYPE",
    "Module",
    "Origin",
    "Place",
    "Source",
    "Trust",
    "compiled_names",
    "extension_modules",
    "is_shortage",
    "is_stdlib_file",
    "namespace_of",
]
