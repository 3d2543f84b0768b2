"""What follows a failed attempt. Nothing here waits, logs or keeps state."""

from datetime import timedelta
from typing import NamedTuple

from .._base.backoff import retry_delay, seconds
from ..errors import Action, Failure
from ._policy import RetryPolicy

MAX_NEW_TOKENS = 2
OVERLOADS_BEFORE_FALLBACK = 3
TOKEN_MARGIN = 1_000

_CHAIN_MAX_DELAY = 30.0
_UNATTENDED_MAX_DELAY = 300.0
_UNATTENDED_DEADLINE = 6 * 3600.0
_TARGETS_OWN = (Action.QUOTA, Action.TOP_UP, Action.ENABLE)
"""Failures that last for one target, but that another may not have."""
_NO_PLAIN_RETRY = (
    Action.ABORT, Action.COMPACT, Action.DEVELOPER, Action.FEWER_TOKENS, Action.NEW_TOKEN, Action.PLAN_LIMIT,
    Action.QUOTA, Action.TOP_UP,
)  # fmt: skip
"""The same request would be refused again, so not even `on` has it repeated."""


class Progress(NamedTuple):
    """How a call has fared so far."""

    key: str = ""
    number: int = 1
    """Of the attempt that is being made, over all targets."""
    target: int = 0
    tries: int = 1
    """On this target."""
    counted: int = 1
    """Those of the tries that count against `attempts`."""
    overloads: int = 0
    waited: float = 0.0
    outlasted: float = 0.0
    """Further seconds of waiting, in unattended mode."""
    expired_tokens: int = 0
    compacted: bool = False
    max_tokens: int | None = None


class Retry(NamedTuple):
    progress: Progress
    wait: float = 0.0
    is_unlimited: bool = False
    """Unattended mode has lifted the limit on attempts."""


def with_tokens_in_mind(policy: RetryPolicy, failure: Failure) -> Failure:
    """Given a token source, any 401 calls for a new token, unless it comes with a ban on trying again."""
    is_refused = failure.status == 401 or failure.action is Action.LOG_IN
    is_banned = failure.action in (Action.ABORT, Action.CHECK_OUTCOME, Action.DEVELOPER, Action.PLAN_LIMIT)
    return (
        failure._replace(action=Action.NEW_TOKEN)
        if policy.tokens and is_refused and not is_banned
        else failure
    )


def as_selected(policy: RetryPolicy, error: Exception, failure: Failure) -> Failure:
    """The failure as `policy.on` would have it: transient if that selects the error, and otherwise not."""
    is_outcome_unknown = failure.action is Action.CHECK_OUTCOME
    if (
        policy.on is None
        or failure.action in _NO_PLAIN_RETRY
        or (is_outcome_unknown and not failure.may_repeat)
    ):
        return failure
    answer = isinstance(error, policy.on) if isinstance(policy.on, type | tuple) else policy.on(error)
    if isinstance(answer, timedelta):
        answer = answer.total_seconds()
    if isinstance(answer, float):
        stated = [wait for wait in (seconds(answer), failure.retry_after) if wait is not None]
        failure = failure._replace(retry_after=max(stated, default=None))  # never before the server allows
    elif not answer:
        return failure._replace(action=Action.FIX) if failure.is_transient or is_outcome_unknown else failure
    return failure if failure.is_transient else failure._replace(action=Action.BACK_OFF)


def decide(policy: RetryPolicy, so_far: Progress, failure: Failure, chance: float) -> Retry | None:
    """What follows a failed attempt. None is to give up. `chance` lies between 0 and 1."""
    if failure.key not in (None, so_far.key) and not policy.idempotent:
        return None  # the call makes its own keys, and might make a new one
    if failure.action is Action.CHECK_OUTCOME and failure.may_repeat and policy.idempotent:
        failure = failure._replace(action=Action.BACK_OFF)
    action = failure.action
    if action is Action.OVERLOADED and policy.background:
        return None
    following = so_far._replace(
        number=so_far.number + 1,
        tries=so_far.tries + 1,
        counted=so_far.counted + 1,
        overloads=so_far.overloads + 1 if action is Action.OVERLOADED else 0,
    )
    if failure.is_transient:
        if following.overloads >= OVERLOADS_BEFORE_FALLBACK and (switch := next_target(policy, so_far)):
            return switch
        return _after_a_wait(policy, following, failure, chance) or next_target(policy, so_far)
    if action in _TARGETS_OWN:
        return next_target(policy, so_far)
    return _after_a_repair(policy, following, failure)


def next_target(policy: RetryPolicy, so_far: Progress) -> Retry | None:
    if _is_last_target(policy, so_far):
        return None
    fresh = Progress(so_far.key, so_far.number + 1, so_far.target + 1)
    return Retry(fresh._replace(waited=so_far.waited, compacted=so_far.compacted))


def _after_a_wait(policy: RetryPolicy, following: Progress, failure: Failure, chance: float) -> Retry | None:
    is_crowded = failure.is_rate_limit or failure.action is Action.OVERLOADED
    if policy.unattended and is_crowded and _is_last_target(policy, following):
        return _outlasting(following, failure, chance)
    wait = retry_delay(following.counted - 1, failure.retry_after, policy.max_delay, chance=lambda: chance)
    if failure.retry_after is None and policy.targets:
        wait = min(wait, _CHAIN_MAX_DELAY)
    if following.counted > policy.attempts or following.waited + wait > policy.deadline:
        return None
    return Retry(following._replace(waited=following.waited + wait), wait)


def _outlasting(following: Progress, failure: Failure, chance: float) -> Retry | None:
    """Counts against neither `attempts` nor `deadline`."""
    wait = retry_delay(following.tries - 1, failure.retry_after, _UNATTENDED_MAX_DELAY, chance=lambda: chance)
    if failure.retry_after is None:
        wait = min(wait, _UNATTENDED_MAX_DELAY)
    wait = max(wait, retry_delay(1, chance=lambda: 0))  # or "Retry-After: 0" would never use up the time
    if following.waited + following.outlasted + wait > _UNATTENDED_DEADLINE:
        return None
    uncounted = following._replace(counted=following.counted - 1, outlasted=following.outlasted + wait)
    return Retry(uncounted, wait, is_unlimited=True)


def _is_last_target(policy: RetryPolicy, so_far: Progress) -> bool:
    return so_far.target + 1 >= len(policy.targets)


def _after_a_repair(policy: RetryPolicy, following: Progress, failure: Failure) -> Retry | None:
    """A new token and a compaction have limits of their own, and so do not use up an attempt."""
    uncounted = following._replace(counted=following.counted - 1)
    if failure.action is Action.NEW_TOKEN and policy.tokens and following.expired_tokens < MAX_NEW_TOKENS:
        return Retry(uncounted._replace(expired_tokens=following.expired_tokens + 1))
    if failure.action is Action.FEWER_TOKENS and failure.tokens_left is not None:
        room = failure.tokens_left - TOKEN_MARGIN
        if room >= max(policy.token_floor, policy.min_tokens) and room != following.max_tokens:
            return (
                Retry(following._replace(max_tokens=room)) if following.counted <= policy.attempts else None
            )
    if failure.action in (Action.COMPACT, Action.FEWER_TOKENS) and policy.compact and not following.compacted:
        return Retry(uncounted._replace(compacted=True, max_tokens=None))
    return None
