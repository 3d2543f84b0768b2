"""Tell a remote sink's own work from the host's, so that what a sink logs is not sent in turn."""

from __future__ import annotations

import gc
import sys
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

from .._system.unpatched import threads

_under_way: ContextVar[list[bool] | None] = ContextVar("telemetry_sending", default=None)

# The collector calls back with ("start", info) and ("stop", info). All these callbacks are built-ins,
# because one written in Python could swallow the host's KeyboardInterrupt.
_phases = OrderedDict(start=None, stop=None)  # the latest stands last
_info_on_any_thread: dict[str, object] = {}
_info_on_this_thread = threads._local()
if sys.version_info >= (3, 13) and not sys._is_gil_enabled():
    # Without the GIL, other threads run on during a collection, so it matters whose it is.
    gc.callbacks.append(_info_on_any_thread.__setitem__)
    gc.callbacks.append(partial(setattr, _info_on_this_thread))
gc.callbacks.append(_phases.move_to_end)  # type: ignore[arg-type]


@contextmanager
def sending() -> Iterator[None]:
    """Mark the block as a sink's work.

    A thread that starts inside may inherit the mark and go on to work for the host, as a pool's does.
    So the end of the block clears the mark in every copy of the context.
    """
    under_way = [True]
    _under_way.set(under_way)
    try:
        yield
    finally:
        under_way.clear()


def is_sending() -> bool:
    """Whether this code runs for a remote sink. A finalizer that happens to run on its thread does not."""
    return is_inside_sending() and not _is_collecting()


def is_inside_sending() -> bool:
    """Whether a sink's work lies below on the stack, so that waiting for delivery would be in vain."""
    return bool(_under_way.get())


def _is_collecting() -> bool:
    try:
        if next(reversed(_phases)) == "stop":
            return False
    except RuntimeError:  # a collection began or ended just now, so this code is no part of it
        return False
    return getattr(_info_on_this_thread, "start", None) is _info_on_any_thread.get("start")
