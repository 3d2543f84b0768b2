"""Middleware for FastAPI, Starlette and any other ASGI app."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from ..errors import peek
from ._request import Handling, RouteFinder


def starlette_route(scope: MutableMapping[str, Any]) -> str | None:
    with_prefix = scope.get("fastapi", {}).get("effective_route_context")  # of an included router
    route: str | None = peek(with_prefix, "path") or peek(scope.get("route"), "path")
    return route


class AsgiMiddleware:
    """`route` is given the scope, and returns the matched route's pattern: never the concrete path."""

    def __init__(self, app: Callable[..., Awaitable[None]], route: RouteFinder = starlette_route) -> None:
        self.app = app
        self._route = route

    async def __call__(self, scope: MutableMapping[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] not in ("http", "websocket"):
            await self.app(scope, receive, send)
            return
        with Handling(scope, scope.get("method", "GET"), scope.get("path", ""), self._route):
            await self.app(scope, receive, send)
