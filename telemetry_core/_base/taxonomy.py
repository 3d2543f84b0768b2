"""One class per failure mode, each with a stable `code`."""

from __future__ import annotations

import sys

from .guards import message_of, peek

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any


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

    `full` stays local. With one argument, that text is the attested one, but only where the statement
    spells out this long name.
    """

    code = "attested"

    def __init__(self, full: str, safe: str | None = None) -> None:
        super().__init__(full)
        self.safe_message = full if safe is None else safe
        self._is_separate = safe is not None
        caller = sys._getframe().f_back
        self._made_at = caller and (caller.f_code, caller.f_lasti)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args, vars(self) | {"_made_at": None}  # code cannot be pickled


class FatalSignal(BaseException):
    """Stands for a native crash in its event. It is never raised."""


class ShellError(TelemetryError):
    """A command ended badly. Its attributes are named like those of `CalledProcessError`."""

    code = "shell_failed"

    def __init__(self, returncode: int, stdout: str | bytes = "", stderr: str | bytes = "") -> None:
        super().__init__(returncode)
        self.returncode = returncode
        self.stdout = stdout
        self.stderr = stderr

    def __str__(self) -> str:
        return f"the command failed with exit code {self.returncode}"


class FallbackTriggered(TelemetryError):
    """Raise this inside a retried call to move on to the next target of the chain at once."""

    code = "fallback_triggered"


class PlatformRequestFailed(TelemetryError):
    """A request to a service failed. `status` is 0 if the service was not reached or did not answer."""

    code = "platform_request_failed"

    def __init__(
        self,
        message: str,
        status: int = 0,
        platform_code: str | None = None,
        *,
        outcome_unknown: bool = False,
        key: str | None = None,
        task_id: str | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.platform_code = platform_code
        self.outcome_unknown = outcome_unknown
        """The request may have taken effect. Ask about `key` or `task_id`; do not send it under a new key."""
        self.key = key
        self.task_id = task_id


class LifecycleFailed(TelemetryError):
    """Teardown failed. `close()` returns this in its report instead of raising it."""

    code = "lifecycle_failed"

    def __init__(
        self,
        failures: Sequence[tuple[str, BaseException]],
        retry: Callable[[], Any] | None = None,
        result: object = None,
    ) -> None:
        super().__init__(failures)
        self.failures = [
            (stage, str(peek(error, "code") or type(error).__name__)) for stage, error in failures
        ]
        """The stage and the code of each failure."""
        self.errors = [error for _, error in failures]
        self.retry = retry
        """Runs the failed stages again, and gives a new report."""
        self.result = result
        """What had been finished before teardown began."""

    def __str__(self) -> str:
        pairs = zip(self.failures, self.errors, strict=True)
        return "; ".join(f"{stage} failed: {code}: {message_of(error)}" for (stage, code), error in pairs)


# Reports, tracebacks and pickles name a class by its `__module__`, so each gives its public one.
for _class in (TelemetryError, FatalSignal, *TelemetryError.__subclasses__()):
    _class.__module__ = "telemetry_core.errors"
