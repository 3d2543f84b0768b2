"""The library's errors, and helpers that inspect anyone's. Standard library only."""

from .inspection import is_abort, message_of, peek, register_abort
from .taxonomy import (
    AbortError,
    AssemblyFailed,
    InvalidOptions,
    TelemetryError,
    TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS,
)

__all__ = [
    "AbortError",
    "AssemblyFailed",
    "InvalidOptions",
    "TelemetryError",
    "TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS",
    "is_abort",
    "message_of",
    "peek",
    "register_abort",
]
