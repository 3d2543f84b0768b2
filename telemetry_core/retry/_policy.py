"""The policy, and the one pure function that applies it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import attrs

from .._remote.waits import retry_delay
from ..errors import Action, Failure, InvalidOptions
from ..errors._classification import TRANSIENT
from ._tokens import TokenSource

MAX_NEW_TOKENS = 2
OVERLOADS_BEFORE_FALLBACK = 3
TOKEN_MARGIN = 1_000

_CHAIN_MAX_DELAY = 30.0
_UNATTENDED_MAX_DELAY = 300.0
_UNATTENDED_DEADLINE = 6 * 3600.0
_TARGETS_OWN = (Action.QUOTA, Action.TOP_UP, Action.ENABLE)
"""Failures that last for one target, but that another may not have."""


def _as_tuple(targets: Any) -> tuple[Any, ...]:
    if isinstance(targets, str):
        raise InvalidOptions("targets must be a list, not a string")
    return tuple(targets)


@attrs.frozen(kw_only=True)
class RetryPolicy:
    """How long to keep trying, and what to try instead. One policy can serve many calls."""

    attempts: int = 3
    """In all, or for each target of a chain."""
    deadline: float = 120.0
    """Seconds of waiting, in all."""
    max_delay: float = 32.0
    idempotent: bool = False
    """The call has no side effect that a repeat would double."""
    background: bool = False
    """Nobody is waiting for the result, so an overloaded service is left alone."""
    unattended: bool | None = None
    """Outlast rate limits and overloads for up to six hours. None asks TELEMETRY_UNATTENDED_RETRY."""
    targets: tuple[Any, ...] = attrs.field(default=(), converter=_as_tuple)
    """The fallback chain, first choice first."""
    tokens: TokenSource | None = None
    compact: Callable[[], object] | None = None
    """Shortens the prompt when it is too long. Called once at most; may be async."""
    token_floor: int = 3_000
    min_tokens: int = 0
    """The least `max_tokens` that the caller can use, such as its thinking budget plus one."""
    notify: Callable[[Any], object] | None = None
    """Gets each `Waiting`, `Heartbeat` and `Switched`."""

    def __attrs_post_init__(self) -> None:
        if not (self.attempts >= 1 and self.deadline >= 0 and self.max_delay >= 0):
            raise InvalidOptions("attempts must be at least 1, and deadline and max_delay at least 0")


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


def decide(policy: RetryPolicy, so_far: Progress, failure: Failure, chance: float) -> Retry | None:
    """What follows a failed attempt. None is to give up. `chance` lies between 0 and 1."""
    action = failure.action
    if failure.key not in (None, so_far.key) and not policy.idempotent:
        return None  # the call makes its own keys, and might make a new one
    if action is Action.CHECK_OUTCOME and failure.may_repeat and policy.idempotent:
        action = Action.BACK_OFF
    if action is Action.OVERLOADED and policy.background:
        return None
    following = so_far._replace(
        number=so_far.number + 1,
        tries=so_far.tries + 1,
        counted=so_far.counted + 1,
        overloads=so_far.overloads + 1 if action is Action.OVERLOADED else 0,
    )
    if action in TRANSIENT:
        if following.overloads >= OVERLOADS_BEFORE_FALLBACK and (switch := next_target(policy, so_far)):
            return switch
        return _after_a_wait(policy, following, failure, chance) or next_target(policy, so_far)
    if action in _TARGETS_OWN:
        return next_target(policy, so_far)
    return _after_a_repair(policy, following, failure) if following.counted <= policy.attempts else None


def next_target(policy: RetryPolicy, so_far: Progress) -> Retry | None:
    if _is_last_target(policy, so_far):
        return None
    fresh = Progress(so_far.key, so_far.number + 1, so_far.target + 1)
    return Retry(fresh._replace(waited=so_far.waited, compacted=so_far.compacted))


def _after_a_wait(policy: RetryPolicy, following: Progress, failure: Failure, chance: float) -> Retry | None:
    is_crowded = failure.status == 429 or failure.action is Action.OVERLOADED
    if policy.unattended and is_crowded and _is_last_target(policy, following):
        return _outlasting(following, failure, chance)
    wait = retry_delay(following.tries - 1, failure.retry_after, policy.max_delay, chance=lambda: chance)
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
    return Retry(uncounted, wait)


def _is_last_target(policy: RetryPolicy, so_far: Progress) -> bool:
    return so_far.target + 1 >= len(policy.targets)


def _after_a_repair(policy: RetryPolicy, following: Progress, failure: Failure) -> Retry | None:
    if failure.action is Action.NEW_TOKEN and policy.tokens and following.expired_tokens < MAX_NEW_TOKENS:
        return Retry(following._replace(expired_tokens=following.expired_tokens + 1))
    if failure.action is Action.COMPACT and policy.compact and not following.compacted:
        return Retry(following._replace(compacted=True))
    if failure.action is Action.FEWER_TOKENS and failure.tokens_left is not None:
        room = failure.tokens_left - TOKEN_MARGIN
        if room >= max(policy.token_floor, policy.min_tokens) and room != following.max_tokens:
            return Retry(following._replace(max_tokens=room))
    return None
