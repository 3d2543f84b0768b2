"""What a remote sink is, what it may answer, and how its own work is told from the host's."""

from __future__ import annotations

import gc
import sys
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Protocol, TypeVar

from .._base import TelemetryError
from .._privacy.safe_event import SafeEvent
from .._system.threads import threads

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


_under_way: ContextVar[list[bool] | None] = ContextVar("telemetry_sending", default=None)

# The collector calls back with ("start", info) and ("stop", info). All these callbacks are built-ins,
# because one written in Python could swallow the host's KeyboardInterrupt.
_phases = OrderedDict(start=None, stop=None)  # the latest stands last
_info_on_any_thread: dict[str, object] = {}
_info_on_this_thread = threads._local()
if sys.version_info >= (3, 13) and not sys._is_gil_enabled():
    # Without the GIL, other threads run on during a collection, so it matters whose it is.
    gc.callbacks.append(_info_on_any_thread.__setitem__)
    gc.callbacks.append(partial(setattr, _info_on_this_thread))
gc.callbacks.append(_phases.move_to_end)  # type: ignore[arg-type]


@contextmanager
def sending() -> Iterator[None]:
    """Mark the block as a sink's work.

    A thread that starts inside may inherit the mark and go on to work for the host, as a pool's does.
    So the end of the block clears the mark in every copy of the context.
    """
    under_way = [True]
    _under_way.set(under_way)
    try:
        yield
    finally:
        under_way.clear()


def is_sending() -> bool:
    """Whether this code runs for a remote sink. A finalizer that happens to run on its thread does not."""
    return is_inside_sending() and not _is_collecting()


def is_inside_sending() -> bool:
    """Whether a sink's work lies below on the stack, so that waiting for delivery would be in vain."""
    return bool(_under_way.get())


def _is_collecting() -> bool:
    try:
        if next(reversed(_phases)) == "stop":
            return False
    except RuntimeError:  # a collection began or ended just now, so this code is no part of it
        return False
    return getattr(_info_on_this_thread, "start", None) is _info_on_any_thread.get("start")
