"""Send a request again when a unified envelope allows it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar

from ..errors import ApiError, InvalidOptions
from .clock import clock

B = TypeVar("B")
T = TypeVar("T")


def replay(
    error: ApiError, send: Callable[[str | None, B], T], key: str | None, body: B, deadline: float = 120
) -> T:
    """Wait as told, then `send(key, body)`. Raises `error` if it allows no replay within `deadline`."""
    clock.get().sleep(_wait(error, key, deadline))
    return send(key, body)


async def replay_async(
    error: ApiError,
    send: Callable[[str | None, B], Awaitable[T]],
    key: str | None,
    body: B,
    deadline: float = 120,
) -> T:
    await clock.get().sleep_async(_wait(error, key, deadline))
    return await send(key, body)


def _wait(error: ApiError, key: str | None, deadline: float) -> float:
    wait = error.retry_after or 0.0
    if error.retry_action != "same-request" or wait > deadline:
        raise error
    if error.request_id not in (None, key):
        raise InvalidOptions(
            "a replay must use the key of the first request: a new one could repeat its effect"
        )
    return wait
