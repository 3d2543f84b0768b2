"""Private files, and locks on them that the system releases when a process dies."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from operator import attrgetter
from stat import S_ISREG
from time import monotonic
from typing import Any, TypeVar
from weakref import WeakSet

from .._base import ignoring, raise_if_from_signal_handler
from .process import after_fork
from .threads import sleep

_BINARY = getattr(os, "O_BINARY", 0)

_identity = attrgetter("st_dev", "st_ino")


class OwnFile:
    """An open file that we may lose: a daemon closes every descriptor, and its own files get the numbers."""

    def __init__(self, path: str, flags: int, *, close_on_fork: bool = False) -> None:
        """With `close_on_fork`, a child closes its copy, which would keep the lock of a killed parent."""
        self.path = path
        self.fd = open_private(path, flags)
        self._identity = _identity(os.fstat(self.fd))
        if close_on_fork:
            _closed_on_fork.add(self)

    def fileno(self) -> int:
        """The descriptor, or `OSError` if it is no longer ours. Ask again before each use."""
        if not self.is_ours():
            self.fd = -1  # for good: we may open the same file again and get the same number
            raise OSError("the descriptor was closed")
        return self.fd

    @contextmanager
    def locked(self, *, shared: bool = False) -> Iterator[bool]:
        """Whether the lock is ours for the block. It never waits."""
        try:
            yield try_lock(self.fileno(), shared=shared)
        finally:
            if self.is_ours():
                unlock(self.fd)

    def is_ours(self) -> bool:
        """Ask before writing, locking or closing."""
        try:
            return _identity(os.fstat(self.fd)) == self._identity
        except OSError as error:
            raise_if_from_signal_handler(error)
            return False

    def size_at_its_path(self) -> int | None:
        """None if the file has been renamed or deleted."""
        if sys.platform == "win32":  # where neither happens to an open file, and `stat` may give no identity
            return os.fstat(self.fd).st_size if self.is_ours() else None
        try:
            status = os.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except PermissionError:  # the host has given up its privileges, but the descriptor still works
            status = os.fstat(self.fd)
        return status.st_size if _identity(status) == self._identity else None

    def close(self) -> None:
        is_ours, fd = self.is_ours(), self.fd
        self.fd = -1
        if is_ours:
            os.close(fd)
        # Or a weak reference's callback would do it, and swallow what a signal handler raises.
        _closed_on_fork.discard(self)


_closed_on_fork: WeakSet[OwnFile] = WeakSet()


def _close_inherited() -> None:
    for file in list(_closed_on_fork):
        file.close()


after_fork(_close_inherited)


@contextmanager
def open_locked(path: str, flags: int, *, shared: bool = False) -> Iterator[OwnFile | None]:
    """The file, open and locked for the block, or None if someone else holds the lock."""
    with closing(OwnFile(path, flags, close_on_fork=True)) as file, file.locked(shared=shared) as ours:
        yield file if ours else None


def renumbered(fd: int, *lowest_numbers: int) -> int:
    """Move a descriptor above the first of these numbers that the process's limit allows.

    New descriptors get the lowest numbers, so a daemon that has closed ours will hardly reuse a high one.
    """
    if sys.platform != "win32":
        for lowest in lowest_numbers:
            with ignoring(OSError):
                high = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, lowest)
                os.close(fd)
                return high
    return fd


def open_private(path: str, flags: int) -> int:
    """Open a file that only its owner can read. With `O_CREAT`, missing directories are made too."""
    try:
        return os.open(path, flags | _BINARY, 0o600)
    except FileNotFoundError:
        if not flags & os.O_CREAT:
            raise
    _make_directory(os.path.dirname(path))
    return os.open(path, flags | _BINARY, 0o600)


def _make_directory(path: str) -> None:
    parent = os.path.dirname(path)
    if parent != path and not os.path.isdir(parent):
        _make_directory(parent)  # os.makedirs would not make the parents private
    with suppress(FileExistsError):
        os.mkdir(path, 0o700)


def write_all(fd: int, data: bytes) -> None:
    written = os.write(fd, data)
    while written < len(data):  # the next call raises what cut this one short
        written += os.write(fd, data[written:])


def read_at(fd: int, offset: int, size: int) -> bytes:
    os.lseek(fd, offset, os.SEEK_SET)
    return os.read(fd, size)


def exists(path: str) -> bool:
    """For a log call, where `os.path.exists` would swallow the `TimeoutError` of a time limit."""
    with ignoring(OSError):
        os.stat(path)
        return True
    return False


def is_file(path: str) -> bool:
    with ignoring(OSError):
        return S_ISREG(os.stat(path).st_mode)
    return False


def names_in(directory: str) -> list[str]:
    with ignoring(OSError):
        return os.listdir(directory)
    return []


def remove(path: str) -> bool:
    """Whether this call, and not another process, removed the file."""
    with ignoring(OSError):
        patiently(os.unlink, path)
        return True
    return False


if sys.platform == "win32":
    import msvcrt
    from _thread import get_native_id

    _LOCK_OFFSET = 2**31 - 2  # Windows locks are mandatory, so lock a byte that nobody reads

    def try_lock(fd: int, *, shared: bool = False) -> bool:
        """As below, but every lock is exclusive, and no two threads may share the descriptor."""
        return _locking(fd, _LOCK_OFFSET, msvcrt.LK_NBLCK) or not _has_locks(fd)

    def lock(fd: int) -> None:
        if not _locking(fd, _LOCK_OFFSET, msvcrt.LK_NBLCK):
            raise BlockingIOError(0, "the file cannot be locked")

    def unlock(fd: int) -> None:
        _locking(fd, _LOCK_OFFSET, msvcrt.LK_UNLCK)

    def _has_locks(fd: int) -> bool:
        """The error of a refused lock does not always tell, so try a byte that no other thread wants."""
        offset = _LOCK_OFFSET - 1 - get_native_id() % 2**24
        try:
            return _locking(fd, offset, msvcrt.LK_NBLCK)
        finally:
            _locking(fd, offset, msvcrt.LK_UNLCK)

    def _locking(fd: int, offset: int, mode: int) -> bool:
        os.lseek(fd, offset, os.SEEK_SET)
        try:
            msvcrt.locking(fd, mode, 1)
        except OSError as error:
            raise_if_from_signal_handler(error)
            return False
        finally:
            os.lseek(fd, 0, os.SEEK_SET)
        return True

else:
    import fcntl

    def try_lock(fd: int, *, shared: bool = False) -> bool:
        """False if someone else holds the lock. A file system without locks gets no exclusion."""
        try:
            fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError as error:
            raise_if_from_signal_handler(error)
        return True

    def lock(fd: int) -> None:
        """For a caller that cannot do without the lock. Raises `OSError` instead of waiting."""
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def unlock(fd: int) -> None:
        try:
            fcntl.flock(fd, fcntl.LOCK_UN)
        except OSError as error:
            raise_if_from_signal_handler(error)


def lock_within(seconds: float, fd: int) -> bool:
    """Like `try_lock`, but waits that long for the holder to let go."""
    deadline = monotonic() + seconds
    while not try_lock(fd):
        if monotonic() >= deadline:
            return False
        sleep(_LOCK_POLL)
    return True


_LOCK_POLL = 0.0005
_T = TypeVar("_T")
_PATIENCE = 0.25
_POLL = 0.002
_SHARING_VIOLATION = 32


def patiently(operation: Callable[..., _T], *arguments: Any) -> _T:
    """Windows refuses to rename or delete a file that is open, and to open one that is being deleted.

    Our other processes and virus scanners have a file open only for a moment, so the refusal is waited out.
    """
    if sys.platform == "win32":
        deadline = None
        while True:
            try:
                return operation(*arguments)
            except PermissionError:
                if deadline is None:
                    deadline = monotonic() + _PATIENCE
                elif monotonic() >= deadline:
                    raise
            sleep(_POLL)
    else:
        return operation(*arguments)


def is_open_elsewhere(error: OSError) -> bool:
    return getattr(error, "winerror", None) == _SHARING_VIOLATION
