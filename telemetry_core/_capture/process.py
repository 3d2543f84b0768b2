"""The life of the process: what kind it is, and when it ends."""

from __future__ import annotations

import atexit
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def in_worker() -> bool:
    """Whether `multiprocessing` started this process. Such a process may skip its exit handlers."""
    process = sys.modules.get("multiprocessing.process")
    return process is not None and process.parent_process() is not None


def at_worker_exit(callback: Callable[[], None]) -> None:
    """Call back when a `multiprocessing` worker ends in good order."""
    sys.modules["multiprocessing.util"].Finalize(None, callback, exitpriority=0)


def after_exit_handlers(callback: Callable[[], None]) -> None:
    """Call back once every `atexit` handler has run, so that what those log is still delivered."""
    atexit.register(_Last(callback))


class _Last:
    """`atexit` has no way to run last, but it lets go of its handlers only after calling them all."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback
        self._exiting = False

    def __call__(self) -> None:
        self._exiting = True

    def __del__(self) -> None:
        if self._exiting:  # a forked worker clears its handlers without calling them
            self._callback()
