"""Take the snapshot of a log call, with its context and its breadcrumbs, and hand it to the router."""

from __future__ import annotations

from contextvars import ContextVar

from .._base import raise_if_from_signal_handler
from .._system.environment import do_not_track
from .._system.process import notice_fork
from .context import CALLERS, add_context, current_scope
from .event import LEVELS, Event
from .routing import router
from .sites import call_site

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, TracebackType
    from typing import Any

_WARNING, _ERROR = LEVELS["warning"], LEVELS["error"]
_TRAIL_LENGTH = 20

trail: ContextVar[tuple[Event, ...]] = ContextVar("telemetry_trail", default=())
"""The latest events below `error`. It is never changed in place, so a task cannot add to its parent's."""
_units_annotate: ContextVar[Callable[[Event], None] | None] = ContextVar("telemetry_annotate", default=None)
"""The `annotate` of the `unit_of_work` that is open."""
collectors: list[Callable[[Event], None]] = []
"""Each adds to every error what another library knows of the moment."""


def emit(
    level: str,
    message: object,
    exc: BaseException | None,
    fields: dict[str, Any],
    caller: FrameType | None,
    annotate: Callable[[Event], None] | None = None,
) -> str | None:
    """The call beneath the others, for plugins that bring events from elsewhere.

    It takes over `fields`. `caller` is the frame that stands for the call site, and `annotate`
    may set attributes such as `handled` before the event is dispatched.
    """
    try:
        rank = LEVELS[level]
        if rank < router.threshold:
            return None
        notice_fork()
        if exc is not None and not issubclass(type(exc), BaseException):
            fields["exc"], exc = exc, None
        if exc is None and type(message) is not str and issubclass(type(message), BaseException):
            exc = message  # type: ignore[assignment]
        event = Event(level, message, exc, fields, call_site(caller, CALLERS if rank >= _WARNING else 1))
        if do_not_track():
            event.has_consent = False
        if annotate is not None:
            annotate(event)
        if rank >= _ERROR:
            for collect in collectors:
                collect(event)
        if exc is not None or current_scope.get() is not None:
            add_context(event)
        if rank >= _WARNING:
            if event.trail:  # a collector has brought breadcrumbs of its own
                event.trail = sorted((*event.trail, *trail.get()), key=lambda earlier: earlier.timestamp)
            else:
                event.trail = trail.get()
            annotate_for_the_unit = _units_annotate.get()
            if annotate_for_the_unit is not None:
                annotate_for_the_unit(event)
        if rank < _ERROR:
            trail.set((*trail.get()[1 - _TRAIL_LENGTH :], event))
        router.deliver(event)
    except (RecursionError, MemoryError):  # no room is left even to look at the fault
        router.lost += 1
        return None
    except Exception as fault:
        raise_if_from_signal_handler(fault)
        router.lost += 1
        return None
    return event.id


def unhandled(event: Event) -> None:
    """For `emit`'s `annotate`: the application did not catch this exception."""
    event.handled = False


class unit_of_work:
    """Give a request or a job breadcrumbs of its own, on a thread that serves many. It can be entered again.

    `annotate` sees each warning and error that is logged inside.
    """

    def __init__(self, annotate: Callable[[Event], None] | None = None) -> None:
        self._annotate_events = annotate
        self._trail: tuple[Event, ...] = ()
        self._scope = current_scope.get()

    def __enter__(self) -> None:
        self._outer = trail.get(), current_scope.get(), _units_annotate.get()
        trail.set(self._trail)
        current_scope.set(self._scope)
        _units_annotate.set(self._annotate_events)

    def __exit__(self, cls: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._trail, self._scope = trail.get(), current_scope.get()
        outer_trail, outer_scope, outer_annotate = self._outer
        trail.set(outer_trail)
        current_scope.set(outer_scope)
        _units_annotate.set(outer_annotate)
