"""What to tell an end user about a failure. It quotes nothing that the server said."""

from __future__ import annotations

import math
import re

from . import messages
from .classification import Failure, classify
from .codes import Action
from .messages import Message, Wording

_BY_ACTION = {
    Action.ABORT: messages.INTERRUPTED,
    Action.WAIT: messages.RATE_LIMITED,
    Action.BACK_OFF: messages.UNAVAILABLE,
    Action.OVERLOADED: messages.REPEATED_OVERLOAD,
    Action.CHECK_OUTCOME: messages.OUTCOME_UNKNOWN,
    Action.NEW_TOKEN: messages.TOKEN_EXPIRED,
    Action.LOG_IN: messages.NOT_LOGGED_IN,
    Action.PLAN_LIMIT: messages.PLAN_LIMIT,
    Action.DEVELOPER: messages.UNAVAILABLE,
    Action.QUOTA: messages.QUOTA_SPENT,
    Action.TOP_UP: messages.LOW_CREDIT,
    Action.ENABLE: messages.NOT_ALLOWED,
    Action.SHRINK: messages.REQUEST_TOO_LARGE,
    Action.COMPACT: messages.PROMPT_TOO_LONG,
    Action.FEWER_TOKENS: messages.PROMPT_TOO_LONG,
    Action.START_ANEW: messages.SESSION_ARCHIVED,
    Action.FIX: messages.REQUEST_REFUSED,
}
_IMAGE_TOO_LARGE = re.compile(r"image.{0,60}(exceed|too (large|big))", re.IGNORECASE)
_PLAIN_URL = re.compile(r"https://[!-~]{1,300}")


def user_message(
    error: BaseException, interactive: bool | None = None, wording: Wording | None = None
) -> str:
    failure = classify(error)
    parts = [_message(failure).text(interactive, wording)]
    if failure.action is Action.PLAN_LIMIT:
        if failure.retry_after is not None:
            wait = messages.WAIT.text(interactive, wording)
            parts.append(wait.replace("{seconds}", str(math.ceil(failure.retry_after))))
        if isinstance(url := failure.detail.get("upgradeUrl"), str) and _PLAIN_URL.fullmatch(url):
            parts.append(messages.UPGRADE.text(interactive, wording).replace("{url}", url))
    return " ".join(parts)


def _message(failure: Failure) -> Message:
    if failure.status in (401, 403) and "revoked" in failure.text:
        return messages.TOKEN_REVOKED
    if failure.status in (400, 413) and _IMAGE_TOO_LARGE.search(failure.text):
        return messages.IMAGE_TOO_LARGE
    if failure.action is Action.BACK_OFF and failure.timed_out:
        return messages.TIMEOUT
    if failure.action is Action.BACK_OFF and failure.status is None and failure.code is None:
        return messages.NO_CONNECTION
    if failure.action is Action.WAIT and failure.status != 429:
        return messages.UNAVAILABLE
    return _BY_ACTION.get(failure.action, messages.UNEXPECTED)
