"""What everything else stands on: our errors, guards, text, the names of secrets and backoff.

Standard library only, and cheap to import.
"""

from .guards import (
    ARGS,
    CAUSE,
    CONTEXT,
    HIDES_CONTEXT,
    TRACEBACK,
    errno_of,
    ignoring,
    is_abort,
    is_fs_inaccessible,
    message_of,
    peek,
    raise_if_from_signal_handler,
    raise_if_meant_for_the_host,
    register_abort,
    to_exception,
)
from .taxonomy import (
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
)
from .text import MAX_TEXT, SHORT, clean, conceal, count_of, ends_of, is_clean, printable
