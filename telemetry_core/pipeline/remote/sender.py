"""One remote sink's outbox, and the thread that decides when to empty it."""

from __future__ import annotations

import time

from ...config import Config
from ...errors.backoff import retry_delay
from ...errors.waits import seconds
from ...sinks import RemoteSink, SafeEvent
from ...sinks.sending import is_inside_sending, sending
from ..reports import Faults, SinkStats
from ..worker import Worker
from .courier import MAX_PAUSE, Courier, Outcome
from .directories import outbox_directory
from .outbox import Outbox
from .storms import Storms

_MAX_BACKOFF = 60.0
_PROBE_SPACING = 1.0
"""A new event or a waiting flush() cuts a backoff down to this."""
_REFUSAL_PAUSE = 900.0
_CLAIM_RETRY = 0.1
_POLL = 0.002
_HUNG_MEMORY = 600.0
_HUNG_GRACE = 0.25


class Sender:
    def __init__(self, name: str, sink: RemoteSink, config: Config, faults: Faults) -> None:
        self.name = name
        self.sink = sink
        self.directory = outbox_directory(config, sink.destination)
        self._config = config
        self._faults = faults
        self._closed = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.outbox = Outbox(self._config, self.directory, self._report)
        self._storms = Storms(self.outbox, self._config.max_repeats_per_minute)
        self._courier = Courier(self.sink, self.outbox, self._report)
        self.worker = Worker(f"telemetry-send-{self.name}", self._step)
        self._outcome = Outcome.DONE
        self._locked_out = self._parked = False
        self._failed_rounds = self._rounds_begun = self._rounds_ended = 0
        self._failed_at = self._retry_at = 0.0

    def before_fork(self) -> None:
        """End a thread that is only waiting, since Python 3.12+ warns when a process with threads forks."""
        self._parked = True
        self._parked = self._courier.sending_since is not None or self.worker.join(0.1)

    def after_fork_in_parent(self) -> None:
        was_running, self._parked = self._parked, False
        if was_running:
            self.worker.wake()

    def after_fork_in_child(self) -> None:
        self.outbox.let_go()
        self._start_afresh()

    def put(self, event: SafeEvent) -> None:
        if not self._storms.is_repeat(event):
            self.outbox.put(event)
            self._hurry(self._failed_at + _PROBE_SPACING)
        elif self._storms.fold(event):
            self.worker.wake()

    def resume(self) -> bool:
        """Start on whatever waits, whoever left it. False if there is nothing, or no thread to send it."""
        self._storms.seal()
        return not self._is_idle() and self._hurry(0)

    def wait_until_sent(self, deadline: float) -> bool:
        while not self._is_idle():
            if time.monotonic() + self._pause_left() >= deadline or self._outcome is Outcome.REFUSED:
                return False
            if not self._hurry(self._failed_at + _PROBE_SPACING) or is_inside_sending():
                return False
            time.sleep(_POLL * 5)
        return True

    def begin_last_round(self) -> int | None:
        """The round to wait for before closing, or None if nothing can come of waiting."""
        self._storms.seal()
        if self._is_known_down():
            return None
        last = self._rounds_begun + 1
        return last if self.resume() else None

    def wait_for_round(self, last_round: int | None, deadline: float) -> None:
        if last_round is None:
            return
        began = now = time.monotonic()
        hung_lately = time.time() - (seconds(self.outbox.state().get("hung_at")) or 0) < _HUNG_MEMORY
        while self._rounds_ended < last_round and not self._is_idle() and now < deadline:
            stalled = now - (began if self._locked_out else self._courier.sending_since or now)
            if self._is_known_down() or (hung_lately and stalled > _HUNG_GRACE):
                break
            time.sleep(_POLL)
            now = time.monotonic()

    def close(self) -> bool:
        """Returns whether the sink is out of its `send`."""
        self._closed = True
        sending_since = self._courier.sending_since
        if sending_since is not None and time.monotonic() - sending_since > 1:
            self.outbox.remember(hung_at=time.time())  # so that the next run does not wait too
        if sending_since is None:
            self.worker.join(0.1)
        for entry in self.outbox.entries() if self.outbox.shelf.spilled else ():
            if entry.name in self.outbox.shelf.spilled:
                self.outbox.drop(entry, "dropped events that it could neither store nor send")
        return sending_since is None

    def stats(self) -> SinkStats:
        return SinkStats(
            sent=self._courier.sent,
            folded=self._storms.folded.total,
            pending=len(self.outbox.entries()) + len(self._storms.open_tallies()),
            dropped=self.outbox.dropped.total,
        )

    def _is_idle(self) -> bool:
        sealing = self._storms.seal_at is not None and self._storms.seal_at <= time.monotonic()
        return not sealing and self.outbox.is_empty()

    def _is_known_down(self) -> bool:
        return self._outcome in (Outcome.DOWN, Outcome.REFUSED) or self._pause_left() > 0

    def _hurry(self, moment: float) -> bool:
        if self._outcome is not Outcome.REFUSED:
            self._retry_at = min(self._retry_at, moment)
        return not self._closed and self.worker.wake()

    def _pause_left(self) -> float:
        until = seconds(self.outbox.state().get("paused_until")) or 0
        # The clock may have been set back.
        return left if 0 < (left := until - time.time()) <= MAX_PAUSE else 0

    def _step(self) -> float | None:
        if self._closed or self._parked:
            return None
        with sending():
            try:
                if (self._storms.seal_at or float("inf")) <= time.monotonic():
                    self._storms.seal()
                wait = self._try_to_send()
            except BaseException as error:  # a sink's SystemExit too, which would end this thread unnoticed
                self._report("failed", error)
                self._back_off()
                wait = 0
        seal_at = self._storms.seal_at
        waits = [wait, None if seal_at is None else max(seal_at - time.monotonic(), _POLL)]
        return min((wait for wait in waits if wait is not None), default=None)

    def _try_to_send(self) -> float | None:
        """Returns how long to wait before coming back, or None if nothing is left."""
        if (backoff := self._retry_at - time.monotonic()) > 0:
            return backoff
        if self.outbox.is_empty() or not self._config.consent:
            return None
        with self.outbox.claim() as ours:
            self._locked_out = not ours
            if not ours:
                return _CLAIM_RETRY
            if pause := self._pause_left():
                return pause
            self._rounds_begun += 1
            try:
                self._learn(self._courier.deliver(lambda: not self._closed and self._config.consent))
            finally:
                self._rounds_ended = self._rounds_begun
        return 0

    def _learn(self, outcome: Outcome) -> None:
        self._outcome = outcome
        if outcome is Outcome.DONE or self._courier.made_progress:
            self._failed_rounds = 0
        if outcome is Outcome.REFUSED:
            self._retry_at = time.monotonic() + _REFUSAL_PAUSE
        elif outcome is not Outcome.DONE:
            self._back_off()
        self.outbox.note_backlog()

    def _back_off(self) -> None:
        self._failed_rounds += 1
        self._failed_at = time.monotonic()
        self._retry_at = self._failed_at + retry_delay(self._failed_rounds, max_delay=_MAX_BACKOFF)

    def _report(self, what: str, error: BaseException | None = None, *, quietly: bool = False) -> None:
        self._faults.report(f"sink '{self.name}' {what}", error, quietly=quietly)
