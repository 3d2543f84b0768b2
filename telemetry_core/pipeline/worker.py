"""A background thread that exists only while there is work."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context


class Worker:
    """Calls `step` until it returns None. A number is how long to wait, unless woken, before the next call.

    `wake()` takes no blocking lock, so it is safe in a signal handler.
    """

    def __init__(self, name: str, step: Callable[[], float | None]) -> None:
        self._name = name
        self._step = step
        self._running = threading.Lock()
        self._bell = threading.Lock()  # unlocked means rung
        self._thread: threading.Thread | None = None

    def wake(self) -> bool:
        """False if no thread can be started, as during shutdown on Python 3.12.0 to 3.12.2."""
        if self._bell.locked():
            with suppress(RuntimeError):  # another thread rang first
                self._bell.release()
        if sys.is_finalizing():  # Python 3.11 would wait for ever for the thread to start
            return False
        if self._running.locked():
            return True
        if sys.version_info >= (3, 14):  # where a thread may inherit the caller's fields and breadcrumbs
            thread = threading.Thread(target=self._run, name=self._name, daemon=True, context=Context())
        else:
            thread = threading.Thread(target=self._run, name=self._name, daemon=True)
        try:
            thread.start()
        except RuntimeError:
            return False
        return True

    def join(self, timeout: float) -> bool:
        """Wait for a thread whose next step will be its last. Returns whether one was running."""
        thread = self._thread
        if thread is not None and thread is not threading.current_thread() and self._running.locked():
            self.wake()
            thread.join(timeout)
            return True
        return False

    def _run(self) -> None:
        if sys.platform != "win32":  # a closed socket would kill a host that has restored SIGPIPE's default
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGPIPE})
        # The thread takes the lock itself, so an interrupted wake() cannot leave it held.
        while not self._bell.locked() and self._running.acquire(blocking=False):
            try:
                self._thread = threading.current_thread()
                self._bell.acquire(blocking=False)
                while (delay := self._step()) is not None:
                    self._bell.acquire(timeout=min(max(delay, 0), threading.TIMEOUT_MAX))
            finally:
                self._running.release()
