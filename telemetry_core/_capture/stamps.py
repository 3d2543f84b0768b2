"""An event's id and time."""

from __future__ import annotations

import os
from time import gmtime, strftime, time_ns

from .process import after_fork

SECOND = 1_000_000
"""Times are in microseconds since 1970."""

_ids: list[str] = []
"""Drawn in bulk, to spare each log call a system call."""
_second = (0, "1970-01-01T00:00:00")
"""The latest second that was written out: where it begins, and its text."""


def stamp() -> tuple[str, int]:
    """A new id, and the time."""
    try:
        new_id = _ids.pop()
    except IndexError:
        new_id, *rest = os.urandom(16 * 256).hex(" ", 16).split()
        _ids.extend(rest)
    return new_id, time_ns() // 1000


def timestamp_of(time: int) -> str:
    """RFC 3339, in UTC."""
    global _second
    start, text = _second
    if not 0 <= (fraction := time - start) < SECOND:
        second, fraction = divmod(time, SECOND)
        text = strftime("%Y-%m-%dT%H:%M:%S", gmtime(second))
        _second = time - fraction, text
    return f"{text}.{str(fraction).zfill(6)}Z"


after_fork(_ids.clear)
