"""The options of a retried call, and their checks."""

import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any

import attrs

from ..errors import InvalidOptions
from ._tokens import TokenSource

ErrorTypes = type[Exception] | tuple[type[Exception], ...]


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
    on: ErrorTypes | Callable[[Exception], object] | None = None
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
