"""What to do with an upstream failure, short of a retry loop: raise it, answer for it or replay it once."""

import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from ..errors import Action, ApiError, InvalidOptions, PlatformRequestFailed, classify, message_of, messages
from ..errors._codes import CODES
from ._steps import clock

_CONCURRENCY_WAIT = 30.0

B = TypeVar("B")
T = TypeVar("T")


class ServiceReply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: dict[str, Any]


@contextmanager
def platform_request(key: str | None = None, task_id: str | None = None) -> Iterator[None]:
    """Raise any client library's failure in the block as `PlatformRequestFailed`. Bugs and aborts pass.

    The error carries `key` and `task_id`, so that a caller can ask what became of the request.
    """
    try:
        yield
    except Exception as error:
        failure = classify(error)
        if failure.action in (Action.NONE, Action.ABORT) or isinstance(error, PlatformRequestFailed):
            raise
        unknown = failure.action is Action.CHECK_OUTCOME
        message = f"{message_of(error)} {messages.OUTCOME_UNKNOWN.problem * unknown}".strip()
        raise PlatformRequestFailed(
            message, failure.status or 0, failure.code, outcome_unknown=unknown, key=key, task_id=task_id
        ) from error


def service_reply(error: BaseException) -> ServiceReply | None:
    """The status, headers and body to answer with when upstream fails so. None leaves it to the service."""
    failure = classify(error)
    code, wait = failure.known_code, failure.retry_after
    if failure.action is Action.CHECK_OUTCOME and not failure.may_repeat:
        return None  # a 503 would invite the client to send it again
    is_busy_or_down = failure.status == 429 or (failure.status or 0) >= 500
    if code == "plan_concurrency_exceeded":
        wait = _CONCURRENCY_WAIT if wait is None else wait
        code, message, detail = "rate_limited", messages.PLAN_LIMIT, {"scope": "plan"}
    elif code is not None and failure.action in (Action.DEVELOPER, Action.PLAN_LIMIT):
        message, detail = messages.PLAN_LIMIT, {"scope": "plan"}
    elif is_busy_or_down or failure.is_transient or failure.may_repeat:
        code, message, detail = "upstream_unavailable", messages.UNAVAILABLE, {}
    else:
        return None
    headers = {} if wait is None else {"Retry-After": str(math.ceil(wait))}
    body = {"error": {"code": code, "message": message.problem, "detail": detail}}
    return ServiceReply(CODES[code].status, headers, body)


def replay(
    error: ApiError, send: Callable[[str | None, B], T], key: str | None, body: B, deadline: float = 120
) -> T:
    """Wait as told, then `send(key, body)`. Raises `error` if it allows no replay within `deadline`."""
    clock.get().sleep(_replay_wait(error, key, deadline))
    return send(key, body)


async def replay_async(
    error: ApiError,
    send: Callable[[str | None, B], Awaitable[T]],
    key: str | None,
    body: B,
    deadline: float = 120,
) -> T:
    """Like `replay`, for an async `send`."""
    await clock.get().sleep_async(_replay_wait(error, key, deadline))
    return await send(key, body)


def _replay_wait(error: ApiError, key: str | None, deadline: float) -> float:
    wait = error.retry_after or 0.0
    if error.retry_action != "same-request" or wait > deadline:
        raise error
    if error.request_id not in (None, key):
        raise InvalidOptions(
            "a replay must use the key of the first request: a new one could repeat its effect"
        )
    return wait
