"""How long to wait before trying again: as the server asks, or else with backoff."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Mapping
from datetime import UTC


def retry_after(headers: Mapping[str, str], now: float | None = None) -> float | None:
    """The wait in seconds that a response asks for, or None. Junk is ignored."""
    lowered = {name.lower(): value for name, value in headers.items()}
    if (precise := from_milliseconds(lowered.get("retry-after-ms"))) is not None:
        return precise
    value = lowered.get("retry-after", "")
    if (stated := seconds(value)) is not None:
        return stated
    from email.utils import parsedate_to_datetime  # whoever has a response has loaded it

    try:
        date = parsedate_to_datetime(value)
        moment = date.replace(tzinfo=date.tzinfo or UTC).timestamp()  # the asctime form has no zone
    except (ValueError, OverflowError):
        return None
    return max(moment - (time.time() if now is None else now), 0.0)


def from_milliseconds(value: object) -> float | None:
    return None if (number := seconds(value)) is None else number / 1000


def seconds(value: object) -> float | None:
    """`value` as a finite number that is not negative, or None."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and number >= 0 else None


_FIRST_DELAY = 0.5
_JITTER = 0.25


def fraction() -> float:
    """At random, from 0 up to 1. The `random` module's would shift the sequence of a host that seeded it."""
    return int.from_bytes(os.urandom(4)) / 2**32


def retry_delay(
    attempt: int,
    retry_after: float | None = None,
    max_delay: float = 32.0,
    *,
    chance: Callable[[], float] = fraction,
) -> float:
    """Seconds to wait after failed attempt number `attempt`, counted from 1.

    Half a second, doubled per attempt up to `max_delay`, plus 0 to 25%. A `retry_after` wins as it is.
    """
    if (stated := seconds(retry_after)) is not None:
        return stated
    doublings = min(max(attempt - 1, 0), 1000)  # a float overflows past 2**1023
    return min(_FIRST_DELAY * 2.0**doublings, max_delay) * (1 + _JITTER * chance())
