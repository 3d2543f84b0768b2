"""Errors as short text, for an end user, a terminal or a model's tool result."""

import math
import re
import traceback
from subprocess import CalledProcessError

from .._base import ShellError, is_abort, message_of, to_exception
from . import messages
from ._classification import Failure, classify
from ._codes import Action
from .messages import Message, Wording

MAX_LENGTH = 10_000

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
    """What went wrong and what to do, for an end user. Of the server's words it quotes only an upgrade link.

    `interactive` picks advice for a prompt or for a headless job; by default, whether stdin is a terminal.
    `wording` replaces texts of `errors.messages` by name, as in `{"NOT_LOGGED_IN": "Run myapp login."}`.
    """
    failure = classify(error)
    parts = [_message(failure).text(interactive, wording)]
    if failure.action is Action.PLAN_LIMIT:
        if failure.retry_after is not None:
            wait = messages.WAIT.text(interactive, wording)
            parts.append(wait.replace("{seconds}", str(math.ceil(failure.retry_after))))
        if isinstance(url := failure.detail.get("upgradeUrl"), str) and _PLAIN_URL.fullmatch(url):
            parts.append(messages.UPGRADE.text(interactive, wording).replace("{url}", url))
    return " ".join(parts)


def problem_of(failure: Failure, wording: Wording | None = None) -> str:
    """What went wrong, without advice: for a failure that the program is still dealing with."""
    return _message(failure).filled(wording)


def _message(failure: Failure) -> Message:
    if failure.status in (401, 403) and "revoked" in failure.text:
        return messages.TOKEN_REVOKED
    if failure.status in (400, 413) and _IMAGE_TOO_LARGE.search(failure.text):
        return messages.IMAGE_TOO_LARGE
    if failure.action is Action.BACK_OFF and failure.timed_out:
        return messages.TIMEOUT
    if failure.action is Action.BACK_OFF and failure.status is None and failure.code is None:
        return messages.NO_CONNECTION
    if failure.action is Action.WAIT and not failure.is_rate_limit:
        return messages.UNAVAILABLE
    return _BY_ACTION.get(failure.action, messages.UNEXPECTED)


def format_error(error: object, wording: Wording | None = None) -> str:
    """The message, or a failed command's exit code and output. Past 10,000 characters the middle is cut."""
    if is_abort(error):
        said = "" if isinstance(error, BaseExceptionGroup) else message_of(error)
        return shorten(said or messages.INTERRUPTED.text(wording=wording))
    parts = [message_of(error)]
    if isinstance(error, ShellError | CalledProcessError):
        parts = [f"Exit code {error.returncode}", _text(error.stderr), _text(error.stdout)]
    text = "\n".join(part.rstrip() for part in parts if part.strip())
    return shorten(text or messages.NO_OUTPUT.text(wording=wording))


def short_stack(error: object, max_frames: int = 5) -> str:
    """The type and message, then the innermost frames, innermost first."""
    error = to_exception(error)
    frames = list(traceback.walk_tb(error.__traceback__))[::-1][: max(max_frames, 0)]
    lines = [f"  at {f.f_code.co_filename}:{line} in {f.f_code.co_qualname}" for f, line in frames]
    header = f"{type(error).__name__}: {message_of(error)}".removesuffix(": ")
    return "\n".join([shorten(header), *lines])


def shorten(text: str) -> str:
    if len(text) <= MAX_LENGTH:
        return text
    half = MAX_LENGTH // 2
    return f"{text[:half]}\n\n... [{len(text) - MAX_LENGTH} characters left out] ...\n\n{text[-half:]}"


def _text(output: str | bytes | None) -> str:
    return output.decode(errors="replace") if isinstance(output, bytes) else output or ""
