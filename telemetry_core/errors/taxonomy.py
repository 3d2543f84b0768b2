"""One class per failure mode, each with a stable `code`."""

from __future__ import annotations


class TelemetryError(Exception):
    """The base of every error that this library defines."""

    code = "error"


class AbortError(TelemetryError):
    """The user or the caller stopped the work. Never swallowed, and never reported as a crash."""

    code = "aborted"


class InvalidOptions(TelemetryError):
    """An option is unknown, has a wrong value or contradicts another."""

    code = "invalid_options"


class AssemblyFailed(TelemetryError):
    """Set-up failed. `__cause__` holds the reason, if it was an exception."""

    code = "assembly_failed"


class TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS(TelemetryError):
    """An error whose author attests that `safe` may leave the machine.

    `full` stays local. With one argument, that text is the attested one.
    """

    code = "attested"

    def __init__(self, full: str, safe: str | None = None) -> None:
        super().__init__(full)
        self.safe_message = full if safe is None else safe
