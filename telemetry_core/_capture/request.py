"""The web request in which an event happened."""

from __future__ import annotations

from .text import clean
from .values import Safe

_METHODS = frozenset(
    {"CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "QUERY", "TRACE"}
)


class Request:
    """`method` may leave the machine, and so may what the program spells out of `route`. `path` may not."""

    __slots__ = ("attested_route", "method", "path", "route")

    def __init__(self, method: object, route: object, path: object) -> None:
        # A client can send any text as the method.
        self.method = method if isinstance(method, str) and method in _METHODS else "_OTHER"
        self.attested_route = type(route) is Safe
        route = route.value if isinstance(route, Safe) else route
        self.route = clean(route) if type(route) is str else None
        self.path = clean(path) if isinstance(path, str) else None
