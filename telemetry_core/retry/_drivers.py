"""Run the steps of a retried call, with or without an event loop."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import closing
from functools import partial, wraps
from typing import Any, TypeVar, cast

import attrs

from ..errors import InvalidOptions
from ._policy import RetryPolicy
from ._steps import Attempt, Call, Done, Heartbeat, Steps, Switched, Waiting, clock, running_attempt, steps

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_NEEDS_ASYNC = "an async compact, notify or token source needs the retried function to be an `async def`"


def current_attempt() -> Attempt:
    """Inside a retried call, the attempt that is being made. Elsewhere it raises `InvalidOptions`."""
    attempt = running_attempt.get()
    if attempt is None:
        raise InvalidOptions("current_attempt() works only inside a call that is being retried")
    return attempt


def retrying(policy: RetryPolicy | None = None, **changes: Any) -> Callable[[F], F]:
    """Retry a sync or async function after failures that pass. Giving up re-raises the last error.

        @retrying(attempts=5, targets=["large-model", "small-model"])
        def ask(prompt):
            return client.complete(prompt, model=current_attempt().target)

    Keywords are fields of `RetryPolicy`, and override those of `policy`. A bad one raises `InvalidOptions`
    here, not at the first failure.
    """
    if not isinstance(policy, RetryPolicy | None):
        raise InvalidOptions("write @retrying() with the parentheses, and in them a RetryPolicy or keywords")
    if unknown := sorted(changes.keys() - (valid := attrs.fields_dict(RetryPolicy))):
        raise InvalidOptions(f"unknown option '{unknown[0]}'. Valid: {', '.join(valid)}.")
    chosen = attrs.evolve(policy or RetryPolicy(), **changes)

    def decorate(function: F) -> F:
        _check_operation(function)
        helpers = chosen.compact, chosen.notify, chosen.tokens and chosen.tokens.fetch
        if _is_surely_sync(function) and any(map(inspect.iscoroutinefunction, helpers)):
            raise InvalidOptions(_NEEDS_ASYNC)

        def retried(*args: Any, **kwargs: Any) -> Any:
            return _run(chosen, steps(chosen, partial(function, *args, **kwargs)))

        async def retried_async(*args: Any, **kwargs: Any) -> Any:
            return await _run_async(chosen, steps(chosen, partial(function, *args, **kwargs)))

        return cast(F, wraps(function)(retried_async if inspect.iscoroutinefunction(function) else retried))

    return decorate


def with_retry(
    operation: Callable[[], Awaitable[T]], policy: RetryPolicy | None = None
) -> AsyncIterator[Waiting | Heartbeat | Switched | Done[T]]:
    """Retry `operation`, and yield for a UI each `Waiting`, `Heartbeat` and `Switched`, then `Done`."""
    _check_operation(operation)
    if not isinstance(policy, RetryPolicy | None):
        raise InvalidOptions("policy must be a RetryPolicy")
    policy = policy or RetryPolicy()
    return _drive_async(policy, steps(policy, operation))


def _check_operation(function: object) -> None:
    if not callable(function):
        raise InvalidOptions("pass the function to retry, not the result of calling it")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidOptions("a generator cannot be retried: retry the function that consumes it")


def _is_surely_sync(function: Callable[..., Any]) -> bool:
    """A lambda, a callable object or a wrapper around an async function may well return a coroutine."""
    inner = inspect.unwrap(function)
    is_def = (inspect.isfunction(inner) or inspect.ismethod(inner)) and inner.__name__ != "<lambda>"
    return is_def and not any(map(inspect.iscoroutinefunction, (function, inner)))


async def _drive_async(policy: RetryPolicy, course: Steps[None]) -> AsyncIterator[Any]:
    with closing(course):  # or a cancelled call would keep its turn at fetching a token
        for step in course:
            if isinstance(step, Call):
                with step.answering():
                    step.value = step.function()
                    if inspect.isawaitable(step.value):
                        step.value = await step.value
            elif isinstance(step, int | float):
                await clock.get().sleep_async(step)
            elif isinstance(step, Exception):
                raise step
            else:
                if policy.notify is not None and not isinstance(step, Done):
                    pending = policy.notify(step)
                    if inspect.iscoroutine(pending):
                        await pending
                yield step


async def _run_async(policy: RetryPolicy, course: Steps[None], begun: Call | None = None) -> Any:
    if begun is not None:
        with begun.answering():
            begun.value = await begun.value
    async for step in _drive_async(policy, course):
        last = step
    return last.value


def _run(policy: RetryPolicy, course: Steps[None]) -> Any:
    try:
        for step in course:
            if isinstance(step, Call):
                with step.answering():
                    step.value = step.function()
                if step.attempt is not None and inspect.iscoroutine(step.value):
                    return _run_async(policy, course, step)  # async behind a wrapper, as SDK methods are
                _refuse_a_coroutine(step.value)
            elif isinstance(step, int | float):
                clock.get().sleep(step)
            elif isinstance(step, Exception):
                raise step
            elif isinstance(step, Done):
                return step.value
            elif policy.notify is not None:
                _refuse_a_coroutine(policy.notify(step))
    except BaseException:
        course.close()  # or an interrupted call would keep its turn at fetching a token
        raise


def _refuse_a_coroutine(result: object) -> None:
    if inspect.iscoroutine(result):
        result.close()
        raise InvalidOptions(_NEEDS_ASYNC)
