"""The queue on disk: one file per safe event, shared by every process of one app and destination.

A file's name holds all that the sender needs to order, bound and judge it without opening it. Version 1 of
that name has no field for urgency, so the last three digits of the time of queueing hold it.

While the user is undecided, an event may leave only if an empty file in `agreed.v1` has its id for a name.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import IntEnum
from typing import Any, NamedTuple

from msgspec.structs import replace

from .._base import ignoring
from .._config.schema import Config
from .._privacy.safe_event import SafeEvent
from .._system.encoding import from_json, to_json
from .._system.files import names_in, open_locked, open_private, patiently, remove, write_all
from .._system.threads import Counter, sleep
from .ledger import Ledger

_SUFFIX = ".v1.json"
_NAME = re.compile(r"(\d+)-([0-9a-f]{32})-(\d+)-(\d+)-(\d+)-(\d+)-([01])" + re.escape(_SUFFIX))
TALLY = re.compile(r"(?P<id>[0-9a-f]{32})(-(?P<pid>\d{1,9}))?\.v1\.tally")
_STATE = "state.v1"
_URGENT = "urgent.v1"
_AGREED = "agreed.v1"
_SHOWN = "shown.v1"
_LOCK = "lock"
_WRITING_NS = 5 * 10**9
"""For this long, a file that is too short is taken to be still in the writing."""
_AHEAD_NS = 10**6
"""How far ahead of the clock a time of queueing can be."""
_DAY_NS = 86_400 * 10**9


class Urgency(IntEnum):
    """How much an event is worth sending and keeping. The values are stored, in the names of files."""

    REPEAT = 0
    FIRST = 998
    """The first event of its bug in its process."""
    CRASH = 999


_URGENCIES = {urgency.value: urgency for urgency in Urgency}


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

    @property
    def urgency(self) -> Urgency:
        return _URGENCIES.get(self.queued_ns % 1000, Urgency.REPEAT)


class Outbox:
    """What waits for one destination, kept within the limits of the config."""

    def __init__(self, config: Config, directory: str, report: Callable[..., None]) -> None:
        self.files = SpillingDirectory(
            directory, lambda error: report("cannot store events, so they wait in memory", error)
        )
        self._agreed = SpillingDirectory(
            self.files.path(_AGREED), lambda error: report("holds the answer only for this run", error)
        )
        self.dropped = Counter()
        self._config = config
        self._report = report
        self.tally_directory = self.files.path("tallies")
        # Room for a full outbox's lines several times over, so that it is seldom rewritten.
        ledger_bytes = 200 * max(config.outbox.max_events, 1000)
        self.ledger = Ledger(self.files.path("ledger.v1"), ledger_bytes, self._on_disk)
        # How much this process may add before it must look at what is there.
        self._puts_until_look, self._bytes_until_look = 0, 0.0
        self._stamped_us = self._first_urgent_ns = 0

    def stamp(self, urgency: Urgency = Urgency.REPEAT) -> int:
        """The time of queueing. It keeps events in order where the clock stands for 16 ms, as on Windows."""
        now, last = time.time_ns() // 1000, self._stamped_us
        self._stamped_us = stamp = last + 1 if 0 <= last - now < _AHEAD_NS // 1000 else now
        return stamp * 1000 + urgency

    def put(self, event: SafeEvent, folded: int = 0, urgency: Urgency = Urgency.REPEAT) -> None:
        data = to_json(event)
        entry = Entry(self.stamp(urgency), event.id, len(data), folded)
        self.ledger.open()
        # A rename would double the cost, and the size in the name already tells a whole file from a part.
        self.files.put(entry.name, data, atomically=False)
        if entry.name not in self.files.spilled:
            self.ledger.note_waiting(entry.id, entry.weight)
        if urgency is not Urgency.REPEAT:
            # Tell whichever process is sending, so that it need not list the directory before each request.
            self._first_urgent_ns = self._first_urgent_ns or entry.queued_ns
            self.files.spilled.pop(_URGENT, None)
            self.files.put(_URGENT, b"%d %d\n" % (self._first_urgent_ns, entry.queued_ns), atomically=False)
        self._puts_until_look -= 1
        self._bytes_until_look -= len(data)
        if self._puts_until_look < 0 or self._bytes_until_look < 0:
            self.trim()

    def latest_urgent(self) -> tuple[int, int]:
        """When the process that last queued an urgent event queued its first such event, and that one."""
        with ignoring(OSError, ValueError):
            first, latest = (self.files.read(_URGENT) or b"").split()
            return int(first), int(latest)
        return 0, 0

    def entries(self) -> list[Entry]:
        """Oldest first."""
        matches = filter(None, map(_NAME.fullmatch, self.files.names()))
        return sorted(Entry(int(m[1]), m[2], *map(int, m.groups()[2:])) for m in matches)

    def tallies(self) -> list[re.Match[str]]:
        """The names of the files in which `Storms` counts repeats."""
        return list(filter(None, map(TALLY.fullmatch, names_in(self.tally_directory))))

    def agree_to(self, ids: set[str]) -> None:
        """Let these events leave while the user is undecided about the rest."""
        for entry in self.entries():
            if entry.id in ids:
                self._agreed.put(entry.id, b"", atomically=False)

    def agreed(self) -> set[str]:
        return set(self._agreed.names())

    def has_consent(self) -> bool:
        """Whether the user lets anything leave: all events, or some."""
        state = self._config.consent_state
        return state == "granted" or (state == "undecided" and bool(self._agreed.names()))

    def sendable(self, entries: list[Entry]) -> list[Entry]:
        """Those that the user lets leave."""
        if self._config.consent:
            return entries
        agreed = self.agreed() if self.has_consent() else set()
        return [entry for entry in entries if entry.id in agreed]

    def has_sendable(self) -> bool:
        if self._config.consent:
            return self.files.has(_NAME)
        return self.has_consent() and bool(self.sendable(self.entries()))

    def note_shown(self, ids: list[str]) -> None:
        """For a command that shows events, so that the one that agrees can tell them from later ones."""
        self.files.put(_SHOWN, " ".join(ids).encode())

    def shown(self) -> list[str]:
        return (self.files.read(_SHOWN) or b"").decode(errors="replace").split()

    def trim(self) -> list[Entry]:
        """Drop the expired, then the oldest of the least urgent, until the limits hold. Returns the rest."""
        entries, limits = self.entries(), self._config.outbox
        max_bytes = limits.max_megabytes * 1_000_000
        expired_ns = time.time_ns() - limits.max_days * _DAY_NS
        entries.sort(key=lambda entry: (entry.queued_ns >= expired_ns, entry.urgency))
        count, size = len(entries), sum(entry.size for entry in entries)
        # Once over a limit, go a twentieth below it, or every later put would have to look again.
        share = 0.95 if count > limits.max_events or size > max_bytes else 1
        max_count = limits.max_events - int(limits.max_events * (1 - share))
        for entry in entries:
            if entry.queued_ns >= expired_ns and count <= max_count and size <= max_bytes * share:
                break
            self.drop(entry, "dropped events that were too old or too many for its outbox")
            count, size = count - 1, size - entry.size
        self._puts_until_look = min(max(count // 4, 32), limits.max_events - count)
        self._bytes_until_look = max_bytes - size
        return entries[len(entries) - count :]

    def load(self, entry: Entry) -> SafeEvent | None:
        try:
            data = self.files.read(entry.name)
            if data is None:
                return None
            is_recent = -_AHEAD_NS <= time.time_ns() - entry.queued_ns < _WRITING_NS
            if len(data) < entry.size and is_recent:  # another process is still writing it
                sleep(0.002)
                return None
            return replace(SafeEvent.from_dict(from_json(data)), folded=entry.folded)
        except (ValueError, TypeError, KeyError, AttributeError):  # as after a power cut
            self.drop(entry, "dropped a damaged event from its outbox")
            return None

    def update(self, entry: Entry, **changes: Any) -> None:
        self.files.rename(entry.name, entry._replace(**changes).name)

    def remove(self, entry: Entry) -> None:
        self.ledger.note_gone(entry.id)
        if not self.files.remove(entry.name) and os.path.exists(self.files.path(entry.name)):
            raise PermissionError(f"cannot remove delivered events from {self.files.directory}")
        self._agreed.remove(entry.id)

    def is_stuck(self, entry: Entry) -> bool:
        """Whether a file that should be gone is still there, as on a disk that has become read-only."""
        return time.time_ns() - entry.queued_ns > _WRITING_NS and os.path.exists(self.files.path(entry.name))

    def drop(self, entry: Entry, why: str, error: Exception | None = None) -> None:
        self.ledger.open(create=False)
        if self.files.remove(entry.name):
            self.ledger.note_gone(entry.id)
            self._agreed.remove(entry.id)
            self.dropped.add(entry.weight)
            self._report(why, error)

    def discard(self) -> int:
        """Delete what waits, as the user has asked. Returns how many logged events it stood for."""
        self.ledger.open(create=False)
        for event_id in self.agreed():
            self._agreed.remove(event_id)
        discarded = 0
        for entry in self.entries():
            self.ledger.note_gone(entry.id)
            if self.files.remove(entry.name):
                discarded += entry.weight
        return discarded

    def count_deleted(self, *, closing: bool = False) -> None:
        self.ledger.count_lost(self._count_lost, closing=closing)

    def _count_lost(self, lost: int) -> None:
        if lost:
            self.dropped.add(lost)
            self._report(f"lost {lost} events that waited, because its directory was deleted")

    def _on_disk(self) -> dict[str, int]:
        """Weights by id. Tallies are read first, because one may become an entry meanwhile."""
        weights = {}
        for tally in self.tallies():
            with ignoring(OSError), open(os.path.join(self.tally_directory, tally.string), "rb") as file:
                weights[tally["id"]] = file.read().count(b"\n")
        return weights | {e.id: e.weight for e in self.entries() if e.name not in self.files.spilled}

    def state(self) -> dict[str, Any]:
        """What senders have learnt about the server, for other processes and later runs."""
        with ignoring(OSError, ValueError, TypeError):
            return dict(from_json(self.files.read(_STATE) or b"{}"))
        return {}

    def remember(self, **changes: object) -> None:
        state = self.state()
        if any(state.get(key) != value for key, value in changes.items()):
            self.files.spilled.pop(_STATE, None)
            self.files.put(_STATE, to_json(state | changes))

    @contextmanager
    def claim(self) -> Iterator[bool]:
        """Whether this process may send now. One sender at a time keeps events from going twice."""
        with ExitStack() as stack:
            ours = True
            with ignoring(OSError):  # where nothing can be stored, nothing is shared
                ours = bool(stack.enter_context(open_locked(self.files.path(_LOCK), os.O_RDWR | os.O_CREAT)))
            if ours:
                stack.enter_context(self.ledger.sending())
            yield ours


PARTIAL = ".partial"


class SpillingDirectory:
    """A directory of small files that spills into memory while the disk refuses them."""

    def __init__(self, directory: str, on_spill: Callable[[OSError], None]) -> None:
        self.directory = directory
        self.spilled: dict[str, bytes] = {}
        self._on_spill = on_spill

    def path(self, name: str) -> str:
        return f"{self.directory}{os.sep}{name}"

    def names(self) -> list[str]:
        return [*names_in(self.directory), *self.spilled]

    def has(self, pattern: re.Pattern[str]) -> bool:
        with ignoring(OSError), os.scandir(self.directory) as files:
            if any(pattern.fullmatch(file.name) for file in files):
                return True
        return any(map(pattern.fullmatch, list(self.spilled)))

    def put(self, name: str, data: bytes, *, atomically: bool = True) -> None:
        try:
            (write_whole if atomically else _write)(self.path(name), data)
        except OSError as error:
            self.spilled[name] = data
            self._on_spill(error)

    def read(self, name: str) -> bytes | None:
        if (data := self.spilled.get(name)) is not None:
            return data
        try:
            with patiently(lambda: open(self.path(name), "rb")) as file:
                return file.read()
        except FileNotFoundError:
            return None

    def rename(self, name: str, new_name: str) -> None:
        if (data := self.spilled.get(name)) is not None:
            self.spilled[new_name] = data
            self.spilled.pop(name, None)
        elif os.path.exists(self.path(name)):
            patiently(os.replace, self.path(name), self.path(new_name))

    def remove(self, name: str) -> bool:
        return self.spilled.pop(name, None) is not None or remove(self.path(name))


def write_whole(path: str, data: bytes) -> None:
    """Other processes see all of the file or none of it."""
    partial = f"{path}.{os.getpid()}{PARTIAL}"
    _write(partial, data)
    patiently(os.replace, partial, path)


def _write(path: str, data: bytes) -> None:
    fd = open_private(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    try:
        write_all(fd, data)
    except BaseException:
        remove(path)
        raise
    finally:
        os.close(fd)
