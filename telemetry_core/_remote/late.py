"""A thread for Python 3.12.0 to 3.12.2, where `threading` starts none once the main program has ended.

Sending on the exiting thread instead could not be held to a time limit. The C function beneath `threading`
still works while exit handlers run, and other versions of Python use it then too.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from .._system.worker import block_sigpipe

_NEEDED = (3, 12) <= sys.version_info < (3, 12, 3)


class LateWorker:
    """Stands in for a `Worker` that cannot start. Its one thread stays until the process ends."""

    def __init__(self, step: Callable[[], float | None]) -> None:
        self._step = step
        self._bell = threading.Lock()  # unlocked means rung
        self._started = False

    def wake(self) -> bool:
        if not _NEEDED or sys.is_finalizing() or not getattr(threading, "_SHUTTING_DOWN", False):
            return False
        self._started = self._started or self._start()
        with suppress(RuntimeError):  # it has been rung already
            self._bell.release()
        return self._started

    def _start(self) -> bool:
        try:
            import ctypes
        except ImportError:
            return False
        running = threading.Event()
        run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: self._run(running))
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(run))  # it must not be freed under the thread
        # Waiting keeps the thread from entering an interpreter that is already gone.
        return ctypes.pythonapi.PyThread_start_new_thread(run, None) != -1 and running.wait(1)

    def _run(self, running: threading.Event) -> None:
        block_sigpipe()
        running.set()
        while True:
            delay = self._step()
            self._bell.acquire(timeout=-1 if delay is None else delay)
