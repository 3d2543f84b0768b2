"""What is known of the request behind an error: whether it was sent, and whether a repeat can do harm.

An error tells little of that, so the rest is read from the client's frames in its traceback. No client
library is imported. What cannot be read counts as unsafe to repeat.
"""

import re
import traceback
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any, Literal, NamedTuple

from .._base import peek
from .._base.http_errors import http_library, json_object
from ._codes import section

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
_CLIENT_PACKAGES = ("aiohttp.", "anthropic.", "http.client", "httpx.", "httpx2.", "openai.", "requests.")
_IDEMPOTENT_METHODS = ("DELETE", "GET", "HEAD", "OPTIONS", "PUT", "TRACE")
_RANDOM_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")
_GOOGLE_INFERENCE = re.compile(r":\w*(generateContent|embedContents?|countTokens)\b", re.IGNORECASE)
_HOSTED_AGENT = re.compile(r"/(sessions|threads)(/|$)")
_RUN_BY_THE_APP = re.compile(
    r"function|custom|namespace|computer|bash_|text_editor_|memory_|browser_|local_shell|apply_patch|video_"
)
"""How the type of a tool begins that the provider leaves to the app. Any other is taken as the provider's."""
_BRINGS_TOOLS = ("agent", "assistant_id", "mcp_servers", "web_search_options")


def network_failure(error: BaseException) -> Literal["not sent", "maybe sent"] | None:
    """Whether a request that got no answer reached the server. None if this is no such failure."""
    own = _class_names(error)
    is_url_error = "URLError" in own and isinstance(peek(error, "reason"), OSError)
    if own.isdisjoint(_NOT_SENT | _MAYBE_SENT) and not is_url_error:
        return None
    names = _class_names(*_chain(error))
    if names & _NEVER_WORKS:
        return None
    if _first_request(error).redirected:  # the first request has been answered
        return "maybe sent"
    # urllib wraps what goes wrong before the request is complete. A bare ConnectionError is the app's own.
    return "not sent" if names & _NOT_SENT or is_url_error or type(error) is ConnectionError else "maybe sent"


def has_timed_out(error: BaseException) -> bool:
    return any("Timeout" in name for name in _class_names(*_chain(error)))


def is_from_llm_sdk(error: BaseException) -> bool:
    return http_library(error) in ("anthropic", "openai")


def is_repeatable(error: BaseException) -> bool:
    """Whether the failed request can be sent again without repeating a side effect."""
    if _is_never_retried(error) or _requested_tools(error):
        return False
    if is_from_llm_sdk(error) or _GOOGLE_INFERENCE.search(str(peek(_google_request(error), "url"))):
        return True
    if (token := client_token(error)) is not None:
        return token == "the caller's"
    method, headers, _ = _first_request(error)
    has_key = any(str(name).lower() == "idempotency-key" for name in headers or ())
    return has_key or method in _IDEMPOTENT_METHODS


def acts_before_it_fails(error: BaseException) -> bool:
    """Whether the request may have had an effect even though the server reports a failure."""
    return _is_never_retried(error) or can_act(_requested_tools(error))


def forbids_retry(error: BaseException) -> bool:
    """Whether a reply that broke off had begun with `x-should-retry: false`."""
    for each in _chain(error):
        for frame in _frames(each, *_CLIENT_PACKAGES):
            for name in ("response", "r", "self"):
                headers = peek(frame.f_locals.get(name), "headers")
                if hasattr(headers, "get") and headers.get("x-should-retry") == "false":
                    return True
    return False


def retrying_client(error: BaseException) -> str | None:
    """The library that had already sent the request again by itself, if one did."""
    headers = peek(error, "request.headers")
    if isinstance(headers, Mapping) and headers.get("x-stainless-retry-count", "0") != "0":
        return "LLM SDK"
    if section(section(_aws_call(error), "request_context"), "retries").get("attempt", 1) > 1:
        return "botocore"
    if peek(error, "response.raw.retries.history"):
        return "requests"
    if _google_has_retried(error):
        return "google-genai"
    return None


def sent_body(error: BaseException) -> bytes | None:
    """The body of the failed request, if the error still has it."""
    for path in ("request._content", "request.body"):
        body = peek(error, path)
        if isinstance(body, bytes):
            return body
    return None


def provider_tools(request: Mapping[str, Any]) -> list[str]:
    """The types of the tools that a model's provider runs itself for this request."""
    found = [key for key in _BRINGS_TOOLS if request.get(key)]
    if section(request, "prompt").get("id"):
        found.append("prompt")  # a stored one, whose tools the request does not show
    tools = objects_in(request.get("tools"))
    for item in objects_in(request.get("input")):
        if item.get("type") == "additional_tools":
            tools += objects_in(item.get("tools"))
        elif item.get("type") == "mcp_approval_response" and item.get("approve"):
            found.append("mcp")
    for tool in tools:
        place = section(tool, "environment").get("type", "local")
        is_local_shell = tool.get("type") == "shell" and place == "local"
        is_plain_function = "name" in tool and not tool.get("type")
        if is_local_shell or is_plain_function or tool.get("execution") == "client":
            continue
        kinds = [tool["type"]] if "type" in tool else list(tool)  # Google has a key for each kind
        found += [str(kind) for kind in kinds if not _RUN_BY_THE_APP.match(str(kind))]
    return found


def can_act(tools: list[str]) -> bool:
    """Whether any of the provider's tools does more than search."""
    return any("search" not in kind.lower() for kind in tools)


def client_token(error: BaseException) -> Literal["the caller's", "new each time"] | None:
    """Whose idempotency token the failed AWS operation carried, if it takes one.

    botocore writes a random UUID into the caller's own arguments, so only its form tells it from theirs.
    """
    call = _aws_call(error)
    names = peek(call.get("operation_model"), "idempotent_members") or ()
    tokens = [section(call, "api_params").get(name) for name in names]
    if any(not isinstance(token, str) or _RANDOM_UUID.fullmatch(token) for token in tokens):
        return "new each time"
    return "the caller's" if tokens else None


def modeled_retry(error: BaseException, code: str | None) -> Mapping[str, Any] | None:
    """The `retryable` mark that an AWS service's model has on this error, if any."""
    for shape in peek(_aws_call(error).get("operation_model"), "error_shapes") or ():
        if shape.error_code == code or shape.name == type(error).__name__:
            mark: Mapping[str, Any] | None = shape.metadata.get("retryable")
            return mark
    return None


def _is_never_retried(error: BaseException) -> bool:
    """An SDK pins some operations to no retries. That shows in the request's options, not the client's."""
    frames = _frames(error, "anthropic._base_client", "openai._base_client")
    return any(peek(frame.f_locals.get("options"), "max_retries") == 0 for frame in frames)


def _requested_tools(error: BaseException) -> list[str]:
    """The provider's tools in the request, if it went to a model."""
    google_body = peek(_google_request(error), "data")
    if isinstance(google_body, Mapping):
        return provider_tools(google_body)
    is_to_a_model = is_from_llm_sdk(error) or http_library(error) == "google.genai"
    if not is_to_a_model or peek(error, "request.method") != "POST":
        return []
    if _HOSTED_AGENT.search(str(peek(error, "request.url.path"))):
        return ["agent"]
    if "json" not in peek(error, "request.headers").get("content-type", ""):
        return []
    body = sent_body(error)
    if body is None or peek(error, "request.headers").get("content-encoding"):
        return ["unknown"]
    return provider_tools(json_object(body))


def objects_in(value: object) -> list[dict[str, Any]]:
    """The JSON objects in `value`, if it is a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _google_request(error: BaseException) -> object:
    """google-genai lets the errors of its HTTP client through as they are."""
    requests = (frame.f_locals.get("http_request") for frame in _frames(error, "google.genai._api_client"))
    return next(filter(None, requests), None)


def _google_has_retried(error: BaseException) -> bool:
    """Its newer APIs, such as interactions, keep no count, but use all their retries on such a status."""
    if _google_request(error):
        loops = [frame.f_locals.get("retry_state") for frame in _frames(error, "tenacity")]
        return bool(loops) and (peek(loops[-1], "attempt_number") or 1) > 1
    if peek(error, "status_code") not in (408, 409, 429, *range(500, 600)):
        return False
    frames = [frame for each in _chain(error) for frame in _frames(each, "google.genai._gaos.")]
    return any(peek(frame.f_locals.get("retries"), "max_retries") for frame in frames)


def _aws_call(error: BaseException) -> Mapping[str, Any]:
    """The variables of botocore's call, or nothing."""
    for frame in _frames(error, "botocore.client"):
        if frame.f_code.co_name == "_make_api_call":
            return frame.f_locals
    return {}


def _frames(error: BaseException, *modules: str) -> Iterator[FrameType]:
    """Those of the modules whose names begin so, outermost first."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if str(frame.f_globals.get("__name__")).startswith(modules):
            yield frame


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


def _chain(error: BaseException, depth: int = 5) -> Iterator[BaseException]:
    """The error and those inside it. Not its `__context__`, which may be an earlier request's failure."""
    yield error
    keywords = peek(error, "kwargs")  # botocore's
    by_keyword = keywords.get("error") if isinstance(keywords, dict) else None
    for inner in (error.__cause__, peek(error, "reason"), by_keyword, *(peek(error, "args") or ())[:2]):
        if isinstance(inner, BaseException) and depth:
            yield from _chain(inner, depth - 1)
