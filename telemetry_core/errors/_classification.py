"""Classify a failure once. The result decides whether to retry, what to report and what to show."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from .._base import PlatformRequestFailed, is_abort, message_of, peek
from .._base.backoff import from_milliseconds, retry_after
from .._base.http_errors import error_body, http_failure, http_library, response_headers
from ._aws import aws_answer, client_token
from ._codes import CODES, DEFAULT_WAITS, Action, code_of, table_name
from ._envelope import HEADER, ApiError, ContractUnavailable
from ._network import is_from_llm_sdk, is_repeatable, network_failure, timed_out
from ._streams import hidden_stream_failure

_MAX_TEXT = 4_000
_OVERFLOW = re.compile(r"max_tokens.{0,80}?(\d{1,9}) ?\+ ?(\d{1,9}) ?> ?(\d{1,9})", re.DOTALL)
_TOO_LONG = re.compile(r"(prompt|input) is too long|maximum context length", re.IGNORECASE)
_SPEND_LIMIT = re.compile(r"reached your specified .{0,40}usage limit", re.IGNORECASE)
_BY_STATUS = {
    401: Action.LOG_IN,
    402: Action.TOP_UP,
    403: Action.ENABLE,
    408: Action.BACK_OFF,
    413: Action.COMPACT,
    429: Action.WAIT,
    529: Action.OVERLOADED,
}
TRANSIENT = (Action.WAIT, Action.BACK_OFF, Action.OVERLOADED)


class Failure(NamedTuple):
    """What `classify` found: the `action` that is called for, and what the server said."""

    action: Action
    status: int | None = None
    code: str | None = None
    """As stated, even if it is unknown."""
    retry_after: float | None = None
    detail: Mapping[str, Any] = MappingProxyType({})
    text: str = ""
    timed_out: bool = False
    tokens_left: int | None = None
    """For `FEWER_TOKENS`: the context limit less the input."""
    may_repeat: bool = False
    """For `CHECK_OUTCOME`: whether sending the request again is fine if it has no side effect."""
    key: str | None = None
    """If set, the request may be sent again only under this idempotency key."""

    @property
    def known_code(self) -> str | None:
        return table_name(self.code)

    @property
    def is_transient(self) -> bool:
        """Whether the same request may succeed after a wait, and is safe to send again."""
        return self.action in TRANSIENT

    @property
    def is_rate_limit(self) -> bool:
        """Also under another status than 429, as from AWS or in the middle of a stream."""
        known = CODES.get(self.known_code or "")
        return self.is_transient and 429 in (self.status, known and known.status)


def classify(error: BaseException, now: float | None = None) -> Failure:
    """Say what a failure calls for, whichever HTTP client or LLM SDK raised it.

        if classify(error).action is Action.LOG_IN:
            show_login()

    `now`, in seconds since the epoch, is for a Retry-After that gives a date.
    """
    if is_abort(error):
        return Failure(Action.ABORT)
    if isinstance(error, PlatformRequestFailed) and (error.__cause__ or error.outcome_unknown):
        return classify(error.__cause__, now) if error.__cause__ else Failure(Action.CHECK_OUTCOME)
    if (aws := aws_answer(error)) is not None:
        wait, text = retry_after(aws.headers, now), message_of(error)[:_MAX_TEXT]
        failure = _judge(Failure(Action.NONE, aws.status, aws.code, wait, text=text), None)
        may_have_worked = failure.action is Action.BACK_OFF and (failure.status or 0) >= 500
        if may_have_worked and client_token(error) == "new each time":
            return failure._replace(action=Action.CHECK_OUTCOME, may_repeat=True)
        return failure
    error = hidden_stream_failure(error) or error
    ours = isinstance(error, ApiError | PlatformRequestFailed)
    http = http_failure(error)
    status = peek(error, "status") or None if ours else http and http.status
    if status is None and (fate := network_failure(error)) is not None:
        safe = fate == "not sent" or is_repeatable(error)
        return Failure(
            Action.BACK_OFF if safe else Action.CHECK_OUTCOME, timed_out=timed_out(error), may_repeat=True
        )

    body, headers = error_body(error), response_headers(error)
    if envelope := error if isinstance(error, ApiError) else ApiError.from_object(body, status):
        return _from_envelope(envelope, retry_after(headers, now))
    if HEADER in headers and (status or 0) >= 500 and not is_repeatable(error):
        return Failure(Action.CHECK_OUTCOME, status, may_repeat=True)  # an envelope that we cannot read
    code = code_of(error)
    is_api_error = ours or http_library(error) is not None
    if not is_api_error and table_name(code) is None:
        return Failure(Action.NONE)
    detail = next((d for d in (body.get("detail"), peek(error, "detail")) if isinstance(d, Mapping)), {})
    text = f"{message_of(error)[:_MAX_TEXT]} {message_of(body.get('message', ''))[:_MAX_TEXT]}"
    failure = Failure(Action.NONE, status, code, _wait(headers, detail, code, now), detail, text)
    # The LLM APIs answer 409 when a lock has timed out. Elsewhere it is a conflict that a repeat cannot mend.
    is_lock_timeout = status == 409 and is_from_llm_sdk(error)
    return _judge(failure, headers.get("x-should-retry", "true" if is_lock_timeout else None))


def _judge(failure: Failure, should_retry: str | None) -> Failure:
    """A known code outranks `x-should-retry`, which outranks the status."""
    known = CODES.get(failure.known_code or "")
    # An error in the middle of a stream comes with status 200, or none.
    status = known.status if known and (failure.status or 0) < 400 else failure.status
    failure = failure._replace(timed_out=status in (408, 504))
    if failure.detail.get("scope") == "plan" and (known is None or known.action is not Action.DEVELOPER):
        return failure._replace(action=Action.PLAN_LIMIT)
    if status == 400 and (overflow := _OVERFLOW.search(failure.text)):
        return failure._replace(action=Action.FEWER_TOKENS, tokens_left=int(overflow[3]) - int(overflow[1]))
    if known and known.action:
        action = known.action
    elif "overloaded_error" in failure.text:
        action = Action.OVERLOADED
    elif status == 400 and _TOO_LONG.search(failure.text):
        action = Action.COMPACT
    elif status == 400 and "credit balance" in failure.text:
        action = Action.TOP_UP
    elif status == 400 and _SPEND_LIMIT.search(failure.text):
        action = Action.QUOTA
    else:
        action = _by_status(status)
        if should_retry == "true" and action not in TRANSIENT:
            action = Action.BACK_OFF
        elif should_retry == "false" and action in TRANSIENT:
            action = Action.FIX
    return failure._replace(action=action, status=failure.status or status)


def _by_status(status: int | None) -> Action:
    if status is None:
        return Action.NONE
    return _BY_STATUS.get(status, Action.BACK_OFF if status >= 500 else Action.FIX)


def _wait(
    headers: Mapping[str, str], detail: Mapping[str, Any], code: str | None, now: float | None
) -> float | None:
    stated = retry_after(headers, now), from_milliseconds(detail.get("retryAfterMs"))
    return next((wait for wait in stated if wait is not None), DEFAULT_WAITS.get(code or ""))


def _from_envelope(error: ApiError, header_wait: float | None) -> Failure:
    wait = header_wait if error.retry_after is None else error.retry_after
    failure = Failure(Action.FIX, error.status, error.code, wait, error.detail, error.message[:_MAX_TEXT])
    if isinstance(error, ContractUnavailable) and error.status >= 500:  # a proxy may have passed it on
        return failure._replace(action=Action.CHECK_OUTCOME, may_repeat=True)
    if error.detail.get("scope") == "plan":
        return failure._replace(action=Action.PLAN_LIMIT)
    if error.retry_action == "same-request":
        return failure._replace(
            action=Action.WAIT if error.status == 429 else Action.BACK_OFF, key=error.request_id
        )
    if error.retry_action in ("query-status", "rebind"):
        return failure._replace(action=Action.CHECK_OUTCOME)
    known = CODES.get(error.code)
    if known and known.action and known.action not in TRANSIENT:
        return failure._replace(action=known.action)
    return failure
