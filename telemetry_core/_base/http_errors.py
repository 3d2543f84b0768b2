"""What an HTTP client's error says about the exchange.

Covers httpx, httpx2, requests, aiohttp, urllib, anthropic, openai and google-genai. None of them is
imported, and no stream is read: the application may still want the body.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from .guards import message_of, peek

MAX_BODY = 65_536


class HttpFailure(NamedTuple):
    url: str | None = None
    status: int | None = None
    body: str | None = None
    """Up to `MAX_BODY` characters, if the client had already read them."""


class _Paths(NamedTuple):
    """Where a library keeps each fact, as dotted attribute paths to try in turn."""

    url: tuple[str, ...]
    status: tuple[str, ...]
    body: tuple[str, ...] = ()


# `_content` is set once a body has been read; the public `.text` would read a stream or raise.
_CLIENT = _Paths(("response.url", "request.url"), ("response.status_code",), ("response._content",))
_LLM_SDK = _Paths(("request.url",), ("status_code",), ("response._content", "body"))
_LIBRARIES = {
    "httpx": _CLIENT,
    "httpx2": _CLIENT,
    "requests": _CLIENT,
    "anthropic": _LLM_SDK,
    "openai": _LLM_SDK,
    "google.genai": _Paths(("response.url", "request.url"), ("status_code", "code"), ("details", "body")),
    "aiohttp": _Paths(("request_info.real_url",), ("status",)),
    "urllib": _Paths(("url",), ("code",)),
}


def http_library(error: BaseException) -> str | None:
    """The name of the HTTP library that defines the error's class or one of its bases."""
    return _library_of(type(error))  # type: ignore[arg-type]


@lru_cache(maxsize=512)
def _library_of(error_class: type) -> str | None:
    for cls in error_class.__mro__:
        for library in _LIBRARIES:
            if f"{cls.__module__}.".startswith(f"{library}."):
                return library
    return None


def http_failure(error: BaseException) -> HttpFailure | None:
    """The URL, status and body behind `error`, or None if it tells of no HTTP exchange."""
    library = http_library(error)
    if library is None:
        return None
    paths = _LIBRARIES[library]
    url = _first(error, paths.url, object)
    status = _first(error, paths.status, int)
    body = _first(error, paths.body, bytes | str | Mapping | list)
    failure = HttpFailure(
        url=None if url is None else message_of(url),
        status=int(status) if isinstance(status, int) and 100 <= status <= 599 else None,
        body=None if body is None else _body_text(body),
    )
    return failure if any(failure) else None


def error_body(error: BaseException) -> Mapping[str, Any]:
    """The error object in the response's JSON body, or nothing."""
    failure = http_failure(error)
    data = json_object(failure.body) if failure and failure.body else {}
    return data["error"] if isinstance(data.get("error"), dict) else data


def json_object(body: str | bytes) -> dict[str, Any]:
    try:
        data = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def response_headers(error: BaseException) -> dict[str, str]:
    """The headers of the response behind `error`, with lower-case names."""
    headers: Any = _first(error, ("response.headers", "headers"), object) if http_library(error) else None
    if not hasattr(headers, "items"):
        return {}
    return {str(name).lower(): str(value) for name, value in headers.items()}


def _first(error: BaseException, paths: tuple[str, ...], kind: Any) -> Any:
    values = (peek(error, path) for path in paths)
    return next((value for value in values if value is not None and isinstance(value, kind)), None)


def _body_text(body: object) -> str:
    whole = body if isinstance(body, bytes | str) else json.dumps(body, default=message_of)
    head = whole[:MAX_BODY]
    text = head.decode(errors="replace") if isinstance(head, bytes) else head
    return text if len(whole) <= MAX_BODY else f"{text}<{len(whole) - MAX_BODY} more cut>"
