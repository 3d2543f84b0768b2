"""Batching for local sinks."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from .._capture import LEVELS, Event
from .._config.validation import require_positive


class FlushPolicy(Struct, frozen=True, kw_only=True):
    """When the pipeline calls a local sink's `flush()`. It also does so at exit and before a fork."""

    flush_interval: float = 1.0
    """At most this many seconds after a write, even if the program is idle."""
    max_entries: int = 50
    """After this many writes."""
    flush_level: str = "error"
    """At once, after an event of this level or above. It may be "never"."""

    def __post_init__(self) -> None:
        require_positive(self, "flush_interval", "max_entries")
        if self.flush_level not in (*LEVELS, "never"):
            raise ValueError(f"'flush_level' must be one of {', '.join(LEVELS)} and never")

    @property
    def flush_rank(self) -> float:
        return LEVELS.get(self.flush_level, float("inf"))


class Buffer:
    """A local sink that collects events and hands them to `write` in batches.

    If `write` raises, it gets the same events again at the next flush. Meanwhile up to
    `capacity` events wait; later ones are dropped and counted.
    """

    def __init__(
        self,
        write: Callable[[list[Event]], object],
        policy: FlushPolicy | None = None,
        *,
        name: str = "buffer",
        capacity: int = 10_000,
    ) -> None:
        self.name = name
        self.flush_policy = policy or FlushPolicy()
        self._write = write
        self._capacity = capacity
        self._events: list[Event] = []

    @property
    def pending(self) -> int:
        return len(self._events)

    def write(self, event: Event) -> None:
        if len(self._events) >= self._capacity:
            self.flush()
        self._events.append(event)

    def flush(self) -> None:
        if self._events:
            self._write(self._events.copy())
            self._events = []

    def after_fork(self) -> None:
        self._events = []
