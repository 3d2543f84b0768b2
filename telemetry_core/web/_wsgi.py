"""Middleware for Flask, Bottle and any other WSGI app."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..errors import peek
from ._request import Handling, RouteFinder


def flask_or_bottle_route(environ: dict[str, Any]) -> str | None:
    route: str | None = peek(environ.get("werkzeug.request"), "url_rule.rule")
    return route or peek(environ.get("bottle.route"), "rule")


class WsgiMiddleware:
    """`route` is given the environ, and returns the matched route's pattern: never the concrete path."""

    def __init__(
        self, app: Callable[..., Iterable[bytes]], route: RouteFinder = flask_or_bottle_route
    ) -> None:
        self.app = app
        self._route = route

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        handling = Handling(
            environ, environ.get("REQUEST_METHOD", ""), environ.get("PATH_INFO", ""), self._route
        )

        def start(*args: Any, **kwargs: Any) -> Any:
            handling.find_route()  # Flask has forgotten the request by the time that its body is read
            return start_response(*args, **kwargs)

        with handling:
            body = self.app(environ, start)
        # Servers treat these two specially: they count a list, and hand a file to the kernel.
        is_plain = isinstance(body, list | tuple) or type(body) is environ.get("wsgi.file_wrapper")
        return body if is_plain else _Body(body, handling)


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
                return
            yield piece

    def close(self) -> None:
        if (close := getattr(self._body, "close", None)) is not None:
            with self._handling:
                close()
