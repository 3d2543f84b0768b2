"""The life of the process: what kind it is, whether it has been forked or has children, and when it ends.

A forked child must let go of its parent's ids, locks, buffers and files before it uses any. Python's fork
hooks do not run when C code forks, as uWSGI does. So every way into the library calls `notice_fork`, which
compares the pid, and Python's hook is only one more caller.
"""

from __future__ import annotations

import atexit
import os
import sys
from os import getpid

from .._base import raise_if_from_signal_handler
from .notices import say
from .threads import threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_FORK_PATIENCE = 5.0

_pid = getpid()
"""The process that the library's state belongs to."""
_after_fork: list[Callable[[], None]] = []
_resets: dict[int, _Reset] = {}
"""By pid, because a parent may fork while another of its threads holds the lock of its own."""


def after_fork(callback: Callable[[], None]) -> None:
    """Call back once in each forked child, however it was made. Callbacks run in the order given."""
    notice_fork()  # an earlier fork is not this callback's concern
    _after_fork.append(callback)

    def in_child() -> None:
        # Only the latest hook acts, so that `threading` and `logging` have repaired themselves by then.
        if _after_fork[-1] is callback:
            notice_fork()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)


def notice_fork() -> None:
    """Run the `after_fork` callbacks if this process is a child that has not run them yet."""
    if getpid() != _pid:
        _resets.setdefault(getpid(), _Reset()).run()


class _Reset:
    """One child's run through the callbacks. The first thread to come does it, and the others wait."""

    def __init__(self) -> None:
        self._lock = threads.RLock()
        self._remaining = list(_after_fork)
        self._under_way = False

    def run(self) -> None:
        try:
            # It is under way on this very thread if a callback, or a signal handler, logs.
            if self._lock.acquire(timeout=_FORK_PATIENCE) and not self._under_way and getpid() != _pid:
                self._run_remaining()
        finally:
            release(self._lock)

    def _run_remaining(self) -> None:
        """A callback that is interrupted, as by Ctrl-C, stays for the next call."""
        global _pid
        try:
            self._under_way = True
            while self._remaining:
                try:
                    self._remaining[0]()
                except Exception as error:
                    raise_if_from_signal_handler(error)
                    say(f"a step after a fork failed with {type(error).__name__}")
                del self._remaining[0]
            _pid = getpid()
            _resets.clear()  # a descendant may be given the same pid
        finally:
            self._under_way = False


def release(lock: threads.RLock) -> None:
    """Release `lock` if this thread holds it.

    Acquiring inside the `try` that ends in this call leaves no gap for a KeyboardInterrupt.
    """
    try:
        lock.release()
    except RuntimeError:
        return


class LongLife:
    """Whether this process serves requests or tasks. It then gets ready for an error before it has one."""

    def __init__(self) -> None:
        self.is_expected = False
        self.on_expected: Callable[[], None] = lambda: None

    def expect(self) -> None:
        """For a middleware or a plugin, before or after `configure()`. Only the first call does anything."""
        if not self.is_expected:
            self.is_expected = True
            self.on_expected()


long_life = LongLife()


def in_worker() -> bool:
    """Whether `multiprocessing` started this process. Such a process may skip its exit handlers."""
    process = sys.modules.get("multiprocessing.process")
    return process is not None and process.parent_process() is not None


def in_starting_worker() -> bool:
    """Whether this is a spawned worker that is still importing the main module, and knows no parent yet."""
    process = sys.modules.get("multiprocessing.process")
    return process is not None and getattr(process.current_process(), "_inheriting", False)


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


if sys.platform == "win32":
    import _winapi

    _NO_SUCH_PROCESS = 87  # ERROR_INVALID_PARAMETER


def has_children() -> bool:
    """True where the system cannot tell. No child is reaped."""
    if sys.platform == "linux":
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except OSError as error:
            return not isinstance(error, ChildProcessError)
    return True


def has_ended(pid: int) -> bool:
    """False where the system cannot tell."""
    if sys.platform == "win32":
        try:
            process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
        except OSError as error:
            return error.winerror == _NO_SUCH_PROCESS
        try:
            return _winapi.WaitForSingleObject(process, 0) == _winapi.WAIT_OBJECT_0
        finally:
            _winapi.CloseHandle(process)
    else:
        try:
            os.kill(pid, 0)  # sends nothing
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False


def may_patch_later() -> bool:
    """Whether a child may yet let gevent or eventlet patch `ssl`, and be warned that it came too late."""
    gevent = getattr(sys.modules.get("gevent.monkey"), "saved", None)
    eventlet = getattr(sys.modules.get("eventlet.patcher"), "already_patched", None)
    return "ssl" not in sys.modules and {} in (gevent, eventlet)
