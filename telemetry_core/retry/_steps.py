"""One retried call as a series of steps, free of I/O, so that the sync and async drivers share it."""

import math
import os
from collections.abc import Callable, Generator
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import attrs

from .. import log
from .._capture import Safe
from ..errors import Action, Failure, FallbackTriggered, classify
from ._clock import clock
from ._decisions import MAX_NEW_TOKENS, Progress, Retry, as_selected, decide, next_target, with_tokens_in_mind
from ._notices import Heartbeat, Notice, Switched, Waiting
from ._policy import RetryPolicy
from ._tokens import NotConnected, TokenSource

HEARTBEAT = 30.0

_FETCH_POLL = 0.02

on_switch: ContextVar[Callable[[dict[str, Any]], object] | None] = ContextVar("on_switch", default=None)
"""Lets a conversation's turn hear of each move along a fallback chain, in any call that it makes.

The callable is sync. It gets `from` and `to` (the targets), `reason` (the last failure's code or action),
`attempts` (how many the old target had) and `failures` (a list of the reasons of its last ten).
"""


@attrs.frozen
class Attempt:
    """What a retried function should use this time. `number` counts from 1, over all targets."""

    number: int
    target: Any
    """The entry of the policy's `targets` to use, or None."""
    max_tokens: int | None
    """Set once the server has said that fewer must be asked for."""
    key: str
    """An idempotency key that stays the same through all attempts."""
    token: str | None = attrs.field(repr=False)


class Call(NamedTuple):
    """The driver runs the function, and answers with its result and its exception."""

    function: Callable[[], Any]
    attempt: Attempt | None = None


Step = Call | float | Notice
"""A number is a sleep."""
Outcome = tuple[Any, Exception | None]


def steps(policy: RetryPolicy, function: Callable[[], Any]) -> Generator[Step, Any, Outcome]:
    if policy.unattended is None:
        unattended = os.environ.get("TELEMETRY_UNATTENDED_RETRY") in ("1", "true")
        policy = attrs.evolve(policy, unattended=unattended)
    progress, reasons, asked = Progress(key=os.urandom(16).hex()), list[str](), [0]
    while True:
        token, error = (yield from _token(policy.tokens, asked)) if policy.tokens else (None, None)
        if error is not None:
            return _give_up(error, classify(error), progress)
        target = _plain(policy.targets[progress.target]) if policy.targets else None
        attempt = Attempt(progress.number, target, progress.max_tokens, progress.key, token)
        value, error = yield Call(function, attempt)
        if error is None:
            return value, None

        failure = with_tokens_in_mind(policy, classify(error, clock.get().now()))
        if failure.action is Action.NEW_TOKEN and policy.tokens and token is not None:
            policy.tokens.invalidate(token)
            policy.tokens.failed |= asked[0] >= MAX_NEW_TOKENS
        if isinstance(error, FallbackTriggered):
            selected, retry, reason = failure, next_target(policy, progress), "requested"
        else:
            selected, trouble = yield Call(partial(as_selected, policy, error, failure))
            if trouble is not None:
                return _give_up(_after(error, trouble), failure, progress)
            retry = decide(policy, progress, selected, clock.get().chance())
            reason = selected.known_code or selected.action.value
        if retry is None or (policy.tokens and policy.tokens.failed):
            return _give_up(error, failure, progress)
        reasons = [*reasons[-9:], reason]
        if retry.progress.target != progress.target:
            yield _switch(policy, progress, reasons, error)
            reasons = []
        else:
            yield from _wait(policy, retry, failure, error, progress.number, selected.retry_after)
        if policy.compact and retry.progress.compacted != progress.compacted:
            _, trouble = yield Call(policy.compact)
            if trouble is not None:
                return _give_up(_after(error, trouble), failure, progress)
        progress = retry.progress


def _token(tokens: TokenSource, asked: list[int]) -> Generator[Step, Any, Outcome]:
    """`asked` counts this call's requests for a replacement."""
    while tokens.token is None and not tokens.failed:
        if not tokens.fetching.acquire(blocking=False):
            yield _FETCH_POLL  # a blocking wait would stall an event loop
            continue
        try:
            if tokens.token is not None:
                break
            asked[0] += tokens.has_expired
            fetched, error = yield Call(tokens.fetch)
            if error is not None:
                return None, error
            tokens.offer(fetched)
            tokens.failed = tokens.token is None and (asked[0] >= MAX_NEW_TOKENS or not tokens.has_expired)
        finally:
            tokens.fetching.release()
    if tokens.failed:
        return None, NotConnected("new tokens were refused; call reconnect()")
    return tokens.token, None


def _wait(
    policy: RetryPolicy, retry: Retry, failure: Failure, error: Exception, attempt: int, stated: float | None
) -> Generator[Step, Any, None]:
    """`stated` is the wait that the server or the policy's `on` has asked for, if any."""
    wait, status, code = _wait_field(retry.wait, stated), _status_field(failure), Safe(failure.known_code)
    log.warning("retrying", exc=error, attempt=Safe(attempt), wait=wait, status=status, code=code)
    if retry.is_unlimited or policy.attempts == math.inf:
        upcoming, limit = retry.progress.tries, None
    else:
        upcoming, limit = retry.progress.counted, int(policy.attempts)
    yield Waiting(attempt, retry.wait, failure, error, upcoming=upcoming, limit=limit)
    left = retry.wait
    while policy.unattended and left >= HEARTBEAT:
        yield HEARTBEAT
        left -= HEARTBEAT
        log.info("still waiting to retry", wait=_wait_field(left, stated))
        yield Heartbeat(left)
    if left:
        yield left


def _switch(policy: RetryPolicy, progress: Progress, reasons: list[str], error: Exception) -> Switched:
    # A target's name may be a customer's, so it leaves only if the app has wrapped it in Safe.
    source, target = policy.targets[progress.target : progress.target + 2]
    fields = {"from": source, "to": target, "reason": Safe(reasons[-1]), "attempts": Safe(progress.tries)}
    log.warning("cost.provider.switched", exc=error, failures=Safe(", ".join(reasons)), **fields)
    if (listener := on_switch.get()) is not None:
        move = {"from": _plain(source), "to": _plain(target), "reason": reasons[-1]}
        listener({**move, "attempts": progress.tries, "failures": reasons})
    return Switched(_plain(source), _plain(target), reasons[-1], error)


def _give_up(error: Exception, failure: Failure, progress: Progress) -> Outcome:
    # An abort is no failure, and a first attempt's bug is none of the retry engine's business.
    if failure.action is not Action.ABORT and (failure.action is not Action.NONE or progress.number > 1):
        log.error(
            "giving up",
            exc=error,
            attempt=Safe(progress.number),
            wait=failure.retry_after,
            status=_status_field(failure),
            code=Safe(failure.known_code),
            action=Safe(failure.action.value),
        )
    return None, error


def _wait_field(seconds: float, stated: float | None) -> float | Safe:
    """Only our own backoff may leave. A stated wait can be any number, such as the end of a user's ban."""
    if stated is None:
        return Safe(round(seconds, 3))
    return round(seconds, 3)


def _status_field(failure: Failure) -> int | Safe | None:
    """Only an HTTP status may leave. An error can be made with any value in its place."""
    if failure.status is None or failure.status in range(100, 600):
        return Safe(failure.status)
    return failure.status


def _after(error: Exception, trouble: Exception) -> Exception:
    """When the app's predicate or compactor fails, its traceback shows the error that it was called for."""
    if trouble is not error:
        trouble.__context__ = trouble.__context__ or error
    return trouble


def _plain(target: Any) -> Any:
    return target.value if isinstance(target, Safe) else target
