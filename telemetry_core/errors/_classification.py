"""Classify a failure once. The result decides whether to retry, what to report and what to show.

The hard case is a request that got no answer, since the server may have acted on it. It counts as transient
only if it was never sent, or if sending it again cannot repeat a side effect.

No client library is imported. Errors are told by the names of their classes, and what an error does not say
is read from the client's frames in its traceback.
"""

import re
import traceback
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from .._base import PlatformRequestFailed, is_abort, message_of, peek
from .._base.backoff import from_milliseconds, retry_after
from .._base.http_errors import error_body, http_failure, http_library, response_headers
from ._codes import CODES, DEFAULT_WAITS, Action, code_of, most_telling, section, table_name
from ._envelope import HEADER, ApiError, ContractUnavailable

_MAX_TEXT = 4_000
_AWS_ERROR = "botocore.exceptions.ClientError"
_OVERFLOW = re.compile(r"max_tokens.{0,80}?(\d{1,9}) ?\+ ?(\d{1,9}) ?> ?(\d{1,9})", re.DOTALL)
_TOO_LONG = re.compile(r"(prompt|input) is too long|maximum context length", re.IGNORECASE)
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
_NEVER_WORKS = frozenset({
    "ClientConnectorCertificateError", "FileNotFoundError", "LocalProtocolError", "SSLCertVerificationError",
    "UnsupportedProtocol",
})  # fmt: skip
_NOT_SENT = frozenset({
    "ClientConnectorError", "ConnectError", "ConnectionRefusedError", "ConnectionTimeoutError",
    "ConnectTimeout", "ConnectTimeoutError", "gaierror", "NewConnectionError", "PoolTimeout",
})  # fmt: skip
_MAYBE_SENT = frozenset({
    "APIConnectionError", "ChunkedEncodingError", "ClientConnectionError", "ClientPayloadError",
    "ConnectionError", "IncompleteRead", "NetworkError", "ProtocolError", "ReadTimeout", "ReadTimeoutError",
    "TimeoutError", "TimeoutException", "ProxyError", "ConnectionClosedError", "ResponseStreamingError",
})  # fmt: skip
_CLIENT_MODULES = ("aiohttp.client", "httpx._client", "httpx2._client", "requests.sessions", "urllib.request")
_IDEMPOTENT_METHODS = ("DELETE", "GET", "HEAD", "OPTIONS", "PUT", "TRACE")
_RANDOM_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")
_STREAM_HELPER = "openai.lib.streaming.responses."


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
        return self.action in _TRANSIENT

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
    if isinstance(error, PlatformRequestFailed) and error.__cause__:
        return classify(error.__cause__, now)
    if isinstance(error, PlatformRequestFailed) and error.outcome_unknown:
        return Failure(Action.CHECK_OUTCOME)
    if any(f"{cls.__module__}.{cls.__name__}" == _AWS_ERROR for cls in type(error).__mro__):
        return _from_aws(error, now)
    error = _hidden_stream_failure(error) or error
    ours = isinstance(error, ApiError | PlatformRequestFailed)
    status = peek(error if ours else http_failure(error), "status") or None
    if status is None and (fate := _network_failure(error)) is not None:
        is_safe = fate == "not sent" or _is_repeatable(error)
        action = Action.BACK_OFF if is_safe else Action.CHECK_OUTCOME
        timed_out = any("Timeout" in name for name in _class_names(error, *_wrapped(error)))
        return Failure(action, timed_out=timed_out, may_repeat=True)

    body, headers = error_body(error), response_headers(error)
    envelope = error if isinstance(error, ApiError) else ApiError.from_object(body, status)
    if envelope:
        return _from_envelope(envelope, retry_after(headers, now))
    if HEADER in headers and (status or 0) >= 500 and not _is_repeatable(error):
        return Failure(Action.CHECK_OUTCOME, status, may_repeat=True)  # an envelope that we cannot read
    code = code_of(error)
    is_api_error = ours or http_library(error) is not None
    if not is_api_error and table_name(code) is None:
        return Failure(Action.NONE)
    detail = next((d for d in (body.get("detail"), peek(error, "detail")) if isinstance(d, Mapping)), {})
    text = f"{message_of(error)[:_MAX_TEXT]} {message_of(body.get('message', ''))[:_MAX_TEXT]}"
    failure = Failure(Action.NONE, status, code, _stated_wait(headers, detail, code, now), detail, text)
    # The LLM APIs answer 409 when a lock has timed out. Elsewhere it is a conflict that a repeat cannot mend.
    is_lock_timeout = status == 409 and _is_from_llm_sdk(error)
    return _with_action(failure, headers.get("x-should-retry", "true" if is_lock_timeout else None))


def _with_action(failure: Failure, should_retry: str | None) -> Failure:
    """Choose the action. A known code outranks `x-should-retry`, which outranks the status."""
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
        action = _BY_STATUS.get(status, Action.BACK_OFF if (status or 0) >= 500 else Action.FIX)
        if should_retry == "true" and action not in _TRANSIENT:
            action = Action.BACK_OFF
        elif should_retry == "false" and action in _TRANSIENT:
            action = Action.FIX
    return failure._replace(action=action, status=failure.status or status)


def _stated_wait(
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
    if known and known.action and known.action not in _TRANSIENT:
        return failure._replace(action=known.action)
    return failure


def _network_failure(error: BaseException) -> Literal["not sent", "maybe sent"] | None:
    """Whether a request that got no answer reached the server. None if this is no such failure."""
    own = _class_names(error)
    is_url_error = "URLError" in own and isinstance(peek(error, "reason"), OSError)
    if own.isdisjoint(_NOT_SENT | _MAYBE_SENT) and not is_url_error:
        return None
    names = _class_names(error, *_wrapped(error))
    if names & _NEVER_WORKS:
        return None
    if _first_request(error).redirected:  # the first request has been answered
        return "maybe sent"
    # urllib wraps what goes wrong before the request is complete. A bare ConnectionError is the app's own.
    return "not sent" if names & _NOT_SENT or is_url_error or type(error) is ConnectionError else "maybe sent"


def _is_from_llm_sdk(error: BaseException) -> bool:
    return http_library(error) in ("anthropic", "openai")


def _is_repeatable(error: BaseException) -> bool:
    """Whether the failed request can be sent again without repeating a side effect."""
    if _is_from_llm_sdk(error):
        return True
    if (token := _client_token(error)) is not None:
        return token == "the caller's"
    method, headers, _ = _first_request(error)
    has_key = any(str(name).lower() == "idempotency-key" for name in headers or ())
    return has_key or method in _IDEMPOTENT_METHODS


class _Request(NamedTuple):
    method: Any
    headers: Any
    redirected: bool


def _first_request(error: BaseException) -> _Request:
    """An error tells of the last hop at best, but the client's frames hold what the program asked for."""
    first: Any = None
    redirected = False
    for frame, _ in traceback.walk_tb(error.__traceback__):
        module, function = str(frame.f_globals.get("__name__")), frame.f_code.co_name
        if module in _CLIENT_MODULES:
            variables = frame.f_locals
            history = variables.get("history")
            redirected |= bool(history) or function in ("resolve_redirects", "http_error_302")
            if (module, function) == ("aiohttp.client", "_request"):
                current = _Request(variables.get("method"), variables.get("headers"), False)
                first = history[0].request_info if history else current
            elif function in ("send", "open") and first is None:
                first = variables.get("request") or variables.get("req")
        elif (module, function) == ("aiohttp.client_reqrep", "read") and first is None:  # the body broke off
            response = frame.f_locals.get("self")
            first = peek((peek(response, "history") or [response])[0], "request_info")
    first = first or peek(error, "request")
    method = first.get_method() if hasattr(first, "get_method") else peek(first, "method")
    return _Request(method, peek(first, "headers"), redirected)


def _class_names(*errors: BaseException) -> set[str]:
    return {cls.__name__ for error in errors for cls in type(error).__mro__}


def _wrapped(error: BaseException, depth: int = 5) -> Iterator[BaseException]:
    """The errors inside this one. Not its `__context__`, which may be an earlier request's failure."""
    keywords = peek(error, "kwargs")  # botocore's
    by_keyword = keywords.get("error") if isinstance(keywords, dict) else None
    for inner in (error.__cause__, peek(error, "reason"), by_keyword, *(peek(error, "args") or ())[:2]):
        if isinstance(inner, BaseException) and depth:
            yield inner
            yield from _wrapped(inner, depth - 1)


def _from_aws(error: BaseException, now: float | None) -> Failure:
    """Classify botocore's `ClientError`, which holds the service's answer."""
    response = peek(error, "response")
    metadata = section(response, "ResponseMetadata")
    status, code = metadata.get("HTTPStatusCode"), section(response, "Error").get("Code")
    if type(status) is not int:
        status = None
    # In an event stream, the same codes start with a small letter.
    code = code[0].upper() + code[1:] if type(code) is str and code else None
    headers = {str(name): str(value) for name, value in section(metadata, "HTTPHeaders").items()}
    text = message_of(error)[:_MAX_TEXT]
    failure = _with_action(Failure(Action.NONE, status, code, retry_after(headers, now), text=text), None)
    may_have_worked = failure.action is Action.BACK_OFF and (failure.status or 0) >= 500
    if may_have_worked and _client_token(error) == "new each time":
        return failure._replace(action=Action.CHECK_OUTCOME, may_repeat=True)
    return failure


def _client_token(error: BaseException) -> Literal["the caller's", "new each time"] | None:
    """Whose idempotency token the failed operation carried, if it takes one.

    botocore writes a random UUID into the caller's own arguments, so only its form tells it from theirs.
    """
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("botocore.client", "_make_api_call"):
            arguments = section(frame.f_locals, "api_params")
            names = peek(frame.f_locals.get("operation_model"), "idempotent_members") or ()
            tokens = [arguments.get(name) for name in names]
            if any(not isinstance(token, str) or _RANDOM_UUID.fullmatch(token) for token in tokens):
                return "new each time"
            return "the caller's" if tokens else None
    return None


def raise_if_failed(event: object) -> None:
    """Raise `PlatformRequestFailed` if a streamed event, or a whole response, reports a failure.

    Some streams do not raise, but end with a `response.failed` or an `error` event:

        for event in client.responses.create(model=model, input=prompt, stream=True):
            raise_if_failed(event)

    It takes an SDK's objects and plain dicts. The error has the stream's status, 200, and the server's code.
    """
    if (error := _reported_by(event)) is not None:
        raise error


def _hidden_stream_failure(error: BaseException) -> PlatformRequestFailed | None:
    """The SDK's stream helper raises a RuntimeError if a failure comes first. Its frame has the event."""
    if type(error) is not RuntimeError or error.__traceback__ is None:
        return None
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if not str(frame.f_globals.get("__name__")).startswith(_STREAM_HELPER):
        return None
    return _reported_by(frame.f_locals.get("event"))


def _reported_by(event: object) -> PlatformRequestFailed | None:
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
    return PlatformRequestFailed(str(message or "the response failed"), 200, code)


def _field(value: object, name: str) -> object:
    return value.get(name) if isinstance(value, Mapping) else peek(value, name)
