"""How long to wait before trying again."""

from __future__ import annotations

import random
from collections.abc import Callable

from .waits import seconds

_FIRST_DELAY = 0.5
_JITTER = 0.25

# The module-level generator would shift the sequence of a host that has seeded it.
_random = random.SystemRandom().random


def retry_delay(
    attempt: int,
    retry_after: float | None = None,
    max_delay: float = 32.0,
    *,
    chance: Callable[[], float] = _random,
) -> float:
    """Seconds to wait after failed attempt number `attempt`, counted from 1.

    Half a second, doubled per attempt up to `max_delay`, plus 0 to 25%. A `retry_after` wins as it is.
    """
    if (stated := seconds(retry_after)) is not None:
        return stated
    doublings = min(max(attempt - 1, 0), 1000)  # a float overflows past 2**1023
    return min(_FIRST_DELAY * 2.0**doublings, max_delay) * (1 + _JITTER * chance())
