"""The log facade. Calls queue until `configure()`, never raise, and return the event's id.

The message is never formatted again. `exc` is the only reserved keyword; the others are fields.
"""

from __future__ import annotations

import sys
from contextvars import ContextVar

from ._capture import (
    LEVELS,
    Event,
    call_stack,
    frame_at,
    raise_if_from_signal_handler,
    router,
    scope,
    snapshot_fields,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, TracebackType
    from typing import Any

__all__ = [
    "context",
    "critical",
    "debug",
    "emit",
    "error",
    "exception",
    "info",
    "unhandled",
    "unit_of_work",
    "warning",
]

_TRAIL = 20
_CALLERS = 3

# A tuple, so that a task or thread that inherits it cannot add to its parent's.
_trail: ContextVar[tuple[Event, ...]] = ContextVar("telemetry_trail", default=())
_annotate: ContextVar[Callable[[Event], None] | None] = ContextVar("telemetry_annotate", default=None)


def debug(message: object, /, *, exc: BaseException | None = None, **fields: object) -> str | None:
    return None if router.threshold > 10 else emit("debug", message, exc, fields, sys._getframe().f_back)


def info(message: object, /, *, exc: BaseException | None = None, **fields: object) -> str | None:
    return None if router.threshold > 20 else emit("info", message, exc, fields, sys._getframe().f_back)


def warning(message: object, /, *, exc: BaseException | None = None, **fields: object) -> str | None:
    return emit("warning", message, exc, fields, sys._getframe().f_back)


def error(message: object, /, *, exc: BaseException | None = None, **fields: object) -> str | None:
    return emit("error", message, exc, fields, sys._getframe().f_back)


def critical(message: object, /, *, exc: BaseException | None = None, **fields: object) -> str | None:
    return emit("critical", message, exc, fields, sys._getframe().f_back)


def exception(message: object, /, *, exc: BaseException | None = None, **fields: object) -> str | None:
    """Log an error with the exception that is being handled."""
    return emit("error", message, sys.exception() if exc is None else exc, fields, sys._getframe().f_back)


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
        if rank < 30:
            event = Event(level, message, exc, fields, (frame_at(caller),) if caller else ())
        else:
            event = Event(level, message, exc, fields, call_stack(caller, _CALLERS))
            event.trail = _trail.get()
        if annotate is not None:
            annotate(event)
        if rank >= 30 and (of_unit := _annotate.get()) is not None:
            of_unit(event)
        if rank < 40:
            _trail.set(_trail.get()[1 - _TRAIL :] + (event,))  # noqa: RUF005  (unpacking is slower)
        router.deliver(event)
    except (RecursionError, MemoryError):  # even reporting has to wait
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


class context:
    """Add fields to every event logged inside the block. Threads and tasks stay apart."""

    def __init__(self, /, **fields: object) -> None:
        stack = call_stack(sys._getframe(1), _CALLERS)
        self._attested = tuple((key, stack) for key in snapshot_fields(fields))
        self._fields = fields

    def __enter__(self) -> None:
        outer = scope.get()  # not kept on self, which threads and tasks may share
        fields, attested, *_ = outer or ({}, ())
        inherited = tuple(pair for pair in attested if pair[0] not in self._fields)
        scope.set((fields | self._fields, inherited + self._attested, self, outer))

    def __exit__(self, *exc_info: object) -> None:
        # Not reset(), which raises when a generator is finished in another context.
        innermost = scope.get()
        while innermost is not None and innermost[2] is not self:
            innermost = innermost[3]
        if innermost is not None:
            scope.set(innermost[3])


class unit_of_work:
    """Give a request or a job breadcrumbs of its own, on a thread that serves many. It can be entered again.

    `annotate` sees each warning and error that is logged inside.
    """

    def __init__(self, annotate: Callable[[Event], None] | None = None) -> None:
        self._annotate_events = annotate
        self._trail: tuple[Event, ...] = ()
        self._scope = scope.get()

    def __enter__(self) -> None:
        self._outer = _trail.get(), scope.get(), _annotate.get()
        _trail.set(self._trail)
        scope.set(self._scope)
        _annotate.set(self._annotate_events)

    def __exit__(self, cls: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._trail, self._scope = _trail.get(), scope.get()
        trail, fields, annotate = self._outer
        _trail.set(trail)
        scope.set(fields)
        _annotate.set(annotate)
