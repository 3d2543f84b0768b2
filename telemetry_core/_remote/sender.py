"""One remote sink's outbox, and the thread that empties it when `policy` says so."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from .._config.schema import Config
from .._local.reports import Faults, SinkStats, describe
from .._privacy.safe_event import SafeEvent
from .._system.notices import say
from .._system.preparation import Preparation
from .._system.process import has_children, has_ended, in_worker, may_patch_later
from .._system.worker import Worker
from . import policy
from .directories import outbox_directory
from .folding import Storms
from .outbox import Entry, Outbox, Urgency
from .policy import FAILURES_IN_AN_OUTAGE, HUNG_AFTER, MAX_STRIKES, Outcome, Schedule
from .protocol import Rejected, RemoteSink, RetryLater, is_inside_sending, lasting_setting, sending

_CLAIM_RETRY = 0.1
_POLL = 0.002
_WATCH_INTERVAL = 1.0
_FORK_PATIENCE = 0.25
"""A fork waits for a request that is under way, until the request is this old."""
_IMPORT_PATIENCE = 2.0
_CHILD_DELAY = 0.5
"""A forked child leaves its first event this long, because a job that ends mid-request has it sent twice."""


class Sender:
    """Queues events on the host's threads, and delivers them in rounds on a thread of its own."""

    def __init__(self, name: str, sink: RemoteSink, config: Config, faults: Faults) -> None:
        self.name = name
        self.sink = sink
        self.directory = outbox_directory(config, sink.destination)
        self._config = config
        self._faults = faults
        self._closed = False
        self._configured_in = os.getpid()
        self.preparation = Preparation(
            getattr(sink, "prepare", None), partial(self._report, "could not get ready to send")
        )
        self._start_afresh(first_delay=0)

    def _start_afresh(self, first_delay: float) -> None:
        self.outbox = Outbox(self._config, self.directory, self._report)
        self._storms = Storms(self.outbox, self._config.max_repeats_per_minute)
        self._delivery = Delivery(self.sink, self.outbox, self._report)
        self.worker = Worker(self._step)
        self._schedule = Schedule()
        self._locked_out = self._parked = False
        self._rounds_begun = self._rounds_ended = self._thread_id = 0
        self._first_delay, self._not_before = first_delay, 0.0
        self._child_started_at: float | None = None

    def before_fork(self) -> None:
        """End our thread, since Python 3.12+ warns when a process with threads forks."""
        self._parked = True
        self.preparation.wait(_IMPORT_PATIENCE)
        self._open_ledger()
        deadline = (self._delivery.sending_since or time.monotonic()) + _FORK_PATIENCE
        self.worker.join(deadline - time.monotonic())
        # Python asks the system, which still counts a thread for a moment after it has been joined.
        while os.path.exists(f"/proc/self/task/{self._thread_id}") and time.monotonic() < deadline:
            time.sleep(_POLL / 10)

    def after_fork_in_parent(self) -> None:
        self._parked = False
        self._watch()

    def after_fork_in_child(self) -> None:
        self._start_afresh(_CHILD_DELAY)

    def before_spawn(self) -> None:
        self._open_ledger()
        self._watch()

    def put(self, event: SafeEvent, *, is_crash: bool = False) -> None:
        if self._first_delay:
            self._first_delay, self._not_before = 0, time.monotonic() + self._first_delay
        urgency = Urgency.CRASH if is_crash else self._storms.urgency(event)
        if urgency is not None:
            self.outbox.put(event, urgency=urgency)
            self._hurry()
        elif self._storms.fold(event) or not self.preparation.is_done:
            self._wake()

    def resume(self) -> bool:
        """Start on whatever waits, whoever left it. False if there is nothing, or no thread to send it."""
        self._not_before = 0
        self._storms.seal()
        return not self._is_idle() and self._hurry(at_once=True)

    def waiting(self) -> list[SafeEvent]:
        self._storms.seal()
        return list(filter(None, map(self.outbox.load, self.outbox.entries())))

    def discard(self) -> None:
        """Delete what waits. The user has asked for that, so it is no loss."""
        self._storms.seal()
        self.outbox.discard()

    def wait_until_sent(self, deadline: float) -> bool:
        while not self._is_idle():
            if time.monotonic() + self._pause_left() >= deadline or self._schedule.outcome is Outcome.REFUSED:
                return False
            if not self._hurry(patience=deadline - time.monotonic()) or is_inside_sending():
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
        patience = policy.exit_patience(self.outbox.state(), time.time())
        while self._rounds_ended < last_round and not self._is_idle() and now < deadline:
            stalled = now - (began if self._locked_out else self._delivery.sending_since or now)
            if self._is_known_down() or stalled > patience:
                break
            time.sleep(_POLL)
            now = time.monotonic()

    def close(self) -> bool:
        """Returns whether the sink is out of its `send`."""
        self._closed = True
        sending_since = self._delivery.sending_since
        if sending_since is None:
            self.worker.join(0.1)
        elif time.monotonic() - sending_since > HUNG_AFTER:
            self.outbox.remember(hung_at=time.time())  # so that the next run does not wait too
        for entry in self.outbox.entries() if self.outbox.files.spilled else ():
            if entry.name in self.outbox.files.spilled:
                self.outbox.drop(entry, "dropped events that it could neither store nor send")
        self.outbox.count_deleted(closing=True)
        return sending_since is None

    def say_what_waits(self) -> None:
        """For exit. This may be a container, whose outbox no later run will see."""
        if not self._config.consent or self._has_a_parent_that_sends():
            return
        waiting = len(self.outbox.entries())
        if waiting and not policy.said_lately(self.outbox.state(), time.time()):
            self.outbox.remember(said_at=int(time.time()))
            events = "1 event waits" if waiting == 1 else f"{waiting} events wait"
            say(f"{events} for sink '{self.name}', to be sent by the next run or by `telemetry flush`")

    def stats(self) -> SinkStats:
        self.outbox.count_deleted()
        return SinkStats(
            sent=self._delivery.sent,
            folded=self._storms.folded.total,
            pending=len(self.outbox.entries()) + len(self.outbox.tallies()),
            dropped=self.outbox.dropped.total,
        )

    def _open_ledger(self) -> None:
        """Before a child starts, so that what it leaves can be counted if the directory is deleted."""
        if self._config.consent and not self._closed:
            self.outbox.ledger.open()

    def _watch(self) -> None:
        """Prepares the sink now, because no thread of the host's may come by when a child leaves events.

        Before the fork would be too early: an import may register fork hooks, of which only half would run.
        """
        self._child_started_at = time.monotonic()
        if self._config.consent and (self.preparation.is_done or not may_patch_later()):
            self._wake()

    def _has_a_parent_that_sends(self) -> bool:
        is_forked = self._configured_in != os.getpid()
        return in_worker() or (is_forked and not has_ended(self._configured_in))

    def _is_idle(self) -> bool:
        sealing = self._storms.seal_at is not None and self._storms.seal_at <= time.monotonic()
        empty = not self.outbox.has_sendable()
        self.outbox.count_deleted()
        return empty and not sealing and self.outbox.ledger.is_settled()

    def _is_known_down(self) -> bool:
        return self._schedule.outcome in (Outcome.DOWN, Outcome.REFUSED) or self._pause_left() > 0

    def _pause_left(self) -> float:
        return policy.pause_left(self.outbox.state(), time.time())

    def _hurry(self, *, at_once: bool = False, patience: float = 0) -> bool:
        schedule = self._schedule
        # The thread may have made a newer schedule meanwhile, which must not be overwritten.
        if (hurried := schedule.hurried(at_once=at_once)) != schedule and self._schedule is schedule:
            self._schedule = hurried
        return self._wake(patience)

    def _wake(self, patience: float = 0) -> bool:
        """`patience` is how long to wait for another thread that is preparing the sink."""
        if self._closed or not self.outbox.has_consent():
            return False
        if not self.preparation.ensure(min(max(patience, 0), _IMPORT_PATIENCE)):
            return False
        return self.worker.wake()

    def _step(self) -> float | None:
        """Returns how long to wait before coming back, or None if nothing is left."""
        self._thread_id = threading.get_native_id()
        waits = []
        if not (self._closed or self._parked):
            with sending():
                try:
                    waits = [self._look_after_children(), self._seal_when_due(), self._try_to_send()]
                except BaseException as error:  # a sink's SystemExit too, which would end this thread
                    self._report("failed", error)
                    self._schedule = self._schedule.after_round(Outcome.SOME_FAILED, False, time.monotonic())
                    waits = [self._schedule.retry_at - time.monotonic()]
        return min((max(wait, 0) for wait in waits if wait is not None), default=None)

    def _look_after_children(self) -> float | None:
        if self._child_started_at is None or not self._config.consent:
            return None
        # Asked first, so that the last look comes after the last child's end.
        watching = has_children() or time.monotonic() < self._child_started_at + _WATCH_INTERVAL
        self._storms.seal_abandoned()
        return _WATCH_INTERVAL if watching else None

    def _seal_when_due(self) -> float | None:
        if (self._storms.seal_at or float("inf")) <= time.monotonic():
            self._storms.seal()
        seal_at = self._storms.seal_at
        return None if seal_at is None else max(seal_at - time.monotonic(), _POLL)

    def _try_to_send(self) -> float | None:
        self.outbox.ledger.open(create=False)
        if (wait := max(self._schedule.retry_at, self._not_before) - time.monotonic()) > 0:
            return wait
        self.outbox.count_deleted()
        if not self.outbox.has_sendable():
            return None
        with self.outbox.claim() as ours:
            self._locked_out = not ours
            if not ours:
                return _CLAIM_RETRY
            if pause := self._pause_left():
                return pause
            self._rounds_begun += 1
            try:
                outcome = self._delivery.deliver(self._may_go_on)
                progress = self._delivery.made_progress
                self._schedule = self._schedule.after_round(outcome, progress, time.monotonic())
            finally:
                self._rounds_ended = self._rounds_begun
        return 0

    def _may_go_on(self) -> bool:
        # A round that a fork interrupts still sends something, or a busy parent would never send.
        interrupted = self._parked and self._delivery.made_progress
        return not (self._closed or interrupted) and self.outbox.has_consent()

    def _report(self, what: str, error: BaseException | None = None, *, quietly: bool = False) -> None:
        self._faults.report(f"sink '{self.name}' {what}", error, quietly=quietly)


class Delivery:
    """Runs a round of delivery: offers what waits to the sink, and acts on each answer."""

    def __init__(self, sink: RemoteSink, outbox: Outbox, report: Callable[..., None]) -> None:
        self.sent = 0
        self.sending_since: float | None = None
        self._sink = sink
        self._max_batch = max(int(getattr(sink, "max_batch", 1)), 1)
        self._setting = str(getattr(sink, "setting", "the sink's own options"))
        self._outbox = outbox
        self._report = report
        self.made_progress = False
        """Whether the server accepted anything in the latest round."""
        self._broke_off = False
        """Whether a round with a success ended on an event that had failed before. It must not lead again."""
        self._to_check: str | None = None
        """The setting to check, if the latest request met a fault that will not pass by itself."""

    def deliver(self, go_on: Callable[[], bool]) -> Outcome:
        result, failures, self.made_progress = Outcome.DONE, 0, False
        batches: deque[list[Entry]] = deque()
        offered: set[str] = set()
        planned_for, failed_again = None, False
        while go_on():
            # Plan again when any process has queued something urgent, and when the server turns out to work.
            first_urgent_ns, last_urgent_ns = self._outbox.latest_urgent()
            server_works = self.made_progress and not self._broke_off
            if (first_urgent_ns, last_urgent_ns, server_works) != planned_for:
                planned_for = first_urgent_ns, last_urgent_ns, server_works
                entries = [entry for entry in self._outbox.trim() if entry.id not in offered]
                entries = self._outbox.sendable(entries)
                batches = deque(policy.batches(entries, self._max_batch, first_urgent_ns, server_works))
            if not batches:
                break
            batch = batches.popleft()
            if (outcome := self._offer(batch)) is Outcome.BATCH_REJECTED:
                batches.extendleft((batch[len(batch) // 2 :], batch[: len(batch) // 2]))
                continue
            offered.update(entry.id for entry in batch)
            failures = failures + 1 if outcome is Outcome.SOME_FAILED else 0
            if outcome is not Outcome.DONE:
                result = Outcome.DOWN if failures >= FAILURES_IN_AN_OUTAGE else outcome
                if result is not Outcome.SOME_FAILED:
                    failed_again = result is Outcome.DOWN and batch[0].tries > 0
                    break
        if self.made_progress:
            self._broke_off = failed_again
            self._outbox.remember(hung_at=None, check=self._to_check)
            self._count_strikes()
        return result

    def _offer(self, batch: list[Entry]) -> Outcome:
        loaded = {entry: event for entry in batch if (event := self._outbox.load(entry))}
        if not loaded:  # gone, damaged or still being written
            return Outcome.SOME_FAILED if self._outbox.is_stuck(batch[0]) else Outcome.DONE
        self.sending_since, self._to_check = time.monotonic(), None
        try:
            answer = self._sink.send(list(loaded.values()))
        except Exception as error:
            return self._failed(list(loaded), error)
        finally:
            self.sending_since = None
        self._delivered(list(loaded))
        return self._pause(answer) if isinstance(answer, RetryLater) else Outcome.DONE

    def _delivered(self, batch: list[Entry]) -> None:
        self.made_progress = True
        for entry in batch:
            self.sent += not entry.folded
            self._outbox.remove(entry)

    def _failed(self, batch: list[Entry], error: Exception) -> Outcome:
        outcome = policy.meaning(error, len(batch))
        setting = lasting_setting(error)
        if setting is not None or outcome is Outcome.REFUSED:
            self._to_check = setting or self._setting
        now = int(time.time())
        self._outbox.remember(last_error=describe(error), last_error_at=now, check=self._to_check)
        if outcome is Outcome.DONE and isinstance(error, Rejected):
            return self._rejected(batch, error)
        if outcome is Outcome.PAUSED and isinstance(error, RetryLater):
            self._pause(error)
        elif outcome is Outcome.REFUSED:
            advice = f"Check its credentials ({self._to_check})"
            self._report(f"was refused by the server, and keeps its events. {advice}", error)
        elif outcome is not Outcome.BATCH_REJECTED:
            if self._to_check:
                self._report(f"cannot deliver, and keeps its events. Check {self._to_check}", error)
            else:  # Being offline is nobody's fault, and nothing to print. A sink's own bug is.
                is_a_bug = isinstance(error, _BUGS)
                self._report("could not deliver, and will try again", error, quietly=not is_a_bug)
            for entry in batch:
                blamed = entry.blamed or outcome is Outcome.SOME_FAILED
                self._outbox.update(entry, tries=entry.tries + 1, blamed=int(blamed))
        return outcome

    def _rejected(self, batch: list[Entry], error: Rejected) -> Outcome:
        # A server that rejects part of a batch does not say which part.
        rejected = len(batch) if error.count is None else error.count
        why = "dropped events that the server rejected"
        if self._to_check:
            why += f". Check {self._to_check}"
        for entry in batch[:rejected]:
            self._outbox.drop(entry, why, error)
        if self._outbox.is_stuck(batch[0]):
            return Outcome.SOME_FAILED
        if batch[rejected:]:
            self._delivered(batch[rejected:])
        return Outcome.DONE

    def _pause(self, request: RetryLater) -> Outcome:
        self._outbox.remember(paused_until=policy.pause_end(request, time.time()))
        return Outcome.PAUSED

    def _count_strikes(self) -> None:
        """Give a strike to each event that the server failed on, now that the server is seen to work."""
        for entry in self._outbox.entries():
            if entry.blamed and entry.strikes + 1 >= MAX_STRIKES:
                self._outbox.drop(entry, f"dropped an event that the server failed on {MAX_STRIKES} times")
            elif entry.blamed:
                self._outbox.update(entry, strikes=entry.strikes + 1, blamed=0)


_BUGS = (TypeError, AttributeError, NameError, LookupError, ImportError, AssertionError)
