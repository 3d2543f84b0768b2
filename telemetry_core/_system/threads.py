"""Real threads and locks, whether gevent or eventlet patches the program before our import, after or never.

Our background work always runs on a real thread. A green one would share the host's signal mask, stand
still while the host computes, and live on in a forked child. So what the host's threads share with ours
must be real too.
"""

from __future__ import annotations

import _thread
import sys
import time

from .._base import peek

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def unpatched(module: Any) -> Any:
    """A private copy of a module that is written in C. Patches change only the copy in `sys.modules`."""
    spec = module.__spec__
    copy = spec.loader.create_module(spec)
    spec.loader.exec_module(copy)
    return copy


if TYPE_CHECKING:
    import _thread as threads
    from time import sleep
else:
    # The copy has lock classes of its own, so eventlet's search for locks to replace passes ours by.
    threads = unpatched(_thread)
    sleep = unpatched(time).sleep

__all__ = ["import_for_a_new_thread", "leave_no_trace", "sleep", "threads", "unpatched"]


def import_for_a_new_thread() -> None:
    """Load what gevent would import on our thread once a sink used a patched socket there.

    It has patched the import locks, which can deadlock when two real threads meet at one.
    """
    if peek(sys.modules.get("gevent.monkey"), "saved"):  # something is patched
        for setting in ("loop", "format_context", "resolver", "threadpool"):
            peek(sys.modules.get("gevent"), f"config.{setting}")


def leave_no_trace() -> None:
    """Before one of our threads ends, remove what other libraries have set up for it."""
    # A sink that used a patched socket got an event loop for this thread, which holds descriptors.
    # The host may be half-way through importing these modules, hence `peek`.
    find_hub = peek(sys.modules.get("gevent._hub_local"), "get_hub_if_exists")
    hub = find_hub() if find_hub else None
    if hub is not None:
        hub.destroy()
    if hub := peek(sys.modules.get("eventlet.hubs"), "_threadlocal.hub"):
        hub.abort(wait=True)
    # `threading` lists any thread that has used `logging`, and before Python 3.13 it never forgets one.
    threading: Any = sys.modules.get("threading")
    if listed := peek(threading, "_active"):
        listed.pop(threading.get_ident(), None)


class Counter:
    """Without the GIL, `+=` on a shared number loses updates. So each thread adds to a number of its own.

    It takes no lock, which a log call could find held after a fork or at exit.
    """

    def __init__(self) -> None:
        self._by_thread: dict[int, int] = {}

    def add(self, amount: int = 1) -> None:
        thread = threads.get_ident()
        self._by_thread.setdefault(thread, 0)
        self._by_thread[thread] += amount

    @property
    def total(self) -> int:
        return sum(self._by_thread.copy().values()) if self._by_thread else 0
