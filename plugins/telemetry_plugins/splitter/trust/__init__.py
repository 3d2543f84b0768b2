"""Whose code is this? `origins` and `libraries` judge a file, and `identity` proves that it is what ran."""

from .identity import HEAP_TYPE, Module, Place, Trust, extension_modules
from .origins import Origin, is_shortage, is_stdlib_file, namespace_of

__all__ = [
    "HEAP_TYPE",
    "Module",
    "Origin",
    "Place",
    "Trust",
    "extension_modules",
    "is_shortage",
    "is_stdlib_file",
    "namespace_of",
]
