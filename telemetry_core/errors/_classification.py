"""Classify a failure once. The result decides whether to retry, what to report and what to show.

The hard case is a request that got no answer, since the server may have acted on it. It counts as transient
only if it was never sent, or if sending it again cannot repeat a side effect.

`_requests.py` knows which requests those are.
"""

import re
import traceback
from collections.abc import Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, NamedTuple

from .._base import PlatformRequestFailed, is_abort, message_of, peek
from .._base.backoff import from_milliseconds, retry_after, seconds
from .._base.http_errors import error_body, http_failure, http_library, response_headers
from . import _requests as requests
from ._codes import CODES, DEFAULT_WAITS, Action, code_of, look_up, most_telling, section
from ._envelope import HEADER, ApiError, ContractUnavailable

_MAX_TEXT = 4_000
_AWS_ERROR = "botocore.exceptions.ClientError"
_OVERFLOW = re.compile(r"max_tokens.{0,80}?(\d{1,9}) ?\+ ?(\d{1,9}) ?> ?(\d{1,9})", re.DOTALL)
_TOO_LONG = re.compile(
    r"(prompt|input) is too long|maximum context length|input token count.{0,30} exceeds", re.IGNORECASE
)
_SPEND_LIMIT = re.compile(r"reached your specified .{0,40}usage limit", re.IGNORECASE)
_BY_STATUS = {
    None: Action.NONE,
    401: Action.LOG_IN,
    402: Action.TOP_UP,
    403: Action.ENABLE,
    408: Action.BACK_OFF,
    413: Action.COMPACT,
    429: Action.WAIT,
    529: Action.OVERLOADED,
}
_TRANSIENT = (Action.WAIT, Action.BACK_OFF, Action.OVERLOADED)
_REFUSALS = (400, 401, 402, 403, 404, 413, 422, 429, 529)
_IMAGE_TOO_LARGE = re.compile(r"image.{0,60}(exceed|too[ _](large|big))", re.IGNORECASE)
_GOOGLE_WAIT = "google.rpc.RetryInfo"
_STREAM_HELPER = "openai.lib.streaming.responses."
_stream_can_act = ContextVar("telemetry_stream_can_act", default=False)
"""Whether the provider runs tools for the response being streamed. Its `error` event would not tell."""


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
        return look_up(self.code).name

    @property
    def is_transient(self) -> bool:
        """Whether the same request may succeed after a wait, and is safe to send again."""
        return self.action in _TRANSIENT

    @property
    def is_rate_limit(self) -> bool:
        """Also under another status than 429, as from AWS or in the middle of a stream."""
        is_throttled = self.action is Action.WAIT and self.status in range(400, 500)
        return is_throttled or (self.is_transient and 429 in (self.status, look_up(self.code).status))


def classify(error: BaseException, now: float | None = None) -> Failure:
    """Say what a failure calls for, whichever HTTP client or LLM SDK raised it.

        if classify(error).action is Action.LOG_IN:
            show_login()

    `now`, in seconds since the epoch, is for a Retry-After that gives a date.
    """
    if is_abort(error):
        return Failure(Action.ABORT)
    if isinstance(error, BaseExceptionGroup):
        return _from_group([classify(member, now) for member in error.exceptions])
    if isinstance(error, PlatformRequestFailed) and error.__cause__:
        return classify(error.__cause__, now)
    error = _hidden_stream_failure(error) or error
    if isinstance(error, PlatformRequestFailed) and error.outcome_unknown:
        return Failure(Action.CHECK_OUTCOME, may_repeat=error.status == 200)  # 200 is a stream that failed
    if any(f"{cls.__module__}.{cls.__name__}" == _AWS_ERROR for cls in type(error).__mro__):
        return _from_aws(error, now)
    status = _status_of(error)
    if status is None and requests.network_failure(error) is not None:
        return _from_network(error)
    failure = _from_reply(error, status, now)
    is_invited = response_headers(error).get("x-should-retry") == "true"
    may_have_begun = failure.is_transient and not is_invited and not was_refused(error)
    if may_have_begun and requests.acts_before_it_fails(error):
        return failure._replace(action=Action.CHECK_OUTCOME, may_repeat=True)
    return failure


def was_refused(error: BaseException) -> bool:
    """Whether the request surely had no effect: it was never sent, or turned away before any work began."""
    if isinstance(error, PlatformRequestFailed) and error.__cause__:
        return was_refused(error.__cause__)
    if requests.retrying_client(error) or peek(error, "outcome_unknown"):
        return False  # the client's last try tells nothing of its earlier ones
    status = _status_of(error)
    if status is None:
        return requests.network_failure(error) == "not sent"
    return status in _REFUSALS or (status == 503 and look_up(code_of(error)).action is Action.OVERLOADED)


def is_image_too_large(failure: Failure) -> bool:
    if failure.status in (400, 413) and _IMAGE_TOO_LARGE.search(failure.text):
        return True
    return _IMAGE_TOO_LARGE.match(failure.code or "") is not None


def _status_of(error: BaseException) -> int | None:
    is_ours = isinstance(error, ApiError | PlatformRequestFailed)
    return peek(error if is_ours else http_failure(error), "status") or None


def _from_group(members: list[Failure]) -> Failure:
    """A group is transient if all its members are, and then waits as long as the longest of them asks."""
    lasting = [member for member in members if not member.is_transient]
    keys = {member.key for member in members if member.key is not None}
    if len({member.action for member in lasting}) > 1 or len(keys) > 1:
        return Failure(Action.NONE)
    waits = [member.retry_after for member in members if member.retry_after is not None]
    if lasting:
        worst = min(lasting, key=lambda member: member.may_repeat)
    else:  # a rate limit may be outlasted without end, so it speaks only for a group of its like
        worst = min(members, key=lambda member: (member.action is not Action.BACK_OFF, member.is_rate_limit))
    return worst._replace(retry_after=max(waits, default=None), key=next(iter(keys), None))


def _from_network(error: BaseException) -> Failure:
    failure = Failure(Action.CHECK_OUTCOME, timed_out=requests.has_timed_out(error))
    if requests.forbids_retry(error):
        return failure
    if was_refused(error) or requests.is_repeatable(error):
        failure = failure._replace(action=Action.BACK_OFF)
    return failure._replace(may_repeat=True)


def _from_reply(error: BaseException, status: int | None, now: float | None) -> Failure:
    body, headers = error_body(error), response_headers(error)
    envelope = error if isinstance(error, ApiError) else ApiError.from_object(body, status)
    if envelope:
        return _from_envelope(envelope, retry_after(headers, now))
    if HEADER in headers and (status or 0) >= 500 and not requests.is_repeatable(error):
        return Failure(Action.CHECK_OUTCOME, status, may_repeat=True)  # an envelope that we cannot read
    code = code_of(error)
    is_api_error = isinstance(error, PlatformRequestFailed) or http_library(error) is not None
    if not is_api_error and look_up(code).name is None:
        return Failure(Action.NONE)
    detail = next((d for d in (body.get("detail"), peek(error, "detail")) if isinstance(d, Mapping)), {})
    text = f"{message_of(error)[:_MAX_TEXT]} {message_of(body.get('message', ''))[:_MAX_TEXT]}"
    failure = Failure(Action.NONE, status, code, detail=detail, text=text)
    failure = _with_wait(failure, headers, body.get("details"), now)
    # The LLM APIs answer 409 when a lock has timed out. Elsewhere it is a conflict that a repeat cannot mend.
    is_lock_timeout = status == 409 and requests.is_from_llm_sdk(error)
    return _with_action(failure, headers.get("x-should-retry", "true" if is_lock_timeout else None))


def _with_action(failure: Failure, should_retry: str | None) -> Failure:
    """Choose the action. A known code outranks `x-should-retry`, which outranks the status."""
    known = look_up(failure.code)
    # An error in the middle of a stream comes with status 200, or none.
    status = known.status if known.status and (failure.status or 0) < 400 else failure.status
    failure = failure._replace(timed_out=status in (408, 504))
    if failure.detail.get("scope") == "plan" and known.action is not Action.DEVELOPER:
        return failure._replace(action=Action.PLAN_LIMIT)
    if status == 400 and (overflow := _OVERFLOW.search(failure.text)):
        return failure._replace(action=Action.FEWER_TOKENS, tokens_left=int(overflow[3]) - int(overflow[1]))
    if known.action:
        action = known.action
    elif "overloaded_error" in failure.text:
        action = Action.OVERLOADED
    elif status == 400 and _TOO_LONG.search(failure.text):
        action = Action.COMPACT
    elif status == 400 and "API key not valid" in failure.text:
        action = Action.LOG_IN
    elif status == 400 and "credit balance" in failure.text:
        action = Action.TOP_UP
    elif status == 400 and _SPEND_LIMIT.search(failure.text):
        action = Action.QUOTA
    else:
        action = _BY_STATUS.get(status, Action.BACK_OFF if (status or 0) >= 500 else Action.FIX)
        if should_retry == "true" and action not in _TRANSIENT:
            action = Action.BACK_OFF
        elif should_retry == "false" and action in _TRANSIENT:
            action = Action.FIX
    return failure._replace(action=action, status=failure.status or status)


def _with_wait(failure: Failure, headers: Mapping[str, str], details: object, now: float | None) -> Failure:
    stated = [retry_after(headers, now), from_milliseconds(headers.get("x-amz-retry-after"))]
    stated.append(from_milliseconds(failure.detail.get("retryAfterMs")))
    for each in requests.objects_in(details):
        if str(each.get("@type")).endswith(_GOOGLE_WAIT):
            stated.append(seconds(str(each.get("retryDelay")).removesuffix("s")))
    wait = next((wait for wait in stated if wait is not None), DEFAULT_WAITS.get(failure.code or ""))
    return failure._replace(retry_after=wait)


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
    if known and known.action and known.action not in _TRANSIENT:
        return failure._replace(action=known.action)
    return failure


def _from_aws(error: BaseException, now: float | None) -> Failure:
    """Classify botocore's `ClientError`, which holds the service's answer."""
    response = peek(error, "response")
    metadata = section(response, "ResponseMetadata")
    status, code = metadata.get("HTTPStatusCode"), section(response, "Error").get("Code")
    if type(status) is not int:
        status = None
    # In an event stream, the same codes start with a small letter.
    code = code[0].upper() + code[1:] if type(code) is str and code else None
    headers = {str(name).lower(): str(value) for name, value in section(metadata, "HTTPHeaders").items()}
    failure = Failure(Action.NONE, status, code, text=message_of(error)[:_MAX_TEXT])
    failure = _with_action(_with_wait(failure, headers, None, now), None)
    mark = requests.modeled_retry(error, code)
    if mark is not None and mark.get("throttling"):
        return failure._replace(action=Action.WAIT)
    if mark is not None and not failure.is_transient:
        failure = failure._replace(action=Action.BACK_OFF)
    may_have_worked = failure.action is Action.BACK_OFF and (failure.status or 0) >= 500
    if may_have_worked and requests.client_token(error) == "new each time":
        return failure._replace(action=Action.CHECK_OUTCOME, may_repeat=True)
    return failure


def raise_if_failed(event: object) -> None:
    """Raise `PlatformRequestFailed` if a streamed event, or a whole response, reports a failure.

    Some streams do not raise, but end with a `response.failed` or an `error` event:

        for event in client.responses.create(model=model, input=prompt, stream=True):
            raise_if_failed(event)

    It takes an SDK's objects and plain dicts. The error has the stream's status, 200, and the server's code.
    """
    error = _reported_by(event, can_act=_stream_can_act.get())
    if _field(event, "type") == "response.created":
        _stream_can_act.set(_has_acting_tools(event))
    elif error is not None or _field(event, "type") in ("response.completed", "response.incomplete"):
        _stream_can_act.set(False)
    if error is not None:
        raise error


def _has_acting_tools(event: object) -> bool:
    """Whether the provider runs tools that do more than search, for this response or this event's."""
    tools = _field(_field(event, "response") or event, "tools")
    if not isinstance(tools, list):
        return False
    plain = [tool.model_dump(warnings=False) if hasattr(tool, "model_dump") else tool for tool in tools]
    return requests.can_act(requests.provider_tools({"tools": plain}))


def _hidden_stream_failure(error: BaseException) -> PlatformRequestFailed | None:
    """The SDK's stream helper raises a RuntimeError if a failure comes first. Its frame has the event."""
    if type(error) is not RuntimeError or error.__traceback__ is None:
        return None
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if not str(frame.f_globals.get("__name__")).startswith(_STREAM_HELPER):
        return None
    return _reported_by(frame.f_locals.get("event"))


def _reported_by(event: object, *, can_act: bool = False) -> PlatformRequestFailed | None:
    kind = _field(event, "type")
    if kind == "error":
        problem = _field(event, "error") or event
    elif kind == "response.failed":
        problem = _field(_field(event, "response"), "error")
    elif _field(event, "object") == "response" and _field(event, "status") == "failed":
        problem = _field(event, "error")
    else:
        return None
    stated = _field(problem, "code"), _field(problem, "type")
    code = most_telling([code for code in stated if isinstance(code, str) and code != "error"])
    message = problem if isinstance(problem, str) else _field(problem, "message")
    error = PlatformRequestFailed(str(message or "the response failed"), 200, code)
    if can_act or _has_acting_tools(event):
        error.outcome_unknown = classify(error).is_transient
    return error


def _field(value: object, name: str) -> object:
    return value.get(name) if isinstance(value, Mapping) else peek(value, name)
