"""Slow imports, put off until they are needed, and run under a lock that a fork waits for."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

from .._base import raise_if_meant_for_the_host
from .process import release
from .threads import threads
from .worker import Worker, is_our_thread

_FRAMES_FOR_IMPORTS = 250


class Preparation:
    def __init__(self, prepare: Callable[[], object] | None, report: Callable[..., None]) -> None:
        self._prepare = prepare
        self._report = report
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._pid = os.getpid()
        self._lock = threads.RLock()
        self._under_way = False

    @property
    def is_done(self) -> bool:
        return self._prepare is None

    def ensure(self, patience: float = 0) -> bool:
        """Whether it is done. If it is not, a later call tries again.

        It runs on the calling thread. If that has little stack left, a caller with `patience` waits while
        a new thread runs it. `patience` is how long to wait for another thread that makes no progress.
        """
        if self.is_done or sys.is_finalizing() or is_our_thread():
            return self.is_done
        if self._pid != os.getpid():  # forked in C, perhaps while another thread had the lock
            self._start_afresh()
        if not _is_stack_nearly_full():
            self._run_in_turn(patience)
        elif patience and not self._under_way:
            helper = Worker(lambda: self._run_in_turn(patience))
            if helper.wake():
                _while_imports_go_on(lambda: not helper.join(patience) or self.is_done)
        return self.is_done

    def wait(self, timeout: float) -> None:
        """For a fork, which would hang its child if another thread were in the middle of an import."""
        try:
            _while_imports_go_on(lambda: self._lock.acquire(timeout=timeout))
        finally:
            release(self._lock)

    def _run_in_turn(self, patience: float) -> None:
        try:
            # It is under way on this very thread if a signal handler, or a module being imported, logs.
            has_turn = _while_imports_go_on(lambda: self._lock.acquire(timeout=patience))
            if has_turn and not self._under_way:
                self._run()
        finally:
            release(self._lock)

    def _run(self) -> None:
        try:
            self._under_way = True
            if self._prepare is not None:
                self._prepare()
            self._prepare = None
        except BaseException as error:
            raise_if_meant_for_the_host(error)
            self._report(error)
        finally:
            self._under_way = False


def _while_imports_go_on(wait: Callable[[], bool]) -> bool:
    """Wait again for as long as more modules get loaded. Returns whether the waiting has succeeded.

    Busy threads can slow an import a hundredfold, so a fixed limit would give up on one that is going well.
    One that stands still may need an import lock that the waiting thread holds.
    """
    loaded = -1
    while loaded < len(sys.modules):
        loaded = len(sys.modules)
        if wait():
            return True
    return False


def _is_stack_nearly_full() -> bool:
    """An import that overflows the stack leaves a package half loaded, for the host too."""
    limit = sys.getrecursionlimit()
    try:
        sys._getframe(max(limit - _FRAMES_FOR_IMPORTS, limit // 2))
    except ValueError:
        return False
    return True
