"""Put our middleware around Django's handlers.

An entry in `MIDDLEWARE` would not do: it would change the host's settings, come too late for a handler that
exists already, and miss what a streamed body raises.
"""

# mypy: disable-error-code="import-untyped"
from __future__ import annotations

from collections.abc import Callable, MutableMapping
from functools import partial, wraps
from typing import Any
from weakref import ref

from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.base import BaseHandler
from django.core.handlers.wsgi import WSGIHandler

from telemetry_core.errors import peek
from telemetry_core.web import AsgiMiddleware, WsgiMiddleware

from .failures import carrier_of, record_response, route_of

_REQUEST = "telemetry.django_request"
"""The key, in the scope or environ, of a weak reference to Django's request."""


def wrap() -> Callable[[], None]:
    """Returns the function that undoes it."""
    undos = [
        _replace(WSGIHandler, "__call__", _serve_wsgi),
        _replace(BaseHandler, "get_response", _respond),
        _replace(ASGIHandler, "__call__", _serve_asgi, is_async=True),
        _replace(BaseHandler, "get_response_async", _respond_async, is_async=True),
    ]

    def unwrap() -> None:
        for undo in undos:
            undo()

    return unwrap


def _replace(cls: type, name: str, around: Callable[..., Any], is_async: bool = False) -> Callable[[], None]:
    original = vars(cls)[name]
    target: Callable[..., Any] = partial(around, original)

    def method(*args: Any, **kwargs: Any) -> Any:
        return target(*args, **kwargs)

    async def async_method(*args: Any, **kwargs: Any) -> Any:  # servers look at this to tell ASGI 3 from 2
        return await target(*args, **kwargs)

    def undo() -> None:
        nonlocal target
        target = original  # if another library has wrapped our wrapper, it stays and does nothing
        if vars(cls).get(name) is wrapper:
            setattr(cls, name, original)

    wrapper = wraps(original)(async_method if is_async else method)
    setattr(cls, name, wrapper)
    return undo


def _serve_wsgi(original: Any, handler: Any, environ: dict[str, Any], start_response: Any) -> Any:
    response = None

    def app(environ: dict[str, Any], start_response: Any) -> Any:
        nonlocal response
        response = original(handler, environ, start_response)
        return response

    body = WsgiMiddleware(app, _route)(environ, start_response)
    # Only a stream runs more of the app's code. Otherwise the caller gets Django's own object.
    return body if peek(response, "streaming") else response


async def _serve_asgi(original: Any, handler: Any, scope: Any, receive: Any, send: Any) -> None:
    await AsgiMiddleware(partial(original, handler), _route)(scope, receive, send)


def _respond(original: Any, handler: Any, request: Any) -> Any:
    carrier_of(request)[_REQUEST] = ref(request)
    response = original(handler, request)
    record_response(request, response)
    return response


async def _respond_async(original: Any, handler: Any, request: Any) -> Any:
    carrier_of(request)[_REQUEST] = ref(request)
    response = await original(handler, request)
    record_response(request, response)
    return response


def _route(carrier: MutableMapping[str, Any]) -> str | None:
    return route_of(carrier[_REQUEST]()) if _REQUEST in carrier else None
