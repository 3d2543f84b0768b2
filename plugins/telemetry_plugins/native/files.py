"""The crash files. Each is held by one process at a time, and the system lets go when that one dies."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from telemetry_core.config import Config

_ENDING = ".v1.crash"
_MAX_SIZE = 1_000_000
_HIGH_DESCRIPTORS = (900, 200)


class CrashFile:
    def __init__(self, path: Path, flags: int) -> None:
        """Raises OSError if another process has the file, or has just removed it."""
        self._path = path
        self.fd = os.open(path, flags | getattr(os, "O_BINARY", 0), 0o600)
        try:
            self._hold()
            self._status = os.fstat(self.fd)
            os.stat(path)
        except BaseException:
            os.close(self.fd)
            if flags & os.O_CREAT:  # on a file system without locks, nobody else would
                path.unlink(missing_ok=True)
            raise

    @property
    def written(self) -> float:
        return self._status.st_mtime

    def read(self) -> bytes:
        return os.read(self.fd, _MAX_SIZE)

    def is_open(self) -> bool:
        """A daemon closes every descriptor, and its own files get the numbers."""
        try:
            return os.path.samestat(os.fstat(self.fd), self._status)
        except OSError:
            return False

    def close(self) -> None:
        if self.is_open():
            os.close(self.fd)
        self.fd = -1

    def remove(self) -> None:
        if self.is_open():
            with suppress(OSError):
                os.ftruncate(self.fd, 0)  # so that nobody reports it again, even if it stays
        if sys.platform == "win32":  # which removes no open file
            self.close()
        with suppress(OSError):
            self._path.unlink()
        self.close()

    def _hold(self) -> None:
        if sys.platform == "win32":
            import msvcrt

            os.lseek(self.fd, 2**31 - 2, os.SEEK_SET)  # its locks are mandatory, so take an unused byte
            msvcrt.locking(self.fd, msvcrt.LK_NBLCK, 1)
            os.lseek(self.fd, 0, os.SEEK_SET)
        else:
            import fcntl

            fcntl.flock(self.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # faulthandler writes to the number unchecked, so take one that a daemon is unlikely to reuse.
            for lowest in _HIGH_DESCRIPTORS:
                with suppress(OSError):  # it is past the process's limit
                    low, self.fd = self.fd, fcntl.fcntl(self.fd, fcntl.F_DUPFD_CLOEXEC, lowest)
                    os.close(low)
                    break


def create(config: Config) -> CrashFile:
    directory = _directory(config)
    for path in (*reversed(directory.parents), directory):
        if not path.is_dir():
            path.mkdir(0o700, exist_ok=True)

    def attempt() -> CrashFile:
        path = directory / f"{os.urandom(8).hex()}{_ENDING}"
        return CrashFile(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_EXCL)

    for _ in range(10):
        with suppress(OSError):  # another process took it for abandoned before we had locked it
            return attempt()
    return attempt()


def abandoned(config: Config) -> Iterator[tuple[CrashFile, bytes]]:
    """The files of processes that have ended, with what they hold. Each is ours until the next is taken."""
    for path in sorted(_directory(config).glob(f"*{_ENDING}")):
        with suppress(OSError):
            file = CrashFile(path, os.O_RDWR)
            try:
                yield file, file.read()
            finally:
                file.close()


def _directory(config: Config) -> Path:
    return config.directory / "native"
