"""ASGI and WSGI middleware. Standard library only."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, MutableMapping
from types import GeneratorType
from typing import Any

from .._base import peek
from ._lifespan import Lifespan
from ._request import EVENT_ID, Handling, RouteFinder

__all__ = ["EVENT_ID", "AsgiMiddleware", "WsgiMiddleware"]


_RESPONSE_STARTS = ("http.response.start", "websocket.http.response.start")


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

    async def __call__(self, scope: MutableMapping[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            await Lifespan(receive, send).run(self.app, scope)
        elif scope["type"] in ("http", "websocket"):
            await self._serve(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    async def _serve(self, scope: MutableMapping[str, Any], receive: Any, send: Any) -> None:
        handling = Handling(scope, scope.get("method", "GET"), scope.get("path", ""), self._route)

        async def watched_send(message: Any) -> None:
            if message.get("type") in _RESPONSE_STARTS:
                handling.responding(message.get("status"))
            try:
                await send(message)
            except OSError as error:  # how a server says that the client has gone, since ASGI 2.4
                handling.send_failed(error)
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

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        method, path = environ.get("REQUEST_METHOD", ""), environ.get("PATH_INFO", "")
        handling = Handling(environ, method, path, self._route)

        def start(status: Any, *args: Any, **kwargs: Any) -> Any:
            handling.find_route()  # Flask has forgotten the request by the time that its body is read
            exc_info = args[1] if len(args) > 1 else kwargs.get("exc_info")
            handling.responding(_code_of(status), exc_info[1] if exc_info else None)
            return start_response(status, *args, **kwargs)

        with handling:
            body = self.app(environ, start)
            if not isinstance(body, GeneratorType):  # which has yet to do the app's work
                handling.finish()
        # Servers treat these two specially: they count a list, and hand a file to the kernel.
        is_plain = isinstance(body, list | tuple) or type(body) is environ.get("wsgi.file_wrapper")
        return body if is_plain else _Body(body, handling)


def _code_of(status: object) -> int | None:
    """The number in a status line such as `503 Service Unavailable`."""
    return int(status[:3]) if isinstance(status, str) and status[:3].isdecimal() else None


class _Body:
    """A streamed body runs the app's code too, piece by piece, perhaps between other requests' pieces."""

    def __init__(self, body: Iterable[bytes], handling: Handling) -> None:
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
