"""The library's errors, and helpers that inspect, classify and present anyone's. Standard library only."""

from importlib import import_module
from typing import TYPE_CHECKING

from .._base import (
    AbortError,
    AssemblyFailed,
    FallbackTriggered,
    FatalSignal,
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
from .._base.http_errors import http_failure

if TYPE_CHECKING:
    from ._classification import Failure, classify, raise_if_failed
    from ._codes import Action, code_of, known_code
    from ._envelope import ApiError, ContractUnavailable
    from ._formatting import format_error, format_validation_error, short_stack, user_message

__all__ = [
    "AbortError",
    "Action",
    "ApiError",
    "AssemblyFailed",
    "ContractUnavailable",
    "Failure",
    "FallbackTriggered",
    "FatalSignal",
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
    "raise_if_failed",
    "raise_if_from_signal_handler",
    "register_abort",
    "short_stack",
    "to_exception",
    "user_message",
]

_LOADED_ON_DEMAND = {
    "_classification": ("Failure", "classify", "raise_if_failed"),
    "_codes": ("Action", "code_of", "known_code"),
    "_envelope": ("ApiError", "ContractUnavailable"),
    "_formatting": ("format_error", "format_validation_error", "short_stack", "user_message"),
}

if not TYPE_CHECKING:

    def __getattr__(name):
        """The default plugins import this package, and `configure()` should not wait for all of it."""
        for module, names in _LOADED_ON_DEMAND.items():
            if name in names:
                return getattr(import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
