"""Append whole lines to the dated files, alongside any number of other processes."""

from __future__ import annotations

import os
import time
from collections.abc import Callable

from .files import open_private, read_at, try_lock, unlock, write_all
from .paths import LogName, log_names
from .retention import Retention

_LOCK_POLL = 0.0005


class Appender:
    """The lock keeps another writer's half-written line from looking torn. Appends are atomic without it,
    so after `patience` seconds, as when the holder has been suspended, the write goes ahead.
    """

    def __init__(self, logs: str, retention: Retention | None = None, patience: float = 0.25) -> None:
        self._logs = logs
        self._retention = retention
        self._file_bytes = retention.file_bytes if retention else float("inf")
        self._patience = patience
        self._holder_is_stuck = False
        self.files_opened = 0
        self._fd = -1
        self._name = LogName("")
        self._end = -1

    def append(self, day: str, lines: bytes, before: Callable[[LogName, int], None] | None = None) -> None:
        """`before` is told where the lines are about to go."""
        if self._fd < 0 or day != self._name.day:
            self._open(day)
        try:
            size = self._lock_file_with_room()
            if size != self._end and size and read_at(self._fd, size - 1, 1) != b"\n":
                write_all(self._fd, b"\n")
                size += 1
            if before is not None:
                before(self._name, size)
            self._write(lines, size)
        finally:
            if self._fd >= 0:
                unlock(self._fd)

    def close(self) -> None:
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)

    def _write(self, lines: bytes, size: int) -> None:
        try:
            write_all(self._fd, lines)
        except OSError:  # a disk that fills up takes part of a line
            taken = os.fstat(self._fd).st_size - size
            if not self._holder_is_stuck and 0 < taken < len(lines):
                os.ftruncate(self._fd, size + lines.rfind(b"\n", 0, taken) + 1)
            raise
        self._end = size + len(lines)

    def _lock_file_with_room(self) -> int:
        while True:
            self._holder_is_stuck = not (try_lock(self._fd) or self._wait_for_lock())
            status = os.fstat(self._fd)
            deleted = status.st_nlink == 0 and self._end >= 0  # some file systems always say 0
            if not deleted and status.st_size < self._file_bytes:
                return status.st_size
            unlock(self._fd)
            self._open(self._name.day, self._name.part + (status.st_size >= self._file_bytes))

    def _wait_for_lock(self) -> bool:
        deadline = time.monotonic() + (0 if self._holder_is_stuck else self._patience)
        while time.monotonic() < deadline:
            time.sleep(_LOCK_POLL)
            if try_lock(self._fd):
                return True
        return False

    def _open(self, day: str, lowest_part: int = 0) -> None:
        self.close()
        name = max([LogName.checked(day, lowest_part), *(n for n in log_names(self._logs) if n.day == day)])
        if self._retention is not None:
            self._retention.apply(self._logs, name)
        self._name, self._end = name, -1
        self.files_opened += 1
        self._fd = open_private(os.path.join(self._logs, str(name)), os.O_RDWR | os.O_APPEND | os.O_CREAT)
