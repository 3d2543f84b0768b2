"""What the pipeline keeps about each local sink."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from .._base import raise_if_meant_for_the_host
from .._capture import Event
from .._system.counter import Counter
from .buffer import FlushPolicy
from .reports import SinkStats


class LocalSink(Protocol):
    """Gets every event in full. It must be quick, and must keep what it gets on this machine.

    Its methods may run on any thread, but one at a time and never re-entered. It may also have:

    - `name`, for `stats()` and notices;
    - `flush()`, called as its `flush_policy` says (by default, `FlushPolicy()`);
    - `pending`, the number of events that it holds and has not stored;
    - `close()`;
    - `after_fork()`, called in a forked child to let go of what belongs to the parent;
    - `write_through(event)`, which stores one event without touching any shared state. It is called
      when `write` cannot be: for an error in a signal handler that interrupted a sink, and after exit.
    """

    def write(self, event: Event) -> None: ...


class SinkState:
    """One sink, with its flush policy and its counts."""

    def __init__(self, name: str, sink: LocalSink) -> None:
        policy: FlushPolicy = getattr(sink, "flush_policy", None) or FlushPolicy()
        self.name = name
        self.sink = sink
        self.flush: Callable[[], None] | None = getattr(sink, "flush", None)
        self.write_through: Callable[[Event], None] | None = getattr(sink, "write_through", None)
        self.flush_interval = policy.flush_interval
        self.max_entries = policy.max_entries
        self.flush_rank = policy.flush_rank
        self.reset()

    def reset(self) -> None:
        self.accepted = self.drops_recorded = self.unflushed = 0
        self.written_through, self.dropped = Counter(), Counter()  # any thread adds, without the lock
        self.due: float | None = None
        self.failing = False
        self.echoes = False
        """Whether the sink has been seen to log whenever it is written to."""

    def stats(self) -> SinkStats:
        try:
            pending = int(getattr(self.sink, "pending", 0))
        except BaseException as error:
            raise_if_meant_for_the_host(error)
            pending = 0
        written = self.accepted + self.written_through.total - pending
        return SinkStats(written=written, pending=pending, dropped=self.dropped.total)
