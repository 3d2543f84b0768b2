"""Run the steps of a retried call, with or without an event loop."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, NoReturn, TypeVar, cast

import attrs

from ..errors import InvalidOptions
from ._policy import RetryPolicy
from ._steps import Attempt, Call, Done, Heartbeat, Notice, Step, Switched, Waiting, clock, steps

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_attempt: ContextVar[Attempt | None] = ContextVar("telemetry_attempt", default=None)
_NEEDS_ASYNC = "an async compact, notify or token source needs the retried function to be an `async def`"


def current_attempt() -> Attempt:
    """Inside a retried call, the attempt that is being made. Elsewhere it raises `InvalidOptions`."""
    if (attempt := _attempt.get()) is None:
        raise InvalidOptions("current_attempt() works only inside a call that is being retried")
    return attempt


def attempt_number() -> int:
    """That of the attempt that is being made, or 1 outside a retried call."""
    return attempt.number if (attempt := _attempt.get()) else 1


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
        if _is_surely_sync(function):
            _refuse_async_helpers(chosen)

        def retried(*args: Any, **kwargs: Any) -> Any:
            return _run(_Course(chosen, partial(function, *args, **kwargs)))

        async def retried_async(*args: Any, **kwargs: Any) -> Any:
            return await _run_async(_Course(chosen, partial(function, *args, **kwargs)))

        return cast(F, wraps(function)(retried_async if inspect.iscoroutinefunction(function) else retried))

    return decorate


def with_retry(
    operation: Callable[[], Awaitable[T]], policy: RetryPolicy | None = None
) -> AsyncIterator[Waiting | Heartbeat | Switched | Done[T]]:
    """Retry `operation`, and yield for a UI each `Waiting`, `Heartbeat` and `Switched`, then `Done`."""
    _check_operation(operation)
    if not isinstance(policy, RetryPolicy | None):
        raise InvalidOptions("policy must be a RetryPolicy")
    return _drive_async(_Course(policy or RetryPolicy(), operation))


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


def _refuse_async_helpers(policy: RetryPolicy) -> None:
    helpers = policy.compact, policy.notify, policy.tokens and policy.tokens.fetch
    if any(map(inspect.iscoroutinefunction, helpers)):
        raise InvalidOptions(_NEEDS_ASYNC)


async def _drive_async(course: _Course) -> AsyncIterator[Any]:
    with course.closed_on_failure():
        for step in course:
            if isinstance(step, Call):
                with course.answering(step):
                    result = step.function()
                    course.answer = await result if inspect.isawaitable(result) else result, None
            elif isinstance(step, int | float):
                await clock.get().sleep_async(step)
            else:
                if inspect.iscoroutine(pending := course.notify(step)):
                    await pending
                yield step
    yield Done(course.result())


async def _run_async(course: _Course, begun: tuple[Call, Awaitable[Any]] | None = None) -> Any:
    if begun is not None:
        with course.answering(begun[0]):
            course.answer = await begun[1], None
    async for step in _drive_async(course):
        last = step
    return last.value


def _run(course: _Course) -> Any:
    with course.closed_on_failure():
        for step in course:
            if isinstance(step, Call):
                with course.answering(step):
                    course.answer = step.function(), None
                if inspect.iscoroutine(result := course.answer[0]):
                    if step.attempt is not None:  # it is async behind a plain wrapper, as SDK methods are
                        return _run_async(course, (step, result))
                    _refuse_coroutine(result)
            elif isinstance(step, int | float):
                clock.get().sleep(step)
            elif inspect.iscoroutine(pending := course.notify(step)):
                _refuse_coroutine(pending)
    return course.result()


def _refuse_coroutine(coroutine: Coroutine[Any, Any, Any]) -> NoReturn:
    coroutine.close()
    raise InvalidOptions(_NEEDS_ASYNC)


class _Course:
    """The steps as a plain iterator."""

    def __init__(self, policy: RetryPolicy, operation: Callable[[], Any]) -> None:
        self.answer: Any = None
        self._notify = policy.notify
        self._steps = steps(policy, operation)

    def __iter__(self) -> Iterator[Step]:
        while True:
            try:
                step = self._steps.send(self.answer)
            except StopIteration as end:
                self.answer = end.value
                return
            yield step

    def notify(self, notice: Notice) -> object:
        return None if self._notify is None else self._notify(notice)

    @contextmanager
    def answering(self, call: Call) -> Iterator[None]:
        """Cancellation and KeyboardInterrupt are not caught, and so end the call."""
        token = _attempt.set(call.attempt)
        try:
            yield
        except Exception as error:
            self.answer = None, error
        finally:
            _attempt.reset(token)

    @contextmanager
    def closed_on_failure(self) -> Iterator[None]:
        """Lets a cancelled call give up its turn at fetching a token."""
        try:
            yield
        except BaseException:
            self._steps.close()
            raise

    def result(self) -> Any:
        value, error = self.answer
        if error is not None:
            raise error
        return value
