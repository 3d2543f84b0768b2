"""The library's errors, and helpers that inspect, classify and present anyone's. Standard library only."""

from __future__ import annotations

from .._capture import (
    AbortError,
    AssemblyFailed,
    FallbackTriggered,
    InvalidOptions,
    LifecycleFailed,
    PlatformRequestFailed,
    ShellError,
    TelemetryError,
    TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS,
    errno_of,
    is_abort,
    is_fs_inaccessible,
    message_of,
    peek,
    raise_if_from_signal_handler,
    register_abort,
    to_exception,
)
from .._capture.http_errors import http_failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .advice import user_message
    from .classification import Failure, classify
    from .codes import Action, code_of, known_code
    from .envelope import ApiError, ContractUnavailable
    from .formatting import format_error, short_stack
    from .validation import format_validation_error

__all__ = [
    "AbortError",
    "Action",
    "ApiError",
    "AssemblyFailed",
    "ContractUnavailable",
    "Failure",
    "FallbackTriggered",
    "InvalidOptions",
    "LifecycleFailed",
    "PlatformRequestFailed",
    "ShellError",
    "TelemetryError",
    "TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS",
    "classify",
    "code_of",
    "errno_of",
    "format_error",
    "format_validation_error",
    "http_failure",
    "is_abort",
    "is_fs_inaccessible",
    "known_code",
    "message_of",
    "peek",
    "raise_if_from_signal_handler",
    "register_abort",
    "short_stack",
    "to_exception",
    "user_message",
]

# The facade imports this package, and must not pay for these.
_LOADED_ON_DEMAND = {
    "Action": "codes",
    "ApiError": "envelope",
    "ContractUnavailable": "envelope",
    "Failure": "classification",
    "classify": "classification",
    "code_of": "codes",
    "known_code": "codes",
    "format_error": "formatting",
    "format_validation_error": "validation",
    "short_stack": "formatting",
    "user_message": "advice",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _LOADED_ON_DEMAND:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(__import__(f"{__name__}.{_LOADED_ON_DEMAND[name]}", fromlist=[name]), name)
