"""A copy of the buffered lines in a memory-mapped file, which the system keeps when the process is killed.

A journal is a header, then whole lines, then zeros. The header's mark says where in the log a write of
those lines was begun. Whoever recovers the journal skips the lines that are already there, so none is lost
and none doubled.
"""

from __future__ import annotations

import mmap
import os
import struct
import sys
from contextlib import closing
from itertools import takewhile
from stat import S_ISREG

from telemetry_plugins._support import (
    LINE_START,
    LogName,
    OwnFile,
    day_of,
    ignoring,
    is_written_as,
    names_in,
    raise_if_from_signal_handler,
    remove,
    try_lock,
    write_all,
)

from .appender import Appender

SIZE = 256 * 1024
_LINES = 32
CAPACITY = SIZE - _LINES

_SUFFIX = ".v1.journal"
_START = struct.Struct("<Q")  # at 0: the offset of the first line that is not known to be in the log
_MARK = struct.Struct("<10sIQ")  # at 8: the day, part and offset at which a write was begun
_MAP_HOLDS_A_DESCRIPTOR = sys.platform != "win32" and sys.version_info < (3, 13)


class Journal:
    """Touching a map whose file has been cut short, or whose disk is full, can end the process with SIGBUS.

    So the owner asks `is_usable()` before each batch, and again before it marks or clears.
    """

    def __init__(self, journals: str) -> None:
        self._path = os.path.join(journals, f"{os.getpid()}-{os.urandom(4).hex()}{_SUFFIX}")
        self._file = OwnFile(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
        try:
            try_lock(self._file.fd)  # held for life: an unlocked journal is a dead process's
            write_all(self._file.fd, bytes(SIZE))  # a sparse file would need room later
            if sys.platform != "win32" and sys.version_info >= (3, 13):
                self._map = mmap.mmap(self._file.fd, SIZE, trackfd=False)
            else:
                self._map = mmap.mmap(self._file.fd, SIZE)
        except BaseException:
            self._file.close()
            remove(self._path)
            raise
        self._map.seek(_LINES)
        self.append = self._map.write

    @property
    def used(self) -> int:
        """The bytes of its lines."""
        return self._map.tell() - _LINES

    def is_usable(self) -> bool:
        """Whether the file is still there and whole, and the disk has room to copy it on write."""
        return self._file.size_at_its_path() == SIZE and has_room(self._path)

    def mark(self, name: LogName, offset: int) -> None:
        _mark(self._map, name, offset)

    def clear(self) -> None:
        used = self._map.tell()
        self._map[_LINES] = 0  # against a kill, this alone makes the journal read as empty
        self._map[:used] = bytes(used)
        self._map.seek(_LINES)

    def close(self, *, keep: bool) -> None:
        """Let go without touching the contents. With `keep`, the file stays for its owner or for recovery."""
        if _MAP_HOLDS_A_DESCRIPTOR and not self._file.is_ours():
            _never_free(self._map)  # that would close a descriptor which the host may have reopened
        else:
            self._map.close()
        self._file.close()
        if not keep:
            remove(self._path)


def has_room(path: str) -> bool:
    if sys.platform == "win32":
        return True
    try:
        disk = os.statvfs(path)
    except OSError as error:  # nothing has been written yet
        raise_if_from_signal_handler(error)
        return True
    return disk.f_bavail * disk.f_frsize >= 2 * SIZE or not disk.f_blocks  # some file systems tell no size


def _never_free(thing: object) -> None:
    """Not even at exit: the collector does not look into code objects, so it cannot break this cycle."""
    cycle = [thing]
    cycle.append(_never_free.__code__.replace(co_consts=(cycle,)))


def _mark(buffer: mmap.mmap, name: LogName, offset: int) -> None:
    buffer[_START.size : _START.size + _MARK.size] = _MARK.pack(name.day.encode(), name.part, offset)


def already_written(lines: list[bytes], logs: str, name: LogName, offset: int) -> int:
    """How many of `lines` stand whole in the log, where a write of them was begun."""
    return max(_found_at(lines, name.path_in(logs), offset), _found_in_thinned(lines, logs, name))


def _found_in_thinned(lines: list[bytes], logs: str, name: LogName) -> int:
    """Offsets mean nothing there, but a line that has lasted shows that those before it were written."""
    counts = {line: count for count, line in enumerate(lines, 1)}
    try:
        with open(name.as_thinned().path_in(logs), "rb") as file:
            return max((counts.get(line, 0) for line in file), default=0)
    except FileNotFoundError:
        return 0


def _found_at(lines: list[bytes], path: str, offset: int) -> int:
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            found = file.read(sum(map(len, lines)) + 1)
    except FileNotFoundError:
        return 0
    # A line that lacks only its newline is whole: the next writer adds that.
    pairs = zip(lines, found.split(b"\n"), strict=False)
    return len(list(takewhile(lambda pair: is_written_as(pair[0][:-1], pair[1]), pairs)))


def recover(journals: str, logs: str) -> None:
    """Move to the log what killed processes left in their journals."""
    for name in names_in(journals):
        if name.endswith(_SUFFIX):
            with ignoring(OSError, ValueError):  # it stays for a later try
                _recover(os.path.join(journals, name), logs)


def _recover(path: str, logs: str) -> None:
    with open(path, "r+b") as file:
        status = os.lstat(path)
        # Another user, such as root reading the logs, would make files that the app cannot append to.
        if not S_ISREG(status.st_mode) or (hasattr(os, "geteuid") and status.st_uid != os.geteuid()):
            return
        # An empty file's owner may be about to lock it.
        if not status.st_size or not try_lock(file.fileno()) or not os.path.exists(path):
            return
        if status.st_size == SIZE and has_room(path):
            with mmap.mmap(file.fileno(), SIZE) as buffer:
                _move_to_the_log(buffer, logs)
        elif status.st_size == SIZE:
            return
    remove(path)


def _move_to_the_log(buffer: mmap.mmap, logs: str) -> None:
    """This process may be killed too, so it keeps the header up to date as the owner did."""
    if buffer[_LINES : _LINES + len(LINE_START)] != LINE_START:
        return
    (start,) = _START.unpack_from(buffer)
    # A kill can tear the last line here too.
    lines = [line + b"\n" for line in buffer[_LINES + start :].partition(b"\0")[0].split(b"\n")[:-1]]
    if buffer[_START.size]:
        day, part, offset = _MARK.unpack_from(buffer, _START.size)
        done = already_written(lines, logs, LogName.checked(day.decode(), part), offset)
        buffer[: _START.size] = _START.pack(start + sum(map(len, lines[:done])))
        del lines[:done]
    if lines:
        with closing(Appender(logs)) as appender:
            appender.append(day_of(lines[0]), b"".join(lines), lambda *place: _mark(buffer, *place))
