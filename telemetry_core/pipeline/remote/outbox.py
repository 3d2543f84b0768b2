"""The queue on disk: one file per safe event, shared by every process of one app and destination.

A file's name holds all that the sender needs to order, bound and judge it without opening it.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import attrs

from ...config import Config
from ...sinks import SafeEvent
from ...store.encoding import from_json, to_json
from ...store.files import open_private, try_lock, unlock
from ..counter import Counter
from .shelf import Shelf

_SUFFIX = ".v1.json"
_NAME = re.compile(r"(\d+)-([0-9a-f]{32})-(\d+)-(\d+)-(\d+)-(\d+)-([01])" + re.escape(_SUFFIX))
_STATE = "state.v1"
_LOCK = "lock"
_WRITING_NS = 5 * 10**9
"""For this long, a file that is too short is taken to be still in the writing."""
_DAY_NS = 86_400 * 10**9


class Entry(NamedTuple):
    queued_ns: int
    id: str
    size: int
    folded: int = 0
    tries: int = 0
    strikes: int = 0
    """How often the server failed on this event and then accepted another."""
    blamed: int = 0
    """1 if the server has failed on it since it last accepted anything."""

    @property
    def name(self) -> str:
        return "-".join(map(str, self)) + _SUFFIX

    @property
    def weight(self) -> int:
        """How many logged events it stands for."""
        return self.folded or 1


class Outbox:
    def __init__(self, config: Config, directory: str, report: Callable[..., None]) -> None:
        self.shelf = Shelf(
            directory, lambda error: report("cannot store events, so they wait in memory", error)
        )
        self.dropped = Counter()
        self._limits = config.outbox
        self._max_bytes = config.outbox.max_megabytes * 1_000_000
        self._report = report
        self._lock_fd = -1
        self._backlog = 0
        # Upper bounds on what is there, as far as this process can know without looking.
        self._count = self._bytes = self._puts_until_look = 0

    def put(self, event: SafeEvent, folded: int = 0) -> None:
        data = encode(event)
        # A rename would double the cost, and the size in the name already tells a whole file from a part.
        self.shelf.put(Entry(time.time_ns(), event.id, len(data), folded).name, data, atomically=False)
        self._count += 1
        self._bytes += len(data)
        self._puts_until_look -= 1
        if (
            self._puts_until_look < 0
            or self._count > self._limits.max_events
            or self._bytes > self._max_bytes
        ):
            self.trim()

    def entries(self) -> list[Entry]:
        """Oldest first."""
        matches = filter(None, map(_NAME.fullmatch, self.shelf.names()))
        return sorted(Entry(int(m[1]), m[2], *map(int, m.groups()[2:])) for m in matches)

    def is_empty(self) -> bool:
        self._count_deleted()
        if self.shelf.has(_NAME):
            return False
        self._backlog = 0
        return True

    def trim(self) -> list[Entry]:
        """Drop the oldest events until the limits hold. Returns the rest."""
        entries = self.entries()
        expired_ns = time.time_ns() - self._limits.max_days * _DAY_NS
        count, size = len(entries), sum(entry.size for entry in entries)
        # Once over a limit, go a twentieth below it, or every later put would have to look again.
        share = 0.95 if count > self._limits.max_events or size > self._max_bytes else 1
        max_count = self._limits.max_events - int(self._limits.max_events * (1 - share))
        for entry in entries:
            if entry.queued_ns >= expired_ns and count <= max_count and size <= self._max_bytes * share:
                break
            self.drop(entry, "dropped events that were too old or too many for its outbox")
            count, size = count - 1, size - entry.size
        self._count, self._bytes, self._puts_until_look = count, size, max(count // 4, 32)
        return entries[len(entries) - count :]

    def load(self, entry: Entry) -> SafeEvent | None:
        try:
            data = self.shelf.read(entry.name)
            if (
                data is not None
                and len(data) < entry.size
                and 0 <= time.time_ns() - entry.queued_ns < _WRITING_NS
            ):
                time.sleep(0.002)
                return None
            return None if data is None else attrs.evolve(decode(data), folded=entry.folded)
        except (ValueError, TypeError, KeyError, AttributeError):  # as after a power cut
            self.drop(entry, "dropped a damaged event from its outbox")
            return None

    def update(self, entry: Entry, **changes: Any) -> None:
        self.shelf.rename(entry.name, entry._replace(**changes).name)

    def remove(self, entry: Entry) -> None:
        if not self.shelf.remove(entry.name) and os.path.exists(self.shelf.path(entry.name)):
            raise PermissionError(f"cannot remove delivered events from {self.shelf.directory}")

    def is_stuck(self, entry: Entry) -> bool:
        """Whether a file that should be gone is still there, as on a disk that has become read-only."""
        return time.time_ns() - entry.queued_ns > _WRITING_NS and os.path.exists(self.shelf.path(entry.name))

    def drop(self, entry: Entry, why: str, error: Exception | None = None) -> None:
        if self.shelf.remove(entry.name):
            self.dropped.add(entry.weight)
            self._report(why, error)

    def note_backlog(self) -> None:
        """Only with the claim. Should the directory be deleted, this much is known to have gone with it."""
        self._backlog = sum(entry.weight for entry in self.entries()) if self._lock_fd >= 0 else 0

    def _count_deleted(self) -> None:
        if self._backlog and not os.path.exists(self.shelf.path(_LOCK)):
            lost, self._backlog = self._backlog, 0
            self.dropped.add(lost)
            self._report("lost the events that waited, because its directory was deleted")

    def state(self) -> dict[str, Any]:
        """What senders have learnt about the server, for other processes and later runs."""
        with suppress(OSError, ValueError, TypeError):
            return dict(from_json(self.shelf.read(_STATE) or b"{}"))
        return {}

    def remember(self, **changes: object) -> None:
        state = self.state()
        if any(state.get(key) != value for key, value in changes.items()):
            self.shelf.spilled.pop(_STATE, None)
            self.shelf.put(_STATE, to_json(state | changes))

    @contextmanager
    def claim(self) -> Iterator[bool]:
        """Whether this process may send now. One sender at a time keeps events from going twice."""
        with suppress(OSError):  # where nothing can be stored, nothing is shared
            self._lock_fd = open_private(self.shelf.path(_LOCK), os.O_RDWR | os.O_CREAT)
        try:
            yield self._lock_fd < 0 or try_lock(self._lock_fd)
        finally:
            if self._lock_fd >= 0:
                unlock(self._lock_fd)
            self.let_go()

    def let_go(self) -> None:
        """Also for a forked child, whose copy of the lock would outlive a killed parent."""
        fd, self._lock_fd = self._lock_fd, -1
        if fd >= 0:
            os.close(fd)


def encode(event: SafeEvent) -> bytes:
    return to_json(event.to_dict())


def decode(data: bytes) -> SafeEvent:
    return SafeEvent.from_dict(from_json(data))
