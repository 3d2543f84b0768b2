"""Write to the local sinks, and flush them: one call at a time, never re-entered, and never deadlocked."""

from __future__ import annotations

import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from time import monotonic
from traceback import walk_stack
from typing import Any, Protocol, TypeVar

from msgspec import Struct

from .._base import raise_if_meant_for_the_host
from .._capture import LEVELS, Event
from .._config.validation import require_positive
from .._system.notices import notice
from .._system.process import release
from .._system.threads import Counter, threads
from .._system.worker import Worker
from .reports import OWN_LOGGER, Failed, Faults, SinkStats, attempt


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


T = TypeVar("T")

PATIENCE = 2.0
"""How long a log call waits for a sink that another thread is in."""

_MAX_DEFERRED = 10_000
_MAX_ECHO = 8
_ERROR = LEVELS["error"]


class LocalSinks:
    """An event that arrives while a sink is running on the same thread, from a signal handler, a finalizer
    or the sink itself, is deferred until that sink returns. So is one that has waited too long for the lock,
    and one from another green thread, since all those of one real thread share the lock.
    """

    def __init__(self, sinks: dict[str, LocalSink], faults: Faults) -> None:
        self._sinks = sinks
        self._faults = faults
        self._start_afresh()
        self.when_closed: Callable[[Event], None] | None = None
        """Set by close(), to take the events that were already on their way."""

    def _start_afresh(self) -> None:
        self.states = [SinkState(name, sink) for name, sink in self._sinks.items()]
        self._lock = threads.RLock()
        self._busy = self._stuck = False
        self._running: SinkState | None = None
        self._echo = 0
        """How many times in a row the event being written was provoked by writing another."""
        self._deferred: deque[tuple[Event, int, list[SinkState]]] = deque()
        self._timer = Worker(self._flush_due)

    def write(self, event: Event) -> None:
        if not self._exclusively(self._write, event):
            self._defer(event)

    def flush(self, timeout: float = PATIENCE) -> bool:
        """Twice, because a sink that has recovered is then told how many events it missed."""
        self._wait_for_green_threads(timeout)
        done = all(self._exclusively(self._flush_all, self.states, timeout) for _ in range(2))
        return done and not any(state.failing for state in self.states)

    def unbuffer(self) -> None:
        """Flush after every event, in a process that may end without its exit handlers."""
        for state in self.states:
            state.max_entries = 1

    def close(self, then: Callable[[Event], None], keep: Iterable[object], timeout: float) -> list[Failed]:
        """Close every sink but those in `keep`. Returns what failed."""
        failures: list[Failed] = []
        kept = {id(sink) for sink in keep}

        def close_all(states: list[Any]) -> None:
            self._flush_all(states)
            self.when_closed = then
            closable = [
                state for state in states if id(state.sink) not in kept and hasattr(state.sink, "close")
            ]
            failures.extend(attempt((f"closing sink '{state.name}'", state.sink.close) for state in closable))

        self.flush(timeout)
        if not self._exclusively(close_all, self.states, 0.1):
            self.when_closed = then
            failures.append((("flushing the local sinks", self.flush), TimeoutError("a sink did not return")))
        while self._deferred:
            for state in self._deferred.popleft()[2]:
                state.dropped.add()
        self._timer.join(0.1)
        return failures

    def write_through(self, event: Event) -> list[SinkState]:
        """Write to the sinks that can take an event at any moment. Returns the others."""
        missed = []
        for state in self.states:
            try:
                if state.write_through is not None:
                    state.write_through(event)
                    state.written_through.add()
                    continue
            except BaseException as error:  # `write` gets its turn later, and reports the fault
                raise_if_meant_for_the_host(error)
            missed.append(state)
        return missed

    def before_fork(self) -> None:
        """Leave the child nothing to write twice, and the host no thread to be warned about."""
        if self.flush():
            self._timer.join(0.1)
        if self._lock.acquire(timeout=0 if self._stuck else PATIENCE):
            self.flush()

    def after_fork_in_parent(self) -> None:
        release(self._lock)

    def after_fork_in_child(self) -> None:
        self._start_afresh()
        self.unbuffer()
        for state in self.states:
            self._call(state, getattr(state.sink, "after_fork", None))

    def _wait_for_green_threads(self, timeout: float) -> None:
        """Let one that is paused inside a sink finish. The lock would not wait for it."""
        deadline = monotonic() + timeout
        lock: Any = self._lock
        while lock._is_owned() and self._busy and not _is_called_by_a_sink() and monotonic() < deadline:
            try:
                time.sleep(0.001)  # looked up each time, to get the patched one
            except (AssertionError, RuntimeError) as error:  # the event loop itself may not sleep
                raise_if_meant_for_the_host(error)
                return

    def _exclusively(self, action: Callable[[T], None], subject: T, timeout: float = PATIENCE) -> bool:
        """Run `action` on `subject`, then whatever was deferred meanwhile. False if the sinks are in use."""
        lock = self._lock
        try:
            if not lock.acquire(False) and not lock.acquire(timeout=0 if self._stuck else timeout):
                self._stuck = self._stuck or timeout >= PATIENCE
                return False
            if self._busy:
                return False
            try:
                self._busy = True
                action(subject)
            finally:
                self._busy = self._stuck = False
                if self._deferred:
                    self._write_deferred()
            return True
        finally:
            try:  # noqa: SIM105  (a call to a Python function would let a KeyboardInterrupt in first)
                lock.release()
            except RuntimeError:
                pass

    def _write(self, event: Event, only: list[SinkState] | None = None) -> None:
        if self.when_closed is not None:
            self.when_closed(event)
            return
        for state in self.states if only is None else only:
            self._running = state
            state.unflushed += 1
            try:
                state.sink.write(event)
            except BaseException as error:
                raise_if_meant_for_the_host(error)
                state.dropped.add(event.logger != OWN_LOGGER)  # or reporting drops would make more
                self._failed(state, error)
                continue
            state.accepted += 1
            if state.flush is not None:
                at_once = state.unflushed >= state.max_entries or event.rank >= state.flush_rank
                if at_once or (state.due is None and not self._schedule(state)):
                    self._flush(state)

    def _defer(self, event: Event) -> None:
        states = self.write_through(event) if event.rank >= _ERROR else self.states
        running = self._running if _is_called_by_a_sink() else None
        echo = self._echo + 1 if running else 0
        if running is not None:
            if echo > _MAX_ECHO and not running.echoes:
                running.echoes = True
                self._echo = 0
                self._faults.report(
                    f"sink '{running.name}' logs as it writes, and no longer gets those events"
                )
            if running.echoes:
                states = [state for state in states if not state.echoes]
        if len(self._deferred) < _MAX_DEFERRED:
            self._deferred.append((event, echo, states))
        else:
            for state in states:
                state.dropped.add()
            notice("deferred", "a local sink is stuck, so events are being dropped")

    def _write_deferred(self) -> None:
        while self._deferred:
            try:
                self._busy = True
                event, self._echo, states = self._deferred.popleft()
                self._write(event, states)
            finally:
                self._busy, self._echo = False, 0

    def _flush(self, state: SinkState) -> None:
        self._running = state
        state.unflushed, state.failing = 0, True  # stays so if a KeyboardInterrupt cuts the flush short
        state.failing = not self._call(state, state.flush)
        if state.failing:
            self._schedule(state)
        elif (dropped := state.dropped.total) > state.drops_recorded:
            lost, state.drops_recorded = dropped - state.drops_recorded, dropped
            self._faults.record("events were dropped", sink=state.name, count=lost)

    def _flush_all(self, states: list[SinkState]) -> None:
        for state in states if self.when_closed is None else ():
            state.due = None
            if state.unflushed or state.failing or state.dropped.total > state.drops_recorded:
                self._flush(state)

    def _schedule(self, state: SinkState) -> bool:
        due = monotonic() + state.flush_interval
        try:
            state.due = due
            awake = self._timer.wake()
        except BaseException:
            state.due = None
            raise
        if not awake:
            state.due = None
        return awake

    def _flush_due(self) -> float | None:
        for state in self.states:
            if state.due is not None and state.due <= monotonic():
                self._exclusively(self._flush_on_time, state)
        due = [state.due for state in self.states if state.due is not None and self.when_closed is None]
        return max(min(due) - monotonic(), 0.1 if self._stuck else 0) if due else None

    def _flush_on_time(self, state: SinkState) -> None:
        state.due = None
        if self.when_closed is None:
            self._flush(state)

    def _call(self, state: SinkState, function: Callable[[], None] | None) -> bool:
        try:
            if function is not None:
                function()
        except BaseException as error:
            raise_if_meant_for_the_host(error)
            self._failed(state, error)
            return False
        return True

    def _failed(self, state: SinkState, error: BaseException) -> None:
        self._faults.report(f"sink '{state.name}' failed", error)


def _is_called_by_a_sink() -> bool:
    """Whether the sinks are in use further up this stack. Each thread, real or green, has its own."""
    return any(frame.f_code is LocalSinks._exclusively.__code__ for frame, _ in walk_stack(sys._getframe()))
