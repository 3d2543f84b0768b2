"""Hand each event to the attached pipeline, or hold it in a bounded backlog until there is one."""

from __future__ import annotations

from itertools import count

from .._system.notices import say
from .._system.process import after_exit_handlers, after_fork, at_worker_exit, in_worker, notice_fork, release
from .._system.threads import threads
from .event import LEVELS, Event
from .exceptions import ExceptionInfo

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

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
