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
    """Returns the function that undoes it.

    Each wrapper has the signature of Django's method, and is async where that is. Servers depend on both:
    uvicorn takes an app that can be called without arguments for a factory.
    """
    serve_wsgi, serve_asgi = WSGIHandler.__call__, ASGIHandler.__call__
    respond, respond_async = BaseHandler.get_response, BaseHandler.get_response_async
    is_on = True

    def wsgi(self: Any, environ: dict[str, Any], start_response: Any) -> Any:
        app = partial(serve_wsgi, self)
        return _serve_wsgi(app, environ, start_response) if is_on else app(environ, start_response)

    async def asgi(self: Any, scope: Any, receive: Any, send: Any) -> None:
        app = partial(serve_asgi, self)
        await (AsgiMiddleware(app, _route) if is_on else app)(scope, receive, send)

    def get_response(self: Any, request: Any) -> Any:
        if is_on:
            carrier_of(request)[_REQUEST] = ref(request)
        response = respond(self, request)
        if is_on:
            record_response(request, response)
        return response

    async def get_response_async(self: Any, request: Any) -> Any:
        if is_on:
            carrier_of(request)[_REQUEST] = ref(request)
        response = await respond_async(self, request)
        if is_on:
            record_response(request, response)
        return response

    changes: list[tuple[type, str, Any, Any]] = [
        (WSGIHandler, "__call__", serve_wsgi, wsgi),
        (ASGIHandler, "__call__", serve_asgi, asgi),
        (BaseHandler, "get_response", respond, get_response),
        (BaseHandler, "get_response_async", respond_async, get_response_async),
    ]
    for cls, name, original, wrapper in changes:
        setattr(cls, name, wraps(original)(wrapper))

    def unwrap() -> None:
        nonlocal is_on
        is_on = False  # a wrapper that another library has wrapped in turn stays, and does nothing
        for cls, name, original, wrapper in changes:
            if getattr(cls, name) is wrapper:
                setattr(cls, name, original)

    return unwrap


def _serve_wsgi(django: Any, environ: dict[str, Any], start_response: Any) -> Any:
    response = None

    def app(environ: dict[str, Any], start_response: Any) -> Any:
        nonlocal response
        response = django(environ, start_response)
        return response

    body = WsgiMiddleware(app, _route)(environ, start_response)
    # Only a stream runs more of the app's code. Otherwise the caller gets Django's own object.
    return body if peek(response, "streaming") else response


def _route(carrier: MutableMapping[str, Any]) -> str | None:
    return route_of(carrier[_REQUEST]()) if _REQUEST in carrier else None
