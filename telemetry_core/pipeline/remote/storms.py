"""Fold a storm of one error into a count that survives a kill.

A tally is a file with the first folded event and then one newline per repeat. Sealing it renames it
into the outbox. Any process may seal any tally at any time, since its writer then starts another.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from threading import RLock

from ...sinks import SafeEvent
from ...store.files import names_in, open_private, try_lock, unlock
from ..counter import Counter
from .outbox import Entry, Outbox, encode
from .shelf import write_whole

WINDOW = 60.0

_SUFFIX = ".v1.tally"
_MAX_FINGERPRINTS = 10_000


class Storms:
    def __init__(self, outbox: Outbox, max_repeats: int) -> None:
        self.folded = Counter()
        self.seal_at: float | None = None
        """When this process's oldest tally is a minute old, on the monotonic clock."""
        self._outbox = outbox
        self._max_repeats = max_repeats
        self._directory = outbox.shelf.path("tallies")
        self._windows: dict[str, tuple[float, Iterator[int]]] = {}
        self._tallies: dict[str, str] = {}
        self._unstored: dict[str, tuple[SafeEvent, int]] = {}
        """Tallies that the disk refused."""
        self._unstored_lock = RLock()

    def is_repeat(self, event: SafeEvent) -> bool:
        """Whether this minute's share for the event's fingerprint is used up."""
        if not self._max_repeats:
            return False
        now = time.monotonic()
        window = self._windows.get(event.fingerprint)
        if window is not None and now - window[0] >= WINDOW:
            self._windows.pop(event.fingerprint, None)
        elif window is None and len(self._windows) >= _MAX_FINGERPRINTS:
            self._windows.clear()
        _, seen = self._windows.setdefault(event.fingerprint, (now, count()))
        return next(seen) >= self._max_repeats

    def fold(self, event: SafeEvent) -> bool:
        """Count the event. True if that began a tally, which someone must come back to seal."""
        self.folded.add()
        path = self._tallies.get(event.fingerprint)
        if path is not None and _add_one(path):
            return False
        path = os.path.join(self._directory, event.id + _SUFFIX)
        try:
            write_whole(path, encode(event) + b"\n")
            self._tallies[event.fingerprint] = path
        except OSError:
            with self._unstored_lock:
                first, repeats = self._unstored.get(event.fingerprint, (event, 0))
                self._unstored[event.fingerprint] = first, repeats + 1
        self.seal_at = self.seal_at or time.monotonic() + WINDOW
        return True

    def open_tallies(self) -> list[str]:
        return [name for name in names_in(self._directory) if name[32:] == _SUFFIX]

    def seal(self) -> None:
        """Move every tally into the outbox."""
        self.seal_at = None
        self._tallies = {}
        with self._unstored_lock:
            unstored, self._unstored = self._unstored, {}
        for event, repeats in unstored.values():
            self._outbox.put(event, folded=repeats)
        for name in self.open_tallies():
            if not self._seal(name):
                self.seal_at = time.monotonic()

    def _seal(self, name: str) -> bool:
        path = os.path.join(self._directory, name)
        with suppress(OSError), open(path, "rb") as file:
            if not try_lock(file.fileno()):
                return False
            data = file.read()
            entry = Entry(time.time_ns(), name.removesuffix(_SUFFIX), len(data), folded=data.count(b"\n"))
            if sys.platform == "win32":  # which renames no open file, a writer's included
                file.close()
            os.replace(path, self._outbox.shelf.path(entry.name))
        return True


def _add_one(path: str) -> bool:
    with suppress(OSError):
        fd = open_private(path, os.O_WRONLY | os.O_APPEND)
        try:
            # The lock keeps a sealer out, and the path is gone if one came first.
            return try_lock(fd, shared=True) and os.path.exists(path) and os.write(fd, b"\n") == 1
        finally:
            unlock(fd)  # closing is not enough if a child was forked meanwhile
            os.close(fd)
    return False
