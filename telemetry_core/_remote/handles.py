"""Open files that are safe to keep while the host forks, runs threads or closes every descriptor."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from weakref import WeakSet

from .._system.files import OwnFile, try_lock, unlock
from .._system.process import after_fork

_handles: WeakSet[Handle] = WeakSet()


class Handle:
    def __init__(self, path: str, flags: int) -> None:
        self._file: OwnFile | None = OwnFile(path, flags)
        _handles.add(self)

    def fileno(self) -> int:
        """Raises `OSError` if the descriptor is no longer ours. Ask again before each use."""
        return self._own_file().fd

    def size_at_its_path(self) -> int | None:
        """None if the file has been renamed or deleted. Raises like `fileno`."""
        return self._own_file().size_at_its_path()

    def _own_file(self) -> OwnFile:
        if (file := self._file) is not None and file.is_ours():
            return file
        self._file = None  # for good: we may open the same file again and get the same number
        raise OSError("the descriptor was closed")

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()
        # Or a weak reference's callback would do it, and swallow what a signal handler raises.
        _handles.discard(self)

    @contextmanager
    def locked(self, *, shared: bool = False) -> Iterator[bool]:
        """Whether the lock is ours for the block. It never waits."""
        try:
            yield try_lock(self.fileno(), shared=shared)
        finally:
            if (file := self._file) is not None and file.is_ours():
                unlock(file.fd)


class SharedHandle(Handle):
    """Closes when the last reference goes, so that no thread can close it under another."""

    def __del__(self) -> None:
        if hasattr(self, "_file"):  # or else it could not be opened
            self.close()


@contextmanager
def open_locked(path: str, flags: int, *, shared: bool = False) -> Iterator[Handle | None]:
    """The file, open and locked for the block, or None if someone else holds the lock."""
    with closing(Handle(path, flags)) as file, file.locked(shared=shared) as ours:
        yield file if ours else None


def _close_inherited() -> None:
    """A child's copy of a descriptor would keep the lock of a parent that has been killed."""
    for handle in list(_handles):
        handle.close()


after_fork(_close_inherited)
