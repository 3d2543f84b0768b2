"""The options of a retried call, and what they make of a failed attempt.

`decide` is the whole rule. It neither waits nor logs: `_steps.py` carries out what it returns.
"""

import inspect
import math
import threading
from collections.abc import Awaitable, Callable, Iterable
from datetime import timedelta
from typing import Any, NamedTuple

import attrs

from .._base.backoff import retry_delay, seconds
from ..errors import Action, Failure, InvalidOptions, TelemetryError

MAX_NEW_TOKENS = 2
OVERLOADS_BEFORE_FALLBACK = 3
TOKEN_MARGIN = 1_000
_CHAIN_MAX_DELAY = 30.0
_UNATTENDED_MAX_DELAY = 300.0
_UNATTENDED_DEADLINE = 6 * 3600.0
_LASTING_FOR_ONE_TARGET = (Action.QUOTA, Action.TOP_UP, Action.ENABLE)
"""Failures that last for one target, but that another may not have."""
_NO_PLAIN_RETRY = (
    Action.ABORT, Action.COMPACT, Action.DEVELOPER, Action.FEWER_TOKENS, Action.NEW_TOKEN, Action.PLAN_LIMIT,
    Action.QUOTA, Action.TOP_UP,
)  # fmt: skip
"""The same request would be refused again, so not even `on` has it repeated."""


class NotConnected(TelemetryError):
    """New tokens were refused too. Nothing is sent until `TokenSource.reconnect()`."""

    __module__ = "telemetry_core.retry"
    code = "not_connected"
    platform_code = "unauthorized"


class TokenSource:
    """Supplies `current_attempt().token`, and calls `fetch`, which may be async, when a new one is needed.

    Share one between all the calls that use the token: `@retrying(tokens=source)`.
    """

    def __init__(self, fetch: Callable[[], str | Awaitable[str]], token: str | None = None) -> None:
        if not callable(fetch) or not isinstance(token, str | None):
            raise InvalidOptions("TokenSource takes a function that returns a token, then the current token")
        self.fetch = fetch
        self.token = token
        self.failed = False
        self.fetching = threading.Lock()
        """One call fetches while the others wait, since a refresh token may be good only once."""
        self._refused: list[str] = []

    @property
    def has_expired(self) -> bool:
        """Whether a token was ever refused, so that the next one is a replacement."""
        return bool(self._refused)

    def offer(self, token: str) -> None:
        """Take a freshly fetched token, unless it is one that was refused."""
        if token not in self._refused:
            self.token = token

    def invalidate(self, token: str) -> None:
        self._refused = [*self._refused[-15:], token]
        if self.token == token:  # another call may have replaced it already
            self.token = None

    def reconnect(self, token: str | None = None) -> None:
        """Allow calls again, as after the user has logged in anew."""
        self.token, self.failed, self._refused = token, False, []


def _as_tuple(targets: Any) -> tuple[Any, ...]:
    if isinstance(targets, str | bytes) or not isinstance(targets, Iterable):
        raise InvalidOptions("targets must be a list, first choice first")
    return tuple(targets)


@attrs.frozen(kw_only=True)
class RetryPolicy:
    """How long to keep trying, and what to try instead. One policy can serve many calls."""

    attempts: int = 3
    """In all, or for each target of a chain."""
    deadline: float = 120.0
    """Seconds of waiting, in all."""
    max_delay: float = 32.0
    on: type[Exception] | tuple[type[Exception], ...] | Callable[[Exception], object] | None = None
    """Retry these errors instead of the usual ones: a class, a tuple of classes or a predicate.

    A predicate may return a float or a `timedelta` instead of True, to set the wait.
    """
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
    """Gets each `Waiting`, `Heartbeat` and `Switched`. May be async if the retried function is."""

    def __attrs_post_init__(self) -> None:
        for names, is_valid, expected in _RULES:
            for name in names.split():
                if not is_valid(getattr(self, name)):
                    raise InvalidOptions(f"{name} must be {expected}")


def _is_amount(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and value >= 0


def _is_attempt_limit(value: Any) -> bool:
    return _is_amount(value) and value >= 1 and (value == math.inf or value % 1 == 0)


def _selects_errors(value: Any) -> bool:
    if isinstance(value, type | tuple):
        classes = value if isinstance(value, tuple) else (value,)
        return all(isinstance(each, type) and issubclass(each, Exception) for each in classes)
    return value is None or (callable(value) and not inspect.iscoroutinefunction(value))


_RULES: list[tuple[str, Callable[[Any], bool], str]] = [
    ("attempts", _is_attempt_limit, "a whole number, at least 1"),
    ("deadline max_delay", _is_amount, "a number of seconds, at least 0"),
    ("token_floor min_tokens", _is_amount, "a number of tokens, at least 0"),
    ("on", _selects_errors, "a subclass of Exception, a tuple of them, or a sync function of the error"),
    ("idempotent background unattended", lambda value: value in (True, False, None), "True or False"),
    ("tokens", lambda value: isinstance(value, TokenSource | None), "a TokenSource"),
    ("compact notify", lambda value: value is None or callable(value), "a function"),
]


class Progress(NamedTuple):
    """How a call has fared so far, and so what its next attempt is."""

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
    waited_unattended: float = 0.0
    expired_tokens: int = 0
    compacted: bool = False
    max_tokens: int | None = None
    wait: float = 0.0
    """Before this attempt."""
    is_unlimited: bool = False
    """Unattended mode has lifted the limit on attempts."""


def with_token_renewal(policy: RetryPolicy, failure: Failure) -> Failure:
    """Given a token source, any 401 calls for a new token, unless it comes with a ban on trying again."""
    is_refused = failure.status == 401 or failure.action is Action.LOG_IN
    is_banned = failure.action in (Action.ABORT, Action.CHECK_OUTCOME, Action.DEVELOPER, Action.PLAN_LIMIT)
    if policy.tokens and is_refused and not is_banned:
        return failure._replace(action=Action.NEW_TOKEN)
    return failure


def as_selected(policy: RetryPolicy, error: Exception, failure: Failure) -> Failure:
    """The failure as `policy.on` would have it: transient if that selects the error, and otherwise not."""
    is_outcome_unknown = failure.action is Action.CHECK_OUTCOME
    is_final = failure.action in _NO_PLAIN_RETRY or (is_outcome_unknown and not failure.may_repeat)
    if policy.on is None or is_final:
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


def decide(policy: RetryPolicy, so_far: Progress, failure: Failure, chance: float) -> Progress | None:
    """What follows a failed attempt. None is to give up. `chance` lies between 0 and 1."""
    if failure.key not in (None, so_far.key) and not policy.idempotent:
        return None  # the call makes its own keys, and might make a new one
    if failure.action is Action.CHECK_OUTCOME and failure.may_repeat and policy.idempotent:
        failure = failure._replace(action=Action.BACK_OFF)
    is_overload = failure.action is Action.OVERLOADED
    if is_overload and policy.background:
        return None
    overloads = so_far.overloads + 1 if is_overload else 0
    fallback = next_target(policy, so_far)
    if failure.action in _LASTING_FOR_ONE_TARGET or (fallback and overloads >= OVERLOADS_BEFORE_FALLBACK):
        return fallback
    following = so_far._replace(
        number=so_far.number + 1, tries=so_far.tries + 1, overloads=overloads, wait=0.0, is_unlimited=False
    )
    if not failure.is_transient:
        return _after_a_repair(policy, following, failure)
    if policy.unattended and (failure.is_rate_limit or is_overload) and fallback is None:
        return _after_an_unattended_wait(following, failure.retry_after, chance)
    return _after_a_wait(policy, following, failure.retry_after, chance) or fallback


def next_target(policy: RetryPolicy, so_far: Progress) -> Progress | None:
    if so_far.target + 1 >= len(policy.targets):
        return None
    fresh = Progress(so_far.key, so_far.number + 1, so_far.target + 1)
    return fresh._replace(waited=so_far.waited, compacted=so_far.compacted)


def _after_a_wait(
    policy: RetryPolicy, following: Progress, stated: float | None, chance: float
) -> Progress | None:
    wait = retry_delay(following.counted, stated, policy.max_delay, chance=lambda: chance)
    if stated is None and policy.targets:
        wait = min(wait, _CHAIN_MAX_DELAY)
    if following.counted >= policy.attempts or following.waited + wait > policy.deadline:
        return None
    return following._replace(counted=following.counted + 1, wait=wait, waited=following.waited + wait)


def _after_an_unattended_wait(following: Progress, stated: float | None, chance: float) -> Progress | None:
    """A retry that counts against neither `attempts` nor `deadline`."""
    wait = retry_delay(following.tries - 1, stated, _UNATTENDED_MAX_DELAY, chance=lambda: chance)
    if stated is None:
        wait = min(wait, _UNATTENDED_MAX_DELAY)
    wait = max(wait, retry_delay(1, chance=lambda: 0))  # or "Retry-After: 0" would never use up the time
    waited = following.waited_unattended + wait
    if following.waited + waited > _UNATTENDED_DEADLINE:
        return None
    return following._replace(wait=wait, waited_unattended=waited, is_unlimited=True)


def _after_a_repair(policy: RetryPolicy, following: Progress, failure: Failure) -> Progress | None:
    """A new token and a compaction have limits of their own, and so do not use up an attempt."""
    if failure.action is Action.NEW_TOKEN and policy.tokens and following.expired_tokens < MAX_NEW_TOKENS:
        return following._replace(expired_tokens=following.expired_tokens + 1)
    if failure.action is Action.FEWER_TOKENS and failure.tokens_left is not None:
        room = failure.tokens_left - TOKEN_MARGIN
        if room >= max(policy.token_floor, policy.min_tokens) and room != following.max_tokens:
            if following.counted >= policy.attempts:
                return None
            return following._replace(counted=following.counted + 1, max_tokens=room)
    if failure.action in (Action.COMPACT, Action.FEWER_TOKENS) and policy.compact and not following.compacted:
        return following._replace(compacted=True, max_tokens=None)
    return None
