"""Fold a storm of one error into a count that survives a kill.

A tally is a file with the first folded event and then one newline per repeat. Sealing it renames it
into the outbox. Any process may seal any tally at any time, since its writer then starts another.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from .._base import ignoring, raise_if_from_signal_handler
from .._privacy.safe_event import SafeEvent
from .._system.encoding import to_json
from .._system.files import exists, is_open_elsewhere, open_locked, patiently, read_at
from .._system.process import has_ended
from .._system.threads import Counter
from .outbox import Entry, Outbox, Urgency, write_whole

WINDOW = 60.0

_MAX_FINGERPRINTS = 10_000


class _Tally(NamedTuple):
    id: str
    path: str
    repeats: Iterator[int]


class Storms:
    def __init__(self, outbox: Outbox, max_repeats: int) -> None:
        self.folded = Counter()
        self.seal_at: float | None = None
        """When this process's oldest tally is a minute old, on the monotonic clock."""
        self._outbox = outbox
        self._max_repeats = max_repeats
        self._directory = outbox.tally_directory
        self._windows: dict[str, tuple[float, Iterator[int]]] = {}
        self._tallies: dict[str, _Tally] = {}
        self._unstored: dict[str, tuple[SafeEvent, int]] = {}
        """Tallies that the disk refused."""

    def urgency(self, event: SafeEvent) -> Urgency | None:
        """How urgent it is to send the event, or None if it is to be folded."""
        now = time.monotonic()
        window = self._windows.get(event.fingerprint)
        if window is not None and now - window[0] >= WINDOW:
            self._windows.pop(event.fingerprint, None)
        elif window is None and len(self._windows) >= _MAX_FINGERPRINTS:
            self._windows.clear()
        _, seen = self._windows.setdefault(event.fingerprint, (now, count()))
        if 0 < self._max_repeats <= next(seen):  # this minute's share is used up
            return None
        return Urgency.FIRST if window is None else Urgency.REPEAT

    def fold(self, event: SafeEvent) -> bool:
        """Count the event. True if that began a tally, which someone must come back to seal."""
        self.folded.add()
        ledger = self._outbox.ledger
        ledger.open()
        tally = self._tallies.get(event.fingerprint)
        if tally is not None and _add_one(tally.path):
            ledger.note_waiting(tally.id, next(tally.repeats))
            return False
        path = os.path.join(self._directory, f"{event.id}-{os.getpid()}.v1.tally")
        try:
            write_whole(path, to_json(event) + b"\n")
            self._tallies[event.fingerprint] = _Tally(event.id, path, count(2))
            ledger.note_waiting(event.id, 1)
        except OSError as error:
            raise_if_from_signal_handler(error)
            self._count_in_memory(event)
        self.seal_at = self.seal_at or time.monotonic() + WINDOW
        return True

    def _count_in_memory(self, event: SafeEvent) -> None:
        """Takes no lock: whoever pops a count owns it, until it is put back into an empty place."""
        mine = event, 1
        while self._unstored.setdefault(event.fingerprint, mine) is not mine:
            first, repeats = self._unstored.pop(event.fingerprint, (mine[0], 0))
            mine = first, repeats + mine[1]

    def seal(self) -> None:
        """Move every tally into the outbox."""
        self.seal_at = None
        self._tallies = {}
        for fingerprint in self._unstored.copy():
            if unstored := self._unstored.pop(fingerprint, None):
                self._outbox.put(*unstored)
        for tally in self._outbox.tallies():
            if not self._seal(tally.string, tally["id"]):
                self.seal_at = time.monotonic()

    def seal_abandoned(self) -> None:
        """Move the tallies of processes that have ended. Those of the living go on counting."""
        for tally in self._outbox.tallies():
            if tally["pid"] and has_ended(int(tally["pid"])):
                self._seal(tally.string, tally["id"])

    def _seal(self, name: str, event_id: str) -> bool:
        """False if the tally is in use, so that a later try is needed."""
        path = os.path.join(self._directory, name)
        try:
            if sys.platform == "win32":
                # Windows renames no open file, so the lock must go early. A new name keeps the writer out.
                os.replace(path, path := os.path.join(self._directory, f"{event_id}.v1.tally"))
            with open_locked(path, os.O_RDONLY) as file:
                if file is None:
                    return False
                data = read_at(file.fileno(), 0, os.path.getsize(path))
                entry = Entry(self._outbox.stamp(), event_id, len(data), folded=data.count(b"\n"))
                if sys.platform == "win32":
                    file.close()
                patiently(os.replace, path, self._outbox.files.path(entry.name))
        except OSError as error:
            raise_if_from_signal_handler(error)
            return not is_open_elsewhere(error)
        return True


def _add_one(path: str) -> bool:
    with ignoring(OSError), open_locked(path, os.O_WRONLY | os.O_APPEND, shared=True) as file:
        # The lock keeps a sealer out, and the path is gone if one came first.
        return file is not None and exists(path) and os.write(file.fileno(), b"\n") == 1
    return False
