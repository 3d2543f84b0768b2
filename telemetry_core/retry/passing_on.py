"""Hand an upstream failure on: to the calling code as one error class, or to a service's own clients."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..errors import Action, PlatformRequestFailed, classify, message_of, messages
from ..errors.classification import TRANSIENT
from ..errors.codes import CODES

_CONCURRENCY_WAIT = 30.0


class ServiceReply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: dict[str, Any]


@contextmanager
def platform_request(key: str | None = None, task_id: str | None = None) -> Iterator[None]:
    """Raise any client library's failure in the block as `PlatformRequestFailed`. Bugs and aborts pass."""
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
    """What a service answers when its upstream fails so. None if that is for the service to judge."""
    failure = classify(error)
    code, wait = failure.known_code, failure.retry_after
    if failure.action is Action.CHECK_OUTCOME and not failure.may_repeat:
        return None  # a 503 would invite the client to send it again
    if code == "plan_concurrency_exceeded":
        return _reply(
            "rate_limited", messages.PLAN_LIMIT, _CONCURRENCY_WAIT if wait is None else wait, plan=True
        )
    if code is not None and failure.action in (Action.DEVELOPER, Action.PLAN_LIMIT):
        return _reply(code, messages.PLAN_LIMIT, wait, plan=True)
    if (
        failure.action in TRANSIENT
        or failure.may_repeat
        or (failure.status or 0) >= 500
        or failure.status == 429
    ):
        return _reply("upstream_unavailable", messages.UNAVAILABLE, wait, plan=False)
    return None


def _reply(code: str, message: messages.Message, wait: float | None, *, plan: bool) -> ServiceReply:
    headers = {} if wait is None else {"Retry-After": str(math.ceil(wait))}
    body = {"error": {"code": code, "message": message.problem, "detail": {"scope": "plan"} if plan else {}}}
    return ServiceReply(CODES[code].status, headers, body)
