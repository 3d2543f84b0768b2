"""ASGI and WSGI middleware. Standard library only.

Both give each request a `_Handling`, which is its context and decides what its failure is recorded as.
"""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, MutableMapping
from types import GeneratorType, TracebackType
from typing import Any

from . import log
from ._base import ignoring, is_abort, peek
from ._capture import LEVELS, NOWHERE, Event, Request, Safe, earlier_sighting, note_sighting, sighting_of
from ._capture.duplicates import left_out
from ._capture.emit import trail
from ._system.process import long_life

__all__ = ["EVENT_ID", "AsgiMiddleware", "WsgiMiddleware"]

EVENT_ID = "telemetry.event_id"
"""The key, in the ASGI scope or the WSGI environ, of the id of the request's latest error."""

_HANDLING = "telemetry.handling"
"""The key by which a middleware finds another that is around it."""
_EXPLAINED = "telemetry.explained"
"""The key that says that something which is no error, such as a disconnect, accounts for a 5xx."""
_DISCONNECTS = {
    ("starlette.requests", "ClientDisconnect"),
    ("starlette.websockets", "WebSocketDisconnect"),
}

RouteFinder = Callable[[Any], "str | Safe | None"]


class _Handling(log.unit_of_work):
    """Enter it around each piece of work for one request. It records what escapes, and lets it go on.

    A 5xx is a failure too, unless the request has recorded an error. Its exception is recorded at once, since
    the framework may clear the traceback. A bare status waits for `finish`, as an exception may yet escape.
    """

    def __init__(self, carrier: MutableMapping[str, Any], method: str, path: str, route: RouteFinder) -> None:
        super().__init__(self._annotate)
        self._carrier, self._method, self._path, self._route = carrier, method, path, route
        self._pattern: str | Safe | None = None
        self._around: _Handling | None = None
        self._recorded_inside: BaseException | None = None
        self.send_error: OSError | None = None
        self._status = 0
        self._answered: tuple[Exception, str | None] | None = None
        """The exception that was recorded for a 5xx, and its event's id."""
        self._servers_error: BaseException | None = None
        """What the caller was handling on entry, which says nothing about this request."""
        if _HANDLING in carrier:
            self._trail = trail.get()  # the request began further out

    def __enter__(self) -> None:
        super().__enter__()
        self._servers_error = sys.exception()
        self._around = self._carrier.get(_HANDLING)
        self._carrier[_HANDLING] = self

    def __exit__(self, cls: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            if isinstance(error, Exception) and not is_abort(error):
                self._record(error)
            if error is not None:
                self.finish()
        finally:
            self._recorded_inside = self.send_error = self._servers_error = None  # exceptions hold frames
            if self._around is None:
                self._carrier.pop(_HANDLING, None)
            else:
                self._carrier[_HANDLING] = self._around
            super().__exit__(cls, error, traceback)

    def responding(self, status: object, uncaught: object = None) -> None:
        """The app begins its response. `uncaught` is the exception that it gives as the reason, if any."""
        self._status = int(status) if isinstance(status, int) and 500 <= status <= 599 else 0
        if not self._status or self._answered:
            return
        error = sys.exception() if uncaught is None else uncaught
        if not isinstance(error, Exception) or error is self._servers_error or is_abort(error):
            return
        # An error that the request logged earlier does not account for one that nobody has caught.
        is_news = error is uncaught and error is not self._recorded_inside and not sighting_of(error)
        if is_news or not self._is_explained():
            self._answered = error, self._record(error)

    def finish(self) -> None:
        """No exception is to be expected any more."""
        if self._status and not self._is_explained():
            log.emit("error", Safe(f"responded with status {self._status}"), None, {}, None)
        self._status, self._answered = 0, None

    def find_route(self) -> str | Safe | None:
        """Asked for late, because the app's router finds it after us."""
        with ignoring(Exception):
            self._pattern = self._route(self._carrier) or self._pattern
        return self._pattern

    def _is_explained(self) -> bool:
        return EVENT_ID in self._carrier or _EXPLAINED in self._carrier

    def _record(self, error: Exception) -> str | None:
        if self._around is not None:
            self._around._recorded_inside = error
        answered, answered_id = self._answered or (None, None)
        if error is self._recorded_inside or error is answered:
            return None
        if self._is_disconnect(error):
            self._publish(_EXPLAINED, True)
            _note_disconnect(error)
            return None

        def annotate(event: Event) -> None:
            event.handled = False
            if answered is not None and _wraps(error, answered):
                event.same_as = answered_id

        return log.emit("error", Safe("unhandled error in a request"), error, {}, None, annotate)

    def _is_disconnect(self, error: BaseException) -> bool:
        if isinstance(error, BaseExceptionGroup):
            return all(self._is_disconnect(member) or is_abort(member) for member in error.exceptions)
        names = {(cls.__module__, cls.__name__) for cls in type(error).__mro__}
        return error is self.send_error or not names.isdisjoint(_DISCONNECTS)

    def _annotate(self, event: Event) -> None:
        event.request = Request(self._method, self.find_route(), self._path)
        if LEVELS[event.level] >= LEVELS["error"]:
            earlier = earlier_sighting(event)
            self._publish(EVENT_ID, earlier.first_id if earlier else event.same_as or event.id)

    def _publish(self, key: str, value: object) -> None:
        self._carrier[key] = value
        if self._around is not None:  # a router in between may have copied the scope
            self._around._publish(key, value)


def _wraps(error: BaseException, inner: BaseException) -> bool:
    """Whether `error` only passes `inner` on: it was raised from it, or is a group of nothing else."""
    if isinstance(error, BaseExceptionGroup):
        return all(_wraps(member, inner) for member in error.exceptions)
    return error is inner or error.__cause__ is inner


def _note_disconnect(error: Exception) -> None:
    """The server may yet log the exception as an error. This makes that a repeat, which is not sent."""
    event = Event("info", "the client disconnected", error, {}, NOWHERE)
    event.id = log.info(Safe(event.message)) or event.id
    event.handled = False
    note_sighting(error, event, is_sent=True)


_LAST_WORDS = ("Application startup failed. Exiting.", "Application shutdown failed. Exiting.")


class _Lifespan:
    """One run of the lifespan protocol."""

    def __init__(self, receive: Any, send: Any) -> None:
        self._receive, self._send = receive, send
        self._stage: str | None = None
        self._event_id: str | None = None

    async def run(self, app: Callable[..., Awaitable[None]], scope: Mapping[str, Any]) -> None:
        try:
            await app(scope, self.receive, self.send)
        except Exception as error:
            self._record(error)
            raise

    async def receive(self) -> Any:
        message = await self._receive()
        self._stage = "shut down" if message.get("type") == "lifespan.shutdown" else "start"
        return message

    async def send(self, message: Mapping[str, Any]) -> None:
        if message.get("type") not in ("lifespan.startup.failed", "lifespan.shutdown.failed"):
            await self._send(message)
            return
        self._record(sys.exception())  # now, because the server may exit as soon as it is told
        if self._event_id and _is_uvicorn_giving_up not in left_out:
            left_out.append(_is_uvicorn_giving_up)
        with log.unit_of_work(self._mark_as_repeat):  # the server logs the message, a traceback as text
            await self._send(message)

    def _record(self, error: BaseException | None) -> None:
        # To raise before receiving anything is how an app says that it has no lifespan.
        if self._stage and not self._event_id and isinstance(error, Exception) and not is_abort(error):
            message = Safe(f"the app failed to {self._stage}")
            self._event_id = log.emit("error", message, error, {}, None, log.unhandled)

    def _mark_as_repeat(self, event: Event) -> None:
        event.same_as = self._event_id


def _is_uvicorn_giving_up(record: Any) -> bool:
    """It says so in another task, at the level of an error, after the failure has been recorded."""
    return record.name == "uvicorn.error" and type(record.msg) is str and record.msg in _LAST_WORDS


def _starlette_route(scope: MutableMapping[str, Any]) -> str | None:
    with_prefix = scope.get("fastapi", {}).get("effective_route_context")  # of an included router
    route: str | None = peek(with_prefix, "path") or peek(scope.get("route"), "path")
    return route


class AsgiMiddleware:
    """Records the errors of FastAPI, Starlette or any other ASGI app, each with its request.

    `route` is given the scope, and returns the matched route's pattern: never the concrete path.
    """

    def __init__(self, app: Callable[..., Awaitable[None]], route: RouteFinder = _starlette_route) -> None:
        self.app = app
        self._route = route
        long_life.expect()

    async def __call__(self, scope: MutableMapping[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            await _Lifespan(receive, send).run(self.app, scope)
        elif scope["type"] in ("http", "websocket"):
            await self._serve(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    async def _serve(self, scope: MutableMapping[str, Any], receive: Any, send: Any) -> None:
        handling = _Handling(scope, scope.get("method", "GET"), scope.get("path", ""), self._route)

        async def watched_send(message: Any) -> None:
            if message.get("type") in ("http.response.start", "websocket.http.response.start"):
                handling.responding(message.get("status"))
            try:
                await send(message)
            except OSError as error:  # how a server says that the client has gone, since ASGI 2.4
                handling.send_error = error
                raise

        with handling:
            await self.app(scope, receive, watched_send)
            handling.finish()


def _flask_or_bottle_route(environ: dict[str, Any]) -> str | None:
    route: str | None = peek(environ.get("werkzeug.request"), "url_rule.rule")
    return route or peek(environ.get("bottle.route"), "rule")


class WsgiMiddleware:
    """Records the errors of Flask, Bottle or any other WSGI app, each with its request.

    `route` is given the environ, and returns the matched route's pattern: never the concrete path.
    """

    def __init__(
        self, app: Callable[..., Iterable[bytes]], route: RouteFinder = _flask_or_bottle_route
    ) -> None:
        self.app = app
        self._route = route
        long_life.expect()

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        method, path = environ.get("REQUEST_METHOD", ""), environ.get("PATH_INFO", "")
        handling = _Handling(environ, method, path, self._route)

        def start(status: Any, *args: Any, **kwargs: Any) -> Any:
            handling.find_route()  # Flask has forgotten the request by the time that its body is read
            exc_info = args[1] if len(args) > 1 else kwargs.get("exc_info")
            code = int(status[:3]) if isinstance(status, str) and status[:3].isdecimal() else None
            handling.responding(code, exc_info[1] if exc_info else None)
            return start_response(status, *args, **kwargs)

        with handling:
            body = self.app(environ, start)
            if not isinstance(body, GeneratorType):  # which has yet to do the app's work
                handling.finish()
        # Servers treat these two specially: they count a list, and hand a file to the kernel.
        is_plain = isinstance(body, list | tuple) or type(body) is environ.get("wsgi.file_wrapper")
        return body if is_plain else _Body(body, handling)


class _Body:
    """A streamed body runs the app's code too, piece by piece, perhaps between other requests' pieces."""

    def __init__(self, body: Iterable[bytes], handling: _Handling) -> None:
        self._body = body
        self._handling = handling

    def __iter__(self) -> Iterator[bytes]:
        with self._handling:
            pieces = iter(self._body)
        while True:
            with self._handling:
                piece = next(pieces, None)
                if piece is None:
                    self._handling.finish()
                    return
            yield piece

    def close(self) -> None:
        with self._handling:
            if (close := getattr(self._body, "close", None)) is not None:
                close()
            self._handling.finish()
