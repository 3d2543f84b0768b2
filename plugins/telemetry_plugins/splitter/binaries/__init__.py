"""Errors raised in compiled code have no statement to read, so their formats are found in the binaries."""

from .formats import BUILTIN_TYPES, Formats

__all__ = ["BUILTIN_TYPES", "Formats"]
