"""Keep the log within its age and its size, and touch only files that this library wrote.

Errors go last, so that an id in Sentry still leads to its record. Past the size limit, files are thinned to
their errors, oldest first. Thinned files are deleted only when that is not enough. Each file is read once.
"""

from __future__ import annotations

import errno
import os
import sys
import time
from collections.abc import Callable
from stat import S_ISREG
from typing import IO

from msgspec import Struct

from telemetry_plugins._support import (
    LINE_START,
    LogName,
    exists,
    ignoring,
    lasting_lines,
    log_names,
    logs_directory,
    names_in,
    open_private,
    remove,
    require_positive,
    try_lock,
    write_all,
)

_MEGABYTE = 1_000_000
_DAY = 86_400
_DRAFT = ".draft"  # the ending of a file's copy, until that is whole
_MAX_THINNED_FILES = 4_000
_CLOCK_AT_START = time.time() - time.monotonic()


class Retention(Struct, frozen=True, kw_only=True):
    """How much of the log is kept: the table `[plugins.jsonl.retention]`."""

    max_days: float = 30.0
    max_megabytes: float = 256.0
    max_file_megabytes: float = 16.0

    def __post_init__(self) -> None:
        require_positive(self, *self.__struct_fields__)

    @property
    def file_bytes(self) -> float:
        """Where a log continues in the next file. Deleting one file must not take most of the log."""
        return min(self.max_file_megabytes, self.max_megabytes / 4) * _MEGABYTE

    def expire(self, directory: str | os.PathLike[str]) -> None:
        """Delete the logs in an app's directory that are older than `max_days`."""
        self._expire(logs_directory(directory), spared=lambda name: False)

    def apply(self, logs: str, current: LogName) -> None:
        """Leave room for `current` to fill up. It and the file before it always stay whole."""

        def is_recent(name: LogName) -> bool:
            return name.day == current.day and name.part >= current.part - 1

        self._expire(logs, spared=is_recent)
        names = set(log_names(logs))
        for name in names:
            if not name.is_thinned and name.as_thinned() in names:  # a kill has left it
                _delete(logs, name)
        charges = {name: self._charge(logs, name) for name in sorted(names - {current})}
        excess = sum(charges.values()) + self.file_bytes - self.max_megabytes * _MEGABYTE
        older = [name for name in charges if not is_recent(name)]
        for name in older:
            if excess > 0 and charges[name] and not name.is_thinned:
                thin(logs, name)
                # Even if the file is still there: no error is to go because another process was thinning it.
                excess -= charges[name]
                if name.as_thinned() not in charges:
                    excess += self._charge(logs, name.as_thinned())
        for name in dict.fromkeys(map(LogName.as_thinned, older)):
            if excess > 0:
                excess -= charges.get(name) or self._charge(logs, name)
                _delete(logs, name)

    def _expire(self, logs: str, spared: Callable[[LogName], bool]) -> None:
        # If the clock has jumped ahead, this run's own files have not grown old by that.
        now = min(time.time(), _CLOCK_AT_START + time.monotonic())
        first_day = time.strftime("%Y-%m-%d", time.gmtime(max(now - self.max_days * _DAY, 0)))
        for entry in names_in(logs):
            if entry < first_day and (name := LogName.parse(entry)) and not spared(name):
                _delete(logs, name)

    def _charge(self, logs: str, name: LogName) -> float:
        """What a file takes of the limit. A least share for thinned files bounds their number."""
        path = name.path_in(logs)
        with ignoring(OSError):
            if name.is_thinned:
                return max(os.lstat(path).st_size, self.max_megabytes * _MEGABYTE / _MAX_THINNED_FILES)
            if _is_ours(path):
                return os.lstat(path).st_size
        return 0


def _delete(logs: str, name: LogName) -> None:
    path = name.path_in(logs)
    if _is_ours(path):
        remove(path + _DRAFT)
        remove(path)


def _is_ours(path: str) -> bool:
    with ignoring(OSError):
        if S_ISREG(os.lstat(path).st_mode):
            with open(path, "rb") as file:
                return file.read(len(LINE_START)) == LINE_START
    return False


_CHUNK = 1 << 16
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def thin(logs: str, name: LogName) -> None:
    """Does nothing while another process holds the file, which is then most likely thinning it."""
    path, copy = name.path_in(logs), name.as_thinned().path_in(logs)
    with ignoring(OSError):  # it stays for a later try
        with open(path, "r+b" if os.access(path, os.W_OK) else "rb") as original:
            if not try_lock(original.fileno()) or not exists(path):
                return
            if not exists(copy) and not _copy_lasting_lines(original, path + _DRAFT, copy):
                return
            if sys.platform != "win32":
                remove(path)  # while locked, so that no writer adds to it first
        if sys.platform == "win32":
            remove(path)  # an open file cannot be deleted there, so a writer is safe


def _copy_lasting_lines(original: IO[bytes], draft: str, copy: str) -> bool:
    """Returns whether the original may go. On a full disk it may, as nothing else would make room."""
    try:
        remove(draft)
        with open(open_private(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb", _CHUNK) as file:
            while chunk := original.read(_CHUNK):
                file.writelines(lasting_lines(chunk + original.readline()))
            is_needed = file.tell() > 0
        if original.tell() != os.fstat(original.fileno()).st_size:  # a writer would not wait for the lock
            return False
        if is_needed:
            if original.writable():  # a writer that finds the size changed looks for the copy first
                write_all(original.fileno(), b"\n")
            os.replace(draft, copy)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
    finally:
        remove(draft)
    return True
