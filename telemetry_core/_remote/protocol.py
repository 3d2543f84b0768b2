"""What a remote sink is, and what it may answer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, TypeVar

from .._base import TelemetryError
from .._privacy.safe_event import SafeEvent

_E = TypeVar("_E", bound=Exception)
_SETTING = "_setting_to_check"


class RemoteSink(Protocol):
    """Gets safe events only, on the sender thread, at least once.

    It may also have:

    - `max_batch`, the most events that one `send` takes (default 1);
    - `prepare()`, called before the first `send`, and never on the sender thread. Slow imports belong there:
      `configure()` should not pay for them, and a fork during an import on the sender thread hangs the child.
      It must not wait for the network;
    - `url`, if `destination` is none. The user who is asked for consent sees its scheme, host and port;
    - `setting`, which names where its address and credentials are set, for a notice that they are wrong;
    - `close()`.
    """

    @property
    def name(self) -> str: ...

    @property
    def destination(self) -> str:
        """Names the receiver. Events queued for one destination never go to another."""

    def send(self, events: Sequence[SafeEvent]) -> RetryLater | None:
        """Deliver all of `events` or none. Returning means accepted.

        Raise `Rejected` to drop one event or to halve a batch, `RetryLater` to pause, or `PermissionError`
        if the credentials are refused. Anything else means try again with backoff. Return a `RetryLater`
        when the server has accepted these events but wants a pause before the next.
        """


class Rejected(TelemetryError):
    """The server will never take these events. With `count`, it took all but that many."""

    __module__ = "telemetry_core.sinks"
    code = "rejected"

    def __init__(self, reason: str = "", count: int | None = None) -> None:
        super().__init__(reason)
        self.count = count


class RetryLater(TelemetryError):
    """Send nothing for `after` seconds, in any process. Without `after`, back off as if offline."""

    __module__ = "telemetry_core.sinks"
    code = "retry_later"

    def __init__(self, after: float | None = None) -> None:
        super().__init__(after)
        self.after = after


def lasting(error: _E, setting: str = "") -> _E:
    """Mark a fault that will not pass until someone changes `setting`, which by default is the sink's own.

    The error's class still decides what becomes of the events.
    """
    setattr(error, _SETTING, setting)
    return error


def lasting_setting(error: Exception) -> str | None:
    """The setting that `lasting` has marked the error with, or None if the fault may pass."""
    return getattr(error, _SETTING, None)
