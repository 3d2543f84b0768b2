"""Take the snapshot of a log call, with its context and its breadcrumbs, and hand it to the pipeline.

Until there is one, the router holds events in a bounded backlog.
"""

from __future__ import annotations

from contextvars import ContextVar
from itertools import count

from .._base import raise_if_from_signal_handler
from .._system.environment import do_not_track
from .._system.notices import say
from .._system.process import after_exit_handlers, after_fork, at_worker_exit, in_worker, notice_fork, release
from .._system.threads import threads
from .context import CALLERS, Fields, current_scope, fields_around
from .event import LEVELS, Event
from .exceptions import ExceptionInfo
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
            _add_context(event)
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


def _add_context(event: Event) -> None:
    if around := fields_around(event):
        whole = Fields(event.fields, event.attested).over(around)
        event.fields, event.attested = whole.values, whole.attested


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


CAPACITY = 10_000
LIVE_EXCEPTIONS = 100


class Backlog:
    """Events that wait for a pipeline. When full, it gives up the oldest event of the lowest level."""

    def __init__(self) -> None:
        self._by_rank: dict[int, list[tuple[int, Event]]] = {rank: [] for rank in LEVELS.values()}
        self._order = count()
        self._errors = 0
        self._dropped: dict[int, int] = {}

    def add(self, event: Event) -> None:
        is_error = event.rank >= LEVELS["error"]
        self._errors += is_error
        if not is_error or self._errors > LIVE_EXCEPTIONS:
            event.drop_exceptions()
        self._by_rank[event.rank].append((next(self._order), event))
        if sum(map(len, self._by_rank.values())) > CAPACITY:
            _, lost = next(filter(None, self._by_rank.values())).pop(0)
            lost.trail = ()
            self._dropped[lost.rank] = self._dropped.get(lost.rank, 0) + 1

    def pop(self) -> Event | None:
        """The oldest event, if there is one."""
        waiting = [queue for queue in self._by_rank.values() if queue]
        if not waiting:
            self._errors = 0
            return None
        return min(waiting, key=lambda queue: queue[0][0]).pop(0)[1]

    def take_dropped(self, threshold: int) -> int:
        """How many events of at least this rank were given up since the last call."""
        dropped, self._dropped = self._dropped, {}
        return sum(number for rank, number in dropped.items() if rank >= threshold)


def describe(event: Event) -> str:
    """An event as text, for when no sink will ever see it."""
    lines = [f"{event.level} {event.id}: {event.message}"]
    lines += [f"  {key} = {value!r}" for key, value in event.fields.items()]
    if event.exception is not None:
        lines += _describe_exception(event.exception, "")
    return "\n".join(lines)


def _describe_exception(info: ExceptionInfo, relation: str) -> list[str]:
    lines = [f"  {relation}{info.type}: {info.message}"]
    lines += [f"    at {frame.path}:{frame.line} in {frame.function}" for frame in reversed(info.frames)]
    links = [("caused by ", info.cause), ("while handling ", info.context)]
    for label, linked in links + [("including ", member) for member in info.members]:
        if linked is not None:
            lines += _describe_exception(linked, label)
    return lines


_REPLAY_PATIENCE = 5.0


class Router:
    """Every event goes to `deliver`: the pipeline's `dispatch` once one is attached, and else `hold`."""

    def __init__(self) -> None:
        self.deliver: Callable[[Event], None] = self.hold
        self.threshold = 0
        """Calls below this rank return at once."""
        self.at_exit: Callable[[], None] | None = None
        self._exited = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        """Also runs in a forked child, where what is queued still belongs to the parent."""
        self.backlog = Backlog()
        self.lock = threads.RLock()
        """Held while pipelines change. Other threads wait at it, so their events stay in order."""
        self.lost = 0
        """Events that reached no pipeline, because the backlog was full or the log call failed."""
        self._watching_worker = False

    def hold(self, event: Event) -> None:
        lock = self.lock
        try:
            lock.acquire(timeout=_REPLAY_PATIENCE)  # a log call must not hang on a stuck replay
            attached = self.deliver != self.hold
            if not attached:
                self.backlog.add(event)
        finally:
            release(lock)
        if attached:
            self.deliver(event)
        elif self._exited:
            self._print_errors()
        elif not self._watching_worker and in_worker():
            self._watching_worker = True
            at_worker_exit(self._print_errors)

    def attach(
        self, deliver: Callable[[Event], None], replay: Callable[[Event], None], threshold: int
    ) -> None:
        """Empty the backlog into `replay`, and route to `deliver` from then on."""
        with self.lock:
            self.threshold = threshold
            self._replay(replay)
            self.deliver = deliver
            self._replay(replay)  # whatever a signal handler queued just now
            self.lost += self.backlog.take_dropped(threshold)

    def detach(self) -> None:
        self.deliver, self.threshold = self.hold, 0

    def _replay(self, deliver: Callable[[Event], None]) -> None:
        while event := self.backlog.pop():
            if event.rank >= self.threshold or event.is_for_sending:
                deliver(event)
            else:
                event.trail = ()

    def _exit(self) -> None:
        notice_fork()
        self._exited = True
        if self.at_exit is not None:
            self.at_exit()
        self._print_errors()

    def _print_errors(self) -> None:
        while event := self.backlog.pop():
            if event.rank >= LEVELS["error"]:
                say(f"no sink was configured for this {describe(event)}")
        if dropped := self.backlog.take_dropped(LEVELS["error"]):
            say(f"{dropped} earlier errors did not fit in the queue")


router = Router()
after_exit_handlers(router._exit)
after_fork(router._start_afresh)
