"""The write buffer. It is a memory-mapped file, so the system keeps it when the process is killed.

A journal is a header, then whole lines, then zeros. The header's mark says where in the log a write
of those lines was begun. Whoever drains the journal next, after a kill, a full disk or a
KeyboardInterrupt, skips the lines that are already there, so none is lost and none doubled.
"""

from __future__ import annotations

import mmap
import os
import struct
from contextlib import closing, suppress
from itertools import takewhile
from stat import S_ISREG

from .appender import Appender
from .files import names_in, open_private, remove, try_lock, write_all
from .paths import LogName
from .records import LINE_START, day_of

SIZE = 256 * 1024

_SUFFIX = ".v1.journal"
_START = struct.Struct("<Q")  # at 0: the offset of the first line that is not known to be in the log
_MARK = struct.Struct("<10sIQ")  # at 8: the day, part and offset at which a write was begun
_LINES = 32


class Journal:
    def __init__(self, buffer: mmap.mmap, fd: int = -1, path: str | None = None) -> None:
        self._map = buffer
        self._fd = fd
        self._path = path
        self._map.seek(_LINES)
        self.append = self._map.write
        """Add one line. Raises ValueError, and adds nothing, if it does not fit."""

    @classmethod
    def in_memory(cls) -> Journal:
        return cls(mmap.mmap(-1, SIZE))

    @classmethod
    def create(cls, journals: str) -> Journal:
        path = os.path.join(journals, f"{os.getpid()}-{os.urandom(4).hex()}{_SUFFIX}")
        fd = open_private(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
        try:
            try_lock(fd)  # held for life: an unlocked journal is a dead process's
            write_all(fd, bytes(SIZE))  # a store into a sparse file on a full disk would be a SIGBUS
            return cls(mmap.mmap(fd, SIZE), fd, path)
        except BaseException:
            os.close(fd)
            remove(path)
            raise

    @property
    def survives_a_kill(self) -> bool:
        return self._path is not None and os.fstat(self._fd).st_nlink > 0

    @property
    def pending(self) -> int:
        return self._lines().count(b"\n")

    def drain(self, appender: Appender, logs: str) -> None:
        """Move the lines to the log, under the day of the first."""
        lines = self._lines()
        if self._map[_START.size]:
            lines = self._advance(
                lines, _already_written(lines, logs, *_MARK.unpack_from(self._map, _START.size))
            )
        if lines:
            appender.append(day_of(lines), lines, self._mark)
        self._clear()

    def close(self) -> None:
        """Remove the file, unless lines are left in it."""
        empty = not self._lines()
        self.abandon()
        if empty and self._path is not None:
            remove(self._path)

    def abandon(self) -> None:
        """Let go without touching the contents, as a forked child must."""
        self._map.close()
        if self._fd >= 0:
            os.close(self._fd)

    def _start(self) -> int:
        return _LINES + int(_START.unpack_from(self._map)[0])

    def _lines(self) -> bytes:
        start = self._start()
        end = self._map.find(b"\0", start)
        data = self._map[start : SIZE if end < 0 else end]
        return data[: data.rfind(b"\n") + 1]  # a kill can tear the last line here too

    def _mark(self, name: LogName, offset: int) -> None:
        self._map[_START.size : _START.size + _MARK.size] = _MARK.pack(name.day.encode(), name.part, offset)

    def _advance(self, lines: bytes, size: int) -> bytes:
        self._map[: _START.size] = _START.pack(self._start() - _LINES + size)
        return lines[size:]

    def _clear(self) -> None:
        used = self._map.tell()
        zeros = bytes(used)
        # No call stands between these stores, so no signal handler can run there. Against a kill,
        # the first one alone makes the journal read as empty.
        self._map[_LINES] = 0
        self._map[:used] = zeros
        self._map.seek(_LINES)


def _already_written(lines: bytes, logs: str, day: bytes, part: int, offset: int) -> int:
    """How many bytes of `lines` stand in the log as whole lines, at the mark."""
    try:
        with open(os.path.join(logs, str(LogName.checked(day.decode(), part))), "rb") as file:
            file.seek(offset)
            found = file.read(len(lines) + 1)
    except FileNotFoundError:
        return 0
    # A line that lacks only its newline is whole: the next writer adds that.
    pairs = zip(lines.split(b"\n")[:-1], found.split(b"\n"), strict=False)
    return sum(len(ours) + 1 for ours, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def recover(journals: str, logs: str) -> None:
    """Move to the log what killed processes left in their journals."""
    for name in names_in(journals):
        if name.endswith(_SUFFIX):
            with suppress(OSError, ValueError):  # it stays for a later try
                _recover(os.path.join(journals, name), logs)


def _recover(path: str, logs: str) -> None:
    with open(path, "r+b") as file:
        status = os.lstat(path)
        # Another user, such as root reading the logs, would make files that the app cannot append to.
        if not S_ISREG(status.st_mode) or (hasattr(os, "geteuid") and status.st_uid != os.geteuid()):
            return
        size = status.st_size
        # An empty file's owner may be about to lock it.
        if not size or not try_lock(file.fileno()) or not os.path.exists(path):
            return
        if size == SIZE:
            with mmap.mmap(file.fileno(), SIZE) as buffer, closing(Appender(logs)) as appender:
                if buffer[_LINES : _LINES + len(LINE_START)] == LINE_START:
                    Journal(buffer).drain(appender, logs)
    remove(path)
