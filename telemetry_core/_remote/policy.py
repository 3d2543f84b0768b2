"""The decisions of delivery: what an answer means, how long to wait, and when to give up.

Nothing here does I/O or reads a clock. `Delivery` and `Sender` pass in the time and act on the results.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from .._base.backoff import retry_delay, seconds
from .._base.http_errors import http_failure
from .outbox import Entry, Urgency
from .protocol import Rejected, RetryLater

MAX_STRIKES = 10
FAILURES_IN_AN_OUTAGE = 3
HUNG_AFTER = 1.0

_MAX_PAUSE = 86_400.0
_MAX_BACKOFF = 60.0
_PROBE_SPACING = 1.0
_REFUSAL_PAUSE = 900.0
_HUNG_MEMORY = 600.0
_HUNG_GRACE = 0.25
_TRIES_IN_THE_LEAD = 3
_QUIET_AFTER_SAYING = 3600.0


class Outcome(Enum):
    """Of offering one batch, or of a whole round."""

    DONE = auto()
    """Every event was accepted or rejected for good."""
    SOME_FAILED = auto()
    DOWN = auto()
    """The server cannot be reached, or fails on whatever it is offered."""
    REFUSED = auto()
    """The server does not accept our credentials."""
    PAUSED = auto()
    BATCH_REJECTED = auto()
    """For its size, or for one of its events. The others deserve another try, in halves."""


def meaning(error: Exception, batch_size: int) -> Outcome:
    """What it means that a sink's `send` raised `error`."""
    if isinstance(error, Rejected):
        return Outcome.BATCH_REJECTED if error.count is None and batch_size > 1 else Outcome.DONE
    if isinstance(error, RetryLater) and seconds(error.after) is not None:
        return Outcome.PAUSED
    status = (failure := http_failure(error)) and failure.status
    if isinstance(error, PermissionError) or status in (401, 403):
        return Outcome.REFUSED
    return Outcome.DOWN if isinstance(error, OSError | RetryLater) and not status else Outcome.SOME_FAILED


def batches(
    entries: list[Entry], max_batch: int, backlog_before_ns: int = 0, server_works: bool = False
) -> Iterator[list[Entry]]:
    """Urgent events lead: the latest run's, then the backlog's. One that the server failed on goes alone.

    Among the rest, those that have failed go last, so that none blocks the others. For the same reason, an
    urgent event that keeps failing gives up the lead until the server is seen to work.
    """

    def place(entry: Entry) -> tuple[int, ...]:
        if entry.urgency is Urgency.REPEAT or (entry.tries >= _TRIES_IN_THE_LEAD and not server_works):
            return 2, _is_suspect(entry), entry.tries, entry.queued_ns
        if entry.queued_ns < backlog_before_ns:
            return 1, -entry.urgency, -entry.queued_ns
        return 0, -entry.urgency, entry.tries, entry.queued_ns

    for are_suspect, group in groupby(sorted(entries, key=place), _is_suspect):
        row, size = list(group), 1 if are_suspect else max_batch
        for start in range(0, len(row), size):
            yield row[start : start + size]


def _is_suspect(entry: Entry) -> bool:
    return bool(entry.blamed or entry.strikes)


def pause_end(request: RetryLater, wall_time: float) -> float:
    return wall_time + min(seconds(request.after) or 0, _MAX_PAUSE)


def pause_left(state: Mapping[str, object], wall_time: float) -> float:
    left = (seconds(state.get("paused_until")) or 0) - wall_time
    return left if 0 < left <= _MAX_PAUSE else 0  # the clock may have been set back


def exit_patience(state: Mapping[str, object], wall_time: float) -> float:
    """How long exit waits for one answer, within its own limit: barely, if the server hung lately."""
    hung_lately = wall_time - (seconds(state.get("hung_at")) or 0) < _HUNG_MEMORY
    return _HUNG_GRACE if hung_lately else float("inf")


def said_lately(state: Mapping[str, object], wall_time: float) -> bool:
    """Whether an exit has just said that events wait. A program that is run often must not nag."""
    return abs(wall_time - (seconds(state.get("said_at")) or 0)) < _QUIET_AFTER_SAYING


class Schedule(NamedTuple):
    """When the next round may begin, on the monotonic clock."""

    outcome: Outcome = Outcome.DONE
    failed_rounds: int = 0
    failed_at: float = 0.0
    retry_at: float = 0.0

    def after_round(self, outcome: Outcome, made_progress: bool, now: float) -> Schedule:
        if outcome is Outcome.DONE:
            return Schedule()
        failed = 0 if made_progress else self.failed_rounds
        if outcome is Outcome.REFUSED:
            return Schedule(outcome, failed, now, now + _REFUSAL_PAUSE)
        return Schedule(outcome, failed + 1, now, now + retry_delay(failed + 1, max_delay=_MAX_BACKOFF))

    def hurried(self, *, at_once: bool = False) -> Schedule:
        """A new event or a waiting flush() cuts a backoff short. The pause after a refusal stands."""
        if self.outcome is Outcome.REFUSED or not self.retry_at:
            return self
        return self._replace(retry_at=0 if at_once else min(self.retry_at, self.failed_at + _PROBE_SPACING))
