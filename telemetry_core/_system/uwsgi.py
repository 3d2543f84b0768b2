"""Keep our threads out of the process from which uWSGI forks its workers.

uWSGI forks without warning, and may not even hold the interpreter's lock. If a thread of ours holds or wants
that lock just then, the worker waits for it for ever, before any Python code could notice the fork. So that
process writes each line at once, and leaves the sending to its workers.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_waiting: list[None] = []
"""An entry for each caller that is waiting for our threads."""


def is_master() -> bool:
    """Whether uWSGI may yet fork this process. Without `--master`, that ends when it becomes a worker."""
    uwsgi: Any = sys.modules.get("uwsgi")
    if not hasattr(uwsgi, "masterpid"):
        return False
    return uwsgi.worker_id() == 0 and uwsgi.masterpid() in (0, os.getpid())


def may_run_threads() -> bool:
    return bool(_waiting) or not is_master()


@contextmanager
def allowing_threads() -> Iterator[None]:
    """For a caller that waits for delivery. The master does not fork while it does."""
    try:
        _waiting.append(None)
        yield
    finally:
        del _waiting[-1:]


def on_worker_start(callback: Callable[[], None]) -> None:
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
