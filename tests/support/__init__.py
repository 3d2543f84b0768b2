"""Real parts for the tests: processes, servers and tools."""

import asyncio
import functools
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]


def wait_for(condition, timeout=30):
    """The condition's first true value. The timeout only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def in_a_loop(test):
    """Lets pytest run an async test."""
    return functools.wraps(test)(lambda *args, **kwargs: asyncio.run(test(*args, **kwargs)))
