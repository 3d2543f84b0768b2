"""Call the app's functions, sync or async, so that none can hold up or end the agent."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from .._base import peek
from .._capture import Site
from .._capture.sites import module_name, site_at

_MAX_WRAPPERS = 20


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The function's own exit or cancellation is a failure of that function."""
    call = partial(function, *args, **kwargs)
    try:
        result = call() if inspect.iscoroutinefunction(function) else await _in_a_thread(call)
        return await result if inspect.isawaitable(result) else result
    except (SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) is not None and task.cancelling():
            raise
        raise RuntimeError(f"the function raised {error!r}") from error


def definition_of(function: object) -> Site | None:
    """Where the code behind a callable begins, beneath any decorators and partials. None if it has none."""
    for _ in range(_MAX_WRAPPERS):
        if isinstance(function, partial):
            function = function.func
        elif (wrapped := peek(function, "__wrapped__")) is not None:
            function = wrapped
        elif inspect.ismethod(function):
            function = function.__func__
        elif inspect.isfunction(function):
            return site_at((function.__code__, 0, module_name(function.__globals__)))
        else:
            function = peek(type(function), "__call__")
    return None


def _in_a_thread(call: Callable[[], Any]) -> asyncio.Future[Any]:
    """A daemon thread of its own. Hung calls would fill a pool, and Python waits for a pool at exit."""
    outcome: Future[Any] = Future()

    def run() -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            outcome.set_result(call())
        except (SystemExit, StopIteration) as error:  # a future cannot carry these
            failure = RuntimeError(f"the function raised {error!r}")
            failure.__cause__ = error
            outcome.set_exception(failure)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="tool", daemon=True).start()
    return asyncio.wrap_future(outcome)
