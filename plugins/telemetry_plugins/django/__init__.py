"""Record the errors of a Django project, on WSGI and ASGI.

Our middleware goes around Django's handlers. An entry in `MIDDLEWARE` would not do: it would change the
host's settings, come too late for a handler that exists already, and miss what a streamed body raises.
A failed request is recorded as its exception or, if it had none, as its status.

Starting reads no setting, so `configure()` may be called from `settings.py`.
"""

# mypy: disable-error-code="import-untyped"
from __future__ import annotations

import logging
import sys
from collections.abc import Callable, MutableMapping
from contextlib import ExitStack
from functools import partial, wraps
from typing import Any
from weakref import ref

from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.base import BaseHandler
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import got_request_exception
from django.http import UnreadablePostError

from telemetry_core import Safe, log
from telemetry_core.bridge import attach_once, leave_out
from telemetry_core.config import Config
from telemetry_core.errors import is_abort, peek
from telemetry_core.event import Event, Request
from telemetry_core.hooks import hookimpl
from telemetry_core.web import EVENT_ID, AsgiMiddleware, WsgiMiddleware
from telemetry_plugins._support import keep_originals, long_life

from . import project


@hookimpl
def telemetry_start(config: Config) -> Callable[[], None]:
    keep_originals(config.packages, with_neighbours=True)  # which of those are its apps is known only later
    long_life.expect()
    return attach_once(_attach)


@hookimpl
def telemetry_packages() -> list[str] | None:
    return project.own_packages()


def _attach(undo: ExitStack) -> None:
    undo.callback(_wrap_handlers())
    undo.callback(leave_out(_is_logged_response))
    got_request_exception.connect(_record_exception)
    undo.callback(got_request_exception.disconnect, _record_exception)


_REQUEST = "telemetry.django_request"
"""The key, in the scope or environ, of a weak reference to Django's request."""


def _wrap_handlers() -> Callable[[], None]:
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
            _carrier_of(request)[_REQUEST] = ref(request)
        response = respond(self, request)
        if is_on:
            _record_response(request, response)
        return response

    async def get_response_async(self: Any, request: Any) -> Any:
        if is_on:
            _carrier_of(request)[_REQUEST] = ref(request)
        response = await respond_async(self, request)
        if is_on:
            _record_response(request, response)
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
    return _route_of(carrier[_REQUEST]()) if _REQUEST in carrier else None


_EXPLAINED = "telemetry.explained"
"""A key in the scope or environ: an exception accounts for this request's 500. The middleware heeds it."""


def _record_exception(request: object = None, **signal: object) -> None:
    """Receives `got_request_exception`, which Django does not send for what it answers with a 4xx."""
    error, carrier = sys.exception(), _carrier_of(request)
    if error is None:
        return
    carrier[_EXPLAINED] = True
    if isinstance(error, UnreadablePostError):
        log.info(Safe("the client disconnected"))
    elif not is_abort(error):
        _record(request, "unhandled error in a request", error)


def _record_response(request: object, response: object) -> None:
    """A 5xx is an error of its own, unless the request has recorded one that explains it."""
    status, carrier = peek(response, "status_code"), _carrier_of(request)
    is_explained = _EXPLAINED in carrier or EVENT_ID in carrier
    if isinstance(status, int) and 500 <= status <= 599 and not is_explained:
        _record(request, f"responded with status {int(status)}", None)


def _is_logged_response(record: logging.LogRecord) -> bool:
    """Whether Django is logging a response as an error. It is recorded already, or is the client's fault."""
    is_djangos = f"{record.name}.".startswith(("django.request.", "django.security.", "django.server."))
    return is_djangos and record.levelno >= logging.ERROR and hasattr(record, "status_code")


def _carrier_of(request: object) -> MutableMapping[str, Any]:
    """The request's ASGI scope or WSGI environ."""
    found = (peek(request, name) for name in ("scope", "environ"))
    return next((carrier for carrier in found if isinstance(carrier, dict)), {})


def _route_of(request: object) -> str | None:
    """Not attested, because a URLconf can be built from data. The splitter decides what of it leaves."""
    route = peek(request, "resolver_match.route")
    return f"/{route.removeprefix('^')}" if isinstance(route, str) else None


def _record(request: object, message: str, error: BaseException | None) -> None:
    if event_id := log.emit("error", Safe(message), error, {}, None, partial(_annotate, request)):
        _carrier_of(request).setdefault(EVENT_ID, event_id)


def _annotate(request: object, event: Event) -> None:
    """The middleware adds the request too, but Django's test client does not pass through it."""
    event.handled = event.exception is None
    if request is not None:
        event.request = Request(peek(request, "method"), _route_of(request), peek(request, "path"))
