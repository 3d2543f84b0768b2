"""The web request in which an event happened."""

from __future__ import annotations

from .text import clean

_METHODS = frozenset(
    {"CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "QUERY", "TRACE"}
)


class Request:
    """`method` and `route` may leave the machine. `path` may not."""

    __slots__ = ("method", "path", "route")

    def __init__(self, method: object, route: object, path: object) -> None:
        # A client chose it.
        self.method = method if isinstance(method, str) and method in _METHODS else "_OTHER"
        self.route = clean(route) if type(route) is str else None
        self.path = clean(path) if isinstance(path, str) else None
