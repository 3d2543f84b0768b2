"""One retried call as a series of steps: calls, sleeps, and notices for a user interface.

The steps do no I/O themselves, so the sync and the async driver in `_drivers.py` share them.
"""

import math
import os
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeVar
from weakref import WeakMethod

import attrs

from .. import log
from .._base.backoff import fraction
from .._capture import Safe
from .._system.notices import notice
from ..errors import Action, Failure, FallbackTriggered, PlatformRequestFailed, classify, messages
from ..errors._formatting import message_for
from ..errors._requests import retrying_client
from ..errors.messages import Wording
from ._policy import (
    MAX_NEW_TOKENS,
    NotConnected,
    Progress,
    RetryPolicy,
    TokenSource,
    as_selected,
    decide,
    next_target,
    with_token_renewal,
)

T = TypeVar("T")
HEARTBEAT = 30.0
_FETCH_POLL = 0.02
_SWITCH_OFF = {
    "LLM SDK": "max_retries=0",
    "botocore": 'Config(retries={"total_max_attempts": 1})',
    "google-genai": 'retry_options={"attempts": 1}',
    "requests": "an adapter without max_retries",
}


class Clock:
    """Time, sleep and chance, in one place that tests can replace."""

    def now(self) -> float:
        return time.time()

    def chance(self) -> float:
        return fraction()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def sleep_async(self, seconds: float) -> None:
        import asyncio  # already loaded, since it is running this

        await asyncio.sleep(seconds)


clock = ContextVar("telemetry_clock", default=Clock())  # noqa: B039  (it has no state)


@attrs.frozen
class Waiting:
    """Attempt number `attempt` has failed, and the next one follows in `seconds`.

    `str(notice)` is for an end user: "The service is overloaded. Trying again in 1.2 s (attempt 3 of 5)."
    """

    attempt: int
    seconds: float
    failure: Failure
    error: Exception
    upcoming: int
    """Which of the target's attempts comes next. A new token or a compaction does not advance it."""
    limit: int | None
    """How many attempts the target gets, or None if only time limits them."""

    def text(self, wording: Wording | None = None) -> str:
        """Like `str(notice)`, with texts of `errors.messages` replaced by name."""
        message = messages.RETRYING_WITHOUT_LIMIT if self.limit is None else messages.RETRYING
        seconds = _rounded(self.seconds)
        plan = message.filled(wording, seconds=seconds, attempt=self.upcoming, limit=self.limit)
        return f"{message_for(self.failure).filled(wording)} {plan}"

    __str__ = text


@attrs.frozen
class Heartbeat:
    """An unattended call is still waiting. One comes every 30 seconds. `str(notice)` is for an end user."""

    seconds_left: float

    def text(self, wording: Wording | None = None) -> str:
        """Like `str(notice)`, with texts of `errors.messages` replaced by name."""
        return messages.STILL_WAITING.filled(wording, seconds=_rounded(self.seconds_left))

    __str__ = text


@attrs.frozen
class Switched:
    """The call has given up on `source`, and goes on with `target`.

    `str(notice)` is for an end user. It names neither, since a target may hold a key.
    """

    source: Any
    target: Any
    reason: str
    error: Exception = attrs.field(eq=False)

    def text(self, wording: Wording | None = None) -> str:
        """Like `str(notice)`, with texts of `errors.messages` replaced by name."""
        return f"{message_for(classify(self.error)).filled(wording)} {messages.SWITCHING.filled(wording)}"

    __str__ = text


@attrs.frozen
class Done(Generic[T]):
    """The last item of `with_retry`, with what the operation returned."""

    value: T


def _rounded(seconds: float) -> str:
    return f"{round(seconds, 1):g}" if seconds < 10 else str(math.ceil(seconds))


SwitchListener = WeakMethod[Callable[[Switched, int, list[str]], None]]
on_switch: ContextVar[tuple[SwitchListener, ...]] = ContextVar("on_switch", default=())
"""A listener for each enclosing turn. The innermost gets the notice, the attempts made and why they failed.

A context outlives its turn, as in a pooled connection, and must not keep a dropped conversation's lock.
"""

on_failure: ContextVar[WeakMethod[Callable[[Exception, int | None], None]] | None] = ContextVar(
    "on_failure", default=None
)
"""Tells the conversation that last built a request of each failure, and of the next attempt's number."""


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


running_attempt: ContextVar[Attempt | None] = ContextVar("telemetry_attempt", default=None)


@attrs.define
class Call:
    """A function for the driver to run inside `answering()`. The driver sets `value`."""

    function: Callable[[], Any]
    attempt: Attempt | None = None
    value: Any = None
    error: Exception | None = None

    @contextmanager
    def answering(self) -> Iterator[None]:
        """Cancellation and KeyboardInterrupt are not caught, and so end the call."""
        token = running_attempt.set(self.attempt)
        try:
            yield
        except Exception as error:
            self.value, self.error = None, error
        finally:
            running_attempt.reset(token)


Step = Call | float | Waiting | Heartbeat | Switched | Done[Any] | Exception
"""A number is a sleep. The last step is `Done`, or the error to raise."""
Steps = Generator[Step, None, T]


def steps(policy: RetryPolicy, function: Callable[[], Any]) -> Steps[None]:
    if policy.unattended is None:
        unattended = os.environ.get("TELEMETRY_UNATTENDED_RETRY") in ("1", "true")
        policy = attrs.evolve(policy, unattended=unattended)
    ending = yield from _attempts(policy, function)
    yield ending


def _attempts(policy: RetryPolicy, function: Callable[[], Any]) -> Steps[Done[Any] | Exception]:
    progress = Progress(key=os.urandom(16).hex())
    reasons: list[str] = []
    token, renewals = None, 0
    while True:
        if policy.tokens:
            token, renewals = yield from _token(policy.tokens, renewals)
        if isinstance(token, Exception):
            return _give_up(token, classify(token), progress)
        target = _plain(policy.targets[progress.target]) if policy.targets else None
        call = Call(function, Attempt(progress.number, target, progress.max_tokens, progress.key, token))
        yield call
        error = call.error
        if error is None:
            return Done(call.value)

        _warn_of_client_retries(error)
        failure = with_token_renewal(policy, classify(error, clock.get().now()))
        if failure.action is Action.NEW_TOKEN and policy.tokens and token is not None:
            policy.tokens.invalidate(token)
            policy.tokens.failed |= renewals >= MAX_NEW_TOKENS
        if isinstance(error, FallbackTriggered):
            selected, retry, reason = failure, next_target(policy, progress), "requested"
        else:
            try:
                selected = as_selected(policy, error, failure)
            except Exception as trouble:
                return _give_up(_with_context(error, trouble), failure, progress)
            retry = decide(policy, progress, selected, clock.get().chance())
            reason = selected.known_code or selected.action.value
        if policy.tokens and policy.tokens.failed:
            retry = None
        _tell_the_conversation(error, retry)
        if retry is None:
            return _give_up(error, failure, progress)
        reasons = [*reasons[-9:], reason]
        if retry.target != progress.target:
            yield _switch(policy, progress, reasons, error)
            reasons = []
        else:
            yield from _wait(policy, retry, failure, error, selected.retry_after)
        if policy.compact and retry.compacted != progress.compacted:
            call = Call(policy.compact)
            yield call
            if call.error is not None:
                return _give_up(_with_context(error, call.error), failure, progress)
        progress = retry


def _tell_the_conversation(error: Exception, retry: Progress | None) -> None:
    reference = on_failure.get()
    listener = reference() if reference else None
    if listener is not None:
        listener(error, retry.number if retry else None)


def _warn_of_client_retries(error: BaseException) -> None:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            _warn_of_client_retries(member)
    elif isinstance(error, PlatformRequestFailed) and error.__cause__:
        _warn_of_client_retries(error.__cause__)
    elif client := retrying_client(error):
        notice(
            ("client retries", client),
            f"the {client} client retries by itself inside @retrying(), which multiplies the attempts and "
            f"can repeat a side effect. Give it {_SWITCH_OFF[client]}.",
        )


def _token(tokens: TokenSource, renewals: int) -> Steps[tuple[Any, int]]:
    """Returns a token, or the error in its place, and how often this call has now asked for a replacement."""
    while tokens.token is None and not tokens.failed:
        if not tokens.fetching.acquire(blocking=False):
            yield _FETCH_POLL  # a blocking wait would stall an event loop
            continue
        try:
            if tokens.token is not None:
                break
            renewals += tokens.has_expired
            fetch = Call(tokens.fetch)
            yield fetch
            if fetch.error is not None:
                return fetch.error, renewals
            tokens.offer(fetch.value)
            tokens.failed = tokens.token is None and (renewals >= MAX_NEW_TOKENS or not tokens.has_expired)
        finally:
            tokens.fetching.release()
    if tokens.failed:
        return NotConnected("new tokens were refused; call reconnect()"), renewals
    return tokens.token, renewals


def _wait(
    policy: RetryPolicy, retry: Progress, failure: Failure, error: Exception, stated: float | None
) -> Steps[None]:
    """`stated` is the wait that the server or the policy's `on` has asked for, if any."""
    attempt = retry.number - 1
    wait, status, code = _wait_field(retry.wait, stated), _status_field(failure), Safe(failure.known_code)
    log.warning("retrying", exc=error, attempt=Safe(attempt), wait=wait, status=status, code=code)
    if retry.is_unlimited or policy.attempts == math.inf:
        upcoming, limit = retry.tries, None
    else:
        upcoming, limit = retry.counted, int(policy.attempts)
    yield Waiting(attempt, retry.wait, failure, error, upcoming, limit)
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
    switched = Switched(_plain(source), _plain(target), reasons[-1], error)
    turns = on_switch.get()
    listener = turns[-1]() if turns else None
    if listener is not None:
        listener(switched, progress.tries, reasons)
    return switched


def _give_up(error: Exception, failure: Failure, progress: Progress) -> Exception:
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
    return error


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


def _with_context(error: Exception, trouble: Exception) -> Exception:
    """When the app's predicate or compactor fails, its traceback shows the error that it was called for."""
    if trouble is not error:
        trouble.__context__ = trouble.__context__ or error
    return trouble


def _plain(target: Any) -> Any:
    return target.value if isinstance(target, Safe) else target
