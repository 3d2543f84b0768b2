"""Take the snapshot of a log call, with its context and its breadcrumbs, and hand it to the router."""

from __future__ import annotations

import sys
from contextvars import ContextVar

from .._base import SHORT, raise_if_from_signal_handler
from .._base.masking import may_have_labels
from .._system.environment import do_not_track
from .._system.process import notice_fork
from .context import CALLERS, Fields, current_scope, fields_around
from .duplicates import route_of
from .event import LEVELS, Event, stamp
from .routing import router
from .sites import call_site, place_of
from .trail import EMPTY, LogCall, add_to_the_trail, calls_so_far, trail
from .values import Safe, are_plain, snapshot_fields

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, TracebackType
    from typing import Any

_WARNING, _ERROR = LEVELS["warning"], LEVELS["error"]

_annotate: ContextVar[Callable[[Event], None] | None] = ContextVar("telemetry_annotate", default=None)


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
        if (rank := LEVELS[level]) < router.threshold:
            return None
        notice_fork()
        if exc is not None and not issubclass(type(exc), BaseException):
            fields["exc"], exc = exc, None
        if (
            (is_object := type(message) is not str)
            and exc is None
            and issubclass(type(message), BaseException)
        ):
            exc = message  # type: ignore[assignment]
        attested = snapshot_fields(fields) if fields else ()
        event = Event(level, message, exc, fields, call_site(caller, CALLERS if rank >= _WARNING else 1))
        call = LogCall(event, rank, not do_not_track())
        if is_object and type(message) is Safe:
            call.has_attested_message = isinstance(message.value, str)
        if attested:
            call.attested = tuple((key, event.site) for key in attested)
        if annotate is not None:
            annotate(event)
        if around := fields_around(event.chain.errors if event.chain else (), route_of(event)):
            whole = Fields(event.fields, call.attested).over(around)
            event.fields, call.attested = whole.values, whole.attested
        if rank >= _WARNING:
            call.trail = calls_so_far()
            if (of_the_unit := _annotate.get()) is not None:
                of_the_unit(event)
        if rank < _ERROR:
            add_to_the_trail(call)
        router.deliver(call)
    except (RecursionError, MemoryError):  # even reporting has to wait
        router.lost += 1
        return None
    except Exception as fault:
        raise_if_from_signal_handler(fault)
        router.lost += 1
        return None
    return event.id


def emit_routine(level: str, message: object, fields: dict[str, Any]) -> str | None:
    """The short way for a message below `warning`. If only the log will read it, it needs no `Event`.

    Whatever needs masking, cutting or copying takes the usual way. After a fault there is no second try,
    because the line may be in the batch already.
    """
    try:
        caller: FrameType | None = sys._getframe(2)
    except ValueError as fault:  # it was called from C, as by `atexit`
        raise_if_from_signal_handler(fault)
        caller = None
    try:
        notice_fork()
        write, scope = router.write_plain, current_scope.get()
        if (
            write
            and type(message) is str
            and len(message) <= SHORT
            and not may_have_labels(message)
            and are_plain(fields)
            and not (scope and scope.fields.attested)
        ):
            new_id, time = stamp()
            whole = scope.fields.values | fields if scope else fields
            if write(new_id, time, level, message, whole):
                consent = router.is_remote and not do_not_track()
                add_to_the_trail((time, level, message, whole, consent, place_of(caller)))
                return new_id
    except (RecursionError, MemoryError):  # as in `emit`
        router.lost += 1
        return None
    except Exception as fault:
        raise_if_from_signal_handler(fault)
        router.lost += 1
        return None
    return emit(level, message, None, fields, caller)


def unhandled(event: Event) -> None:
    """For `emit`'s `annotate`: the application did not catch this exception."""
    event.handled = False


class unit_of_work:
    """Give a request or a job breadcrumbs of its own, on a thread that serves many. It can be entered again.

    `annotate` sees each warning and error that is logged inside.
    """

    def __init__(self, annotate: Callable[[Event], None] | None = None) -> None:
        self._annotate_events = annotate
        self._trail = EMPTY
        self._scope = current_scope.get()

    def __enter__(self) -> None:
        self._outer = trail.get(), current_scope.get(), _annotate.get()
        trail.set(self._trail)
        current_scope.set(self._scope)
        _annotate.set(self._annotate_events)

    def __exit__(self, cls: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._trail, self._scope = trail.get(), current_scope.get()
        outer_trail, fields, annotate = self._outer
        trail.set(outer_trail)
        current_scope.set(fields)
        _annotate.set(annotate)
