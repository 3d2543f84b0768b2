"""The bounded queue that holds log calls while no pipeline is attached."""

from __future__ import annotations

from itertools import count

from .event import LEVELS, Event
from .exceptions import ExceptionInfo
from .trail import LogCall

CAPACITY = 10_000
LIVE_EXCEPTIONS = 100


class Backlog:
    """When full, it gives up the oldest event of the lowest level."""

    def __init__(self) -> None:
        self._by_rank: dict[int, list[tuple[int, LogCall]]] = {rank: [] for rank in LEVELS.values()}
        self._order = count()
        self._errors = 0
        self._dropped: dict[int, int] = {}

    def add(self, call: LogCall) -> None:
        is_error = call.rank >= LEVELS["error"]
        self._errors += is_error
        if not is_error or self._errors > LIVE_EXCEPTIONS:
            call.event.drop_exceptions()
        self._by_rank[call.rank].append((next(self._order), call))
        if sum(map(len, self._by_rank.values())) > CAPACITY:
            _, lost = next(filter(None, self._by_rank.values())).pop(0)
            lost.trail = ()
            self._dropped[lost.rank] = self._dropped.get(lost.rank, 0) + 1

    def pop(self) -> LogCall | None:
        """The oldest call, if there is one."""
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
