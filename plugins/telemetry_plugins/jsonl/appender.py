"""Append whole lines to the dated files, alongside any number of other processes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

from telemetry_plugins._support import (
    LogName,
    OwnFile,
    exists,
    lock_within,
    log_names,
    read_at,
    try_lock,
    unlock,
    write_all,
)

from .retention import Retention

_PATIENCE = 0.25
_MAX_STUCK_FILES = 8
_APPENDS_ARE_ATOMIC = sys.platform != "win32"


class Appender:
    """The lock keeps another writer's half-written line from looking torn. Appends are atomic without it,
    so after `patience` seconds, as when the holder has been suspended, the write goes ahead.

    On Windows an append is a seek and then a write, so one without the lock could overwrite another's lines.
    There the log goes on in its next file instead, and the other writers follow.
    """

    def __init__(self, logs: str, retention: Retention | None = None, patience: float = _PATIENCE) -> None:
        self._logs = logs
        self._retention = retention
        self._file_bytes = retention.file_bytes if retention else float("inf")
        self._patience = patience
        self._holder_is_stuck = False
        self._file: OwnFile | None = None
        self._name = LogName("")
        self._end = -1

    def append(self, day: str, lines: bytes, before: Callable[[LogName, int], None] | None = None) -> None:
        """`before` is told where the lines are about to go."""
        file = self._file
        if file is None or day != self._name.day or not file.is_ours():
            file = self._open(day)
        try:
            size = file.size_at_its_path() if _APPENDS_ARE_ATOMIC and try_lock(file.fd) else None
            if size == self._end < self._file_bytes:  # as we left it, and with room
                self._holder_is_stuck = False
            else:
                file, size = self._find_the_end(file, day)
            if before is not None:
                before(self._name, size)
            self._write(file.fd, lines, size)
        finally:
            if self._file is not None:
                unlock(self._file.fd)

    def _find_the_end(self, file: OwnFile, day: str) -> tuple[OwnFile, int]:
        """Lock the file in which the log goes on, and end a torn line there. Returns it and its size."""
        stuck = 0
        while (size := self._lock(file)) is None or self._must_roll(size):
            stuck += self._holder_is_stuck
            if stuck > _MAX_STUCK_FILES:
                raise OSError("no file of the log can be locked")
            unlock(file.fd)
            file = self._open(day, self._name.part + (size is not None))
        if size != self._end and size and read_at(file.fd, size - 1, 1) != b"\n":
            write_all(file.fd, b"\n")
            size += 1
        return file, size

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def _must_roll(self, size: int) -> bool:
        if size >= self._file_bytes or exists(self._name.as_thinned().path_in(self._logs)):
            return True
        if _APPENDS_ARE_ATOMIC:
            return False
        following = self._name._replace(part=self._name.part + 1)
        return self._holder_is_stuck or exists(following.path_in(self._logs))

    def _write(self, fd: int, lines: bytes, size: int) -> None:
        try:
            write_all(fd, lines)
        except OSError:  # a disk that fills up takes part of a line
            taken = os.fstat(fd).st_size - size
            if not self._holder_is_stuck and 0 < taken < len(lines):
                os.ftruncate(fd, size + lines.rfind(b"\n", 0, taken) + 1)
            raise
        self._end = size + len(lines)

    def _lock(self, file: OwnFile) -> int | None:
        """Returns the file's size, or None if its name now leads elsewhere."""
        patience = self._patience
        if self._holder_is_stuck:  # on Windows this is the next file, which has other holders
            patience = 0 if _APPENDS_ARE_ATOMIC else _PATIENCE
        self._holder_is_stuck = not lock_within(patience, file.fd)
        size = file.size_at_its_path()
        # On a file system whose files have no lasting identity, opening it again would never end.
        if size is None and self._end < 0 and exists(file.path):
            return os.fstat(file.fd).st_size
        return size

    def _open(self, day: str, lowest_part: int = 0) -> OwnFile:
        self.close()
        name = max([LogName.checked(day, lowest_part), *(n for n in log_names(self._logs) if n.day == day)])
        if name.is_thinned:
            name = LogName(day, name.part + 1)
        if self._retention is not None:
            self._retention.apply(self._logs, name)
        self._name, self._end = name, -1
        self._file = OwnFile(name.path_in(self._logs), os.O_RDWR | os.O_APPEND | os.O_CREAT)
        return self._file
