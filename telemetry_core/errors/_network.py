"""Did a request that got no answer reach the server? Told from class names, so no client is imported."""

import traceback
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from .._base import peek
from .._base.http_errors import http_library
from ._aws import client_token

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


def network_failure(error: BaseException) -> Literal["not sent", "maybe sent"] | None:
    own, wrapped = _names(error), {name for inner in _wrapped(error) for name in _names(inner)}
    is_url_error = "URLError" in own and isinstance(peek(error, "reason"), OSError)
    if own.isdisjoint(_NOT_SENT | _MAYBE_SENT) and not is_url_error:
        return None
    names = own | wrapped
    if names & _NEVER_WORKS:
        return None
    if _first_request(error).redirected:  # the first request has been answered
        return "maybe sent"
    # urllib wraps what goes wrong before the request is complete. A bare ConnectionError is the app's own.
    return "not sent" if names & _NOT_SENT or is_url_error or type(error) is ConnectionError else "maybe sent"


def timed_out(error: BaseException) -> bool:
    return any("Timeout" in name for each in (error, *_wrapped(error)) for name in _names(each))


def is_from_llm_sdk(error: BaseException) -> bool:
    return http_library(error) in ("anthropic", "openai")


def is_repeatable(error: BaseException) -> bool:
    """Whether the failed request can be sent again without repeating a side effect."""
    if is_from_llm_sdk(error):
        return True
    if (token := client_token(error)) is not None:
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


def _names(error: BaseException) -> set[str]:
    return {cls.__name__ for cls in type(error).__mro__}


def _wrapped(error: BaseException, depth: int = 5) -> Iterator[BaseException]:
    """Not `__context__`, which may be some earlier request's failure."""
    keywords = peek(error, "kwargs")  # botocore's
    by_keyword = keywords.get("error") if isinstance(keywords, dict) else None
    for inner in (error.__cause__, peek(error, "reason"), by_keyword, *(peek(error, "args") or ())[:2]):
        if isinstance(inner, BaseException) and depth:
            yield inner
            yield from _wrapped(inner, depth - 1)
