"""One round of delivery: offer what waits to the sink, and act on each answer."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable

from .._local.reports import describe
from . import policy
from .outbox import Entry, Outbox
from .policy import MAX_STRIKES, Outcome
from .protocol import Rejected, RemoteSink, RetryLater


class Delivery:
    def __init__(self, sink: RemoteSink, outbox: Outbox, report: Callable[..., None]) -> None:
        self.sent = 0
        self.sending_since: float | None = None
        self._sink = sink
        self._max_batch = max(int(getattr(sink, "max_batch", 1)), 1)
        self._outbox = outbox
        self._report = report
        self.made_progress = False
        """Whether the server accepted anything in the latest round."""
        self._broke_off = False
        """Whether a round with a success ended on an event that had failed before. It must not lead again."""

    def deliver(self, go_on: Callable[[], bool]) -> Outcome:
        result, failures, self.made_progress = Outcome.DONE, 0, False
        batches: deque[list[Entry]] = deque()
        offered: set[str] = set()
        planned_for, failed_again = None, False
        while go_on():
            # Plan again when any process has queued something urgent, and when the server turns out to work.
            urgent, server_works = self._outbox.latest_urgent(), self.made_progress and not self._broke_off
            if (urgent, server_works) != planned_for:
                planned_for = urgent, server_works
                entries = [entry for entry in self._outbox.trim() if entry.id not in offered]
                batches = deque(policy.batches(entries, self._max_batch, urgent[0], server_works))
            if not batches:
                break
            batch = batches.popleft()
            if (outcome := self._offer(batch)) is Outcome.BATCH_REJECTED:
                batches.extendleft((batch[len(batch) // 2 :], batch[: len(batch) // 2]))
                continue
            offered.update(entry.id for entry in batch)
            failures = failures + 1 if outcome is Outcome.SOME_FAILED else 0
            if outcome is not Outcome.DONE:
                result = Outcome.DOWN if policy.is_outage(failures) else outcome
                if result is not Outcome.SOME_FAILED:
                    failed_again = result is Outcome.DOWN and batch[0].tries > 0
                    break
        if self.made_progress:
            self._broke_off = failed_again
            self._outbox.remember(hung_at=None)
            self._judge_the_blamed()
        return result

    def _offer(self, batch: list[Entry]) -> Outcome:
        loaded = {entry: event for entry in batch if (event := self._outbox.load(entry))}
        if not loaded:  # gone, damaged or still being written
            return Outcome.SOME_FAILED if self._outbox.is_stuck(batch[0]) else Outcome.DONE
        self.sending_since = time.monotonic()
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
        self._outbox.remember(last_error=describe(error), last_error_at=int(time.time()))
        outcome = policy.meaning(error, len(batch))
        if outcome is Outcome.DONE and isinstance(error, Rejected):
            return self._rejected(batch, error)
        if outcome is Outcome.PAUSED and isinstance(error, RetryLater):
            self._pause(error)
        elif outcome is Outcome.REFUSED:
            self._report("was refused by the server, and keeps its events. Check its credentials", error)
        elif outcome is not Outcome.BATCH_REJECTED:
            # Being offline is nobody's fault, and nothing to print. A sink's own bug is.
            self._report("could not deliver, and will try again", error, quietly=not isinstance(error, _BUGS))
            for entry in batch:
                blamed = entry.blamed or outcome is Outcome.SOME_FAILED
                self._outbox.update(entry, tries=entry.tries + 1, blamed=int(blamed))
        return outcome

    def _rejected(self, batch: list[Entry], error: Rejected) -> Outcome:
        # A server that rejects part of a batch does not say which part.
        rejected = len(batch) if error.count is None else error.count
        for entry in batch[:rejected]:
            self._outbox.drop(entry, "dropped events that the server rejected", error)
        if self._outbox.is_stuck(batch[0]):
            return Outcome.SOME_FAILED
        if batch[rejected:]:
            self._delivered(batch[rejected:])
        return Outcome.DONE

    def _pause(self, request: RetryLater) -> Outcome:
        self._outbox.remember(paused_until=policy.pause_end(request, time.time()))
        return Outcome.PAUSED

    def _judge_the_blamed(self) -> None:
        """The server works, so what it failed on is at fault."""
        for entry in self._outbox.entries():
            if entry.blamed and policy.is_last_strike(entry):
                self._outbox.drop(entry, f"dropped an event that the server failed on {MAX_STRIKES} times")
            elif entry.blamed:
                self._outbox.update(entry, strikes=entry.strikes + 1, blamed=0)


_BUGS = (TypeError, AttributeError, NameError, LookupError, ImportError, AssertionError)
