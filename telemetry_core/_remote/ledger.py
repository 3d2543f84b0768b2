"""Know what an outbox held, even after its directory has been deleted.

Every process appends to one shared file: `<id> <weight>` when it queues or folds an event, and `<id> 0` when
it sends or drops one. Each keeps the file open, so it can still read it after a deletion. The first to do so
counts what was left and empties the file, so that no other counts it again.

A disk that refuses the ledger must not cost an event, so its faults are ignored.

Windows has no ledger: a file that is kept open there cannot be deleted, and nor can its directory.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from .._base import ignoring
from .._system.files import OwnFile, read_at

_LINE = re.compile(rb"([0-9a-f]{32}) (\d+)\n")


class _SharedFile(OwnFile):
    """Closes when the last reference goes, so that no thread can close it under another."""

    def __del__(self) -> None:
        if hasattr(self, "_identity"):  # or else it could not be opened
            self.close()


class Ledger:
    def __init__(self, path: str, max_bytes: int, waiting: Callable[[], dict[str, int]]) -> None:
        """`waiting` gives the weight of each event that is on disk now, by id."""
        self._path = path
        self._max_bytes = max_bytes
        self._waiting = waiting
        self._current: OwnFile | None = None
        self._deleted: set[OwnFile] = set()
        self._counting: list[OwnFile] = []
        """Deleted files that a thread has taken, and whose count is not in yet."""
        self._sending_with: OwnFile | None = None

    def open(self, *, create: bool = True) -> None:
        """Call this before changing the outbox."""
        if sys.platform == "win32":
            return
        with ignoring(OSError):
            size = self._size()
            if (file := self._current) is None:
                flags = os.O_RDWR | os.O_APPEND | (os.O_CREAT if create else 0)
                file = self._current = _SharedFile(self._path, flags, close_on_fork=True)
                size = self._size()
            if not 0 < size <= self._max_bytes:
                os.ftruncate(file.fileno(), 0)  # first, so that what is queued meanwhile is not missed
                _append(file, "".join(f"{id} {weight}\n" for id, weight in self._waiting().items()) + "\n")

    def note_waiting(self, event_id: str, weight: int) -> None:
        _append(self._current, f"{event_id} {weight}\n")

    def note_gone(self, event_id: str) -> None:
        for file in (self._current, *self._deleted.copy()):
            _append(file, f"{event_id} 0\n")

    @contextmanager
    def sending(self) -> Iterator[None]:
        """Put off the counting, in every process, because an event that is on its way may yet arrive."""
        self.open()
        with ExitStack() as stack:
            stack.callback(setattr, self, "_sending_with", None)
            self._sending_with = file = self._current
            if file is not None:
                with ignoring(OSError):
                    stack.enter_context(file.locked(shared=True))
            yield

    def count_lost(self, count: Callable[[int], None], *, closing: bool = False) -> None:
        """Tell `count` how many logged events went with a deleted directory, if not yet counted."""
        self._size()
        for file in self._deleted.copy():
            if closing or file is not self._sending_with:
                self._counting.append(file)
                try:
                    with ignoring(KeyError, OSError):  # KeyError: another thread has taken it
                        self._deleted.remove(file)
                        count(self._settle(file))
                finally:
                    self._counting.remove(file)
        if closing:
            self._current = None

    def is_settled(self) -> bool:
        return not (self._deleted or self._counting)

    def _settle(self, file: OwnFile) -> int:
        """Empty the file. Returns the weight of the events that were queued, never left, and wait no more."""
        with file.locked() as ours:
            if not ours:
                self._deleted.add(file)
                return 0
            lines = read_at(file.fileno(), 0, os.fstat(file.fileno()).st_size)
            os.ftruncate(file.fileno(), 0)
        notes = [(id.decode(), int(weight)) for id, weight in _LINE.findall(lines)]
        not_lost = {id for id, weight in notes if not weight} | self._waiting().keys()
        highest = dict(sorted(notes))  # lines come in any order
        return sum(weight for id, weight in highest.items() if id not in not_lost)

    def _size(self) -> int:
        """Of the open file. Lets go of one that the host has closed, and sets aside one that is deleted."""
        if (file := self._current) is not None:
            with ignoring(OSError):
                file.fileno()  # raises if the host has closed it
                size = file.size_at_its_path()
                if size is not None:
                    return size
                self._deleted.add(file)
            self._current = None
        return 0


def _append(file: OwnFile | None, text: str) -> None:
    if file is not None:
        with ignoring(OSError):
            os.write(file.fileno(), text.encode())
