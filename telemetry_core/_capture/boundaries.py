"""Error boundaries: record a failure and let the program go on."""

from __future__ import annotations

import sys

from .._base import clean, is_abort, message_of
from .emit import emit
from .sites import call_site

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import TracebackType
    from typing import Any, ParamSpec, Protocol, TypeVar, overload

    from .event import Event

    P = ParamSpec("P")
    R = TypeVar("R", covariant=True)

    class Guarded(Protocol[P, R]):
        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
        @overload
        def __get__(self, instance: None, owner: type) -> Guarded[P, R]: ...
        @overload
        def __get__(self, instance: object, owner: type) -> Guarded[..., R]: ...
        def reset(self) -> None: ...


# `inspect` has these too, but takes several times as long to import as the whole facade.
_CO_COROUTINE = 0x80
_CO_GENERATORS = 0x20 | 0x200


class boundary:
    """A context manager and decorator, sync and async, that records what it catches.

    A decorated function returns `fallback` when it fails. With `latch=True` it then stays failed,
    returning the fallback without running, until its `.reset()`. `SystemExit` and aborts pass through.
    """

    def __init__(self, name: str, fallback: Any = None, latch: bool = False) -> None:
        self._name = clean(message_of(name))
        self._fallback = fallback
        self._latch = latch
        self._site = call_site(sys._getframe(1), 1)
        self.event_id: str | None = None
        """The id of the failure that was caught last."""

    def __enter__(self) -> boundary:
        return self

    def __exit__(self, cls: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if not isinstance(error, Exception) or _holds_abort(error):
            return False
        self.event_id = emit("error", error, error, {}, None, self._annotate)
        return True

    async def __aenter__(self) -> boundary:
        return self

    async def __aexit__(
        self, cls: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        return self.__exit__(cls, error, traceback)

    def _annotate(self, event: Event) -> None:
        event.boundary = self._name
        event.site = self._site

    def __call__(self, function: Callable[P, R]) -> Guarded[P, R]:
        from functools import wraps  # here, so that programs which decorate nothing do not pay for it

        flags = _code_flags(function)
        if flags & _CO_GENERATORS:
            raise TypeError("boundary() cannot decorate a generator; use `with boundary(...)` inside it")
        latched = False

        def guarded(*args: P.args, **kwargs: P.kwargs) -> Any:
            nonlocal latched
            if not latched:
                with self:
                    return function(*args, **kwargs)
                latched = self._latch
            return self._fallback

        async def guarded_async(*args: P.args, **kwargs: P.kwargs) -> Any:
            nonlocal latched
            if not latched:
                with self:
                    return await function(*args, **kwargs)  # type: ignore[misc]
                latched = self._latch
            return self._fallback

        def reset() -> None:
            nonlocal latched
            latched = False

        wrapper: Any = wraps(function)(guarded_async if flags & _CO_COROUTINE else guarded)
        wrapper.reset = reset
        return wrapper  # type: ignore[no-any-return]


def _holds_abort(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(_holds_abort, error.exceptions))
    return is_abort(error)


def _code_flags(function: Any) -> int:
    while type(function).__name__ == "partial":
        function = function.func
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return getattr(code, "co_flags", 0)
