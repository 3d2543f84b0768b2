"""A count that many threads add to at once."""

from __future__ import annotations

from collections import defaultdict

from .unpatched import threads


class Counter:
    """Without the GIL, `+=` on a shared number loses updates. So each thread adds to a number of its own.

    It takes no lock, which a log call could find held after a fork or at exit.
    """

    def __init__(self) -> None:
        self._by_thread: defaultdict[int, int] = defaultdict(int)

    def add(self, amount: int = 1) -> None:
        self._by_thread[threads.get_ident()] += amount

    @property
    def total(self) -> int:
        return sum(self._by_thread.copy().values()) if self._by_thread else 0
