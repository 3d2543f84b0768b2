"""Our background threads, each of which exists only while there is work.

None runs in the process from which uWSGI forks its workers. uWSGI forks without warning, and may not even
hold the interpreter's lock. If a thread of ours holds or wants that lock just then, the worker waits for it
for ever. So that process writes each line at once, and leaves the sending to its workers.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from time import monotonic
from typing import Any

from .threads import import_for_a_new_thread, leave_no_trace, sleep, threads

_START_PATIENCE = 1.0
_is_ours = ContextVar("telemetry_worker", default=False)
is_our_thread = _is_ours.get
_entries_in_c: list[object] = []
_to_run: list[Callable[[], None]] = []


class Worker:
    """Calls `step` until it returns None. A number is how long to wait, unless woken, before the next call.

    `wake()` waits for no lock that its caller could hold, so it is safe in a signal handler.
    The thread is not a `threading.Thread`, which gevent and eventlet change even while it runs.
    """

    def __init__(self, step: Callable[[], float | None]) -> None:
        self._step = step
        self._running = threads.allocate_lock()
        self._bell = threads.allocate_lock()  # unlocked means rung
        self._ident: int | None = None
        self._handle: Any = None

    def wake(self) -> bool:
        """False if no thread can be started, as in uWSGI's master."""
        if self._bell.locked():
            with suppress(RuntimeError):  # another thread rang first
                self._bell.release()
        if sys.is_finalizing() or not may_run_threads():  # Python 3.11 would start a thread that never runs
            return False
        if self._running.locked():
            return True
        import_for_a_new_thread()
        starting = threads.allocate_lock()
        starting.acquire()
        try:
            if sys.version_info >= (3, 13):
                self._handle = threads.start_joinable_thread(lambda: self._run(starting.release))
            else:
                threads.start_new_thread(self._run, (starting.release,))
        except RuntimeError:
            if not _start_at_exit(lambda: self._run(starting.release)):
                return False
        starting.acquire(timeout=_START_PATIENCE)  # or each call until then would start one more
        return True

    def join(self, timeout: float) -> bool:
        """Wait for a thread whose next step will be its last. Returns whether one was running."""
        if not self._running.locked() or self._ident == threads.get_ident():
            return False
        self.wake()
        deadline = monotonic() + timeout
        while self._running.locked() and monotonic() < deadline:
            sleep(0.001)
        if self._handle is not None:  # until the system, too, no longer counts the thread
            self._handle.join(max(deadline - monotonic(), 0))
        return True

    def _run(self, started: Callable[[], None]) -> None:
        if sys.platform != "win32":  # a closed socket would kill a host that has restored SIGPIPE's default
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGPIPE})
        _is_ours.set(True)
        # The thread takes the lock itself, so an interrupted wake() cannot leave it held.
        has_turn = self._take_turn()
        started()
        while has_turn:
            try:
                self._ident = threads.get_ident()
                self._bell.acquire(blocking=False)
                while (delay := self._step()) is not None and may_run_threads():
                    self._bell.acquire(timeout=min(max(delay, 0), threads.TIMEOUT_MAX))
            finally:
                self._ident = None
                self._running.release()
            has_turn = self._take_turn()
        leave_no_trace()

    def _take_turn(self) -> bool:
        return not self._bell.locked() and self._running.acquire(blocking=False)


def _start_at_exit(run: Callable[[], None]) -> bool:
    """Python 3.12.0 to 3.12.2 start no thread once the program has ended, but the C function beneath does.

    Sending on the exiting thread instead could not be held to a time limit.
    """
    if (3, 12) <= sys.version_info < (3, 12, 3) and getattr(threading, "_SHUTTING_DOWN", False):
        with suppress(ImportError):
            import ctypes

            if not _entries_in_c:
                _entries_in_c.append(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: _to_run.pop()()))
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(_entries_in_c))  # never freed under a thread
            _to_run.append(run)
            return bool(ctypes.pythonapi.PyThread_start_new_thread(_entries_in_c[0], None) != -1)
    return False


_waiting: list[None] = []
"""An entry for each caller that is waiting for our threads."""


def is_uwsgi_master() -> bool:
    """Whether uWSGI may yet fork this process. Without `--master`, that ends when it becomes a worker."""
    uwsgi: Any = sys.modules.get("uwsgi")
    if not hasattr(uwsgi, "masterpid"):
        return False
    return uwsgi.worker_id() == 0 and uwsgi.masterpid() in (0, os.getpid())


def may_run_threads() -> bool:
    return bool(_waiting) or not is_uwsgi_master()


@contextmanager
def allowing_threads() -> Iterator[None]:
    """For a caller that waits for delivery. The master does not fork while it does."""
    try:
        _waiting.append(None)
        yield
    finally:
        del _waiting[-1:]


def on_uwsgi_worker_start(callback: Callable[[], None]) -> None:
    """Call back in each worker before its first request, unless the app later replaces uWSGI's one hook."""
    uwsgi: Any = sys.modules["uwsgi"]
    earlier = getattr(uwsgi, "post_fork_hook", None)

    def post_fork_hook() -> None:
        try:
            callback()
        finally:
            if earlier is not None:
                earlier()

    uwsgi.post_fork_hook = post_fork_hook
