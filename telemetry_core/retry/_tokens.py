"""A token that is replaced when a server refuses it."""

import threading
from collections.abc import Awaitable, Callable

from ..errors import InvalidOptions, TelemetryError


class NotConnected(TelemetryError):
    """New tokens were refused too. Nothing is sent until `TokenSource.reconnect()`."""

    __module__ = "telemetry_core.retry"
    code = "not_connected"
    platform_code = "unauthorized"


class TokenSource:
    """Supplies `current_attempt().token`, and calls `fetch`, which may be async, when a new one is needed.

    Share one between all the calls that use the token: `@retrying(tokens=source)`.
    """

    def __init__(self, fetch: Callable[[], str | Awaitable[str]], token: str | None = None) -> None:
        if not callable(fetch) or not isinstance(token, str | None):
            raise InvalidOptions("TokenSource takes a function that returns a token, then the current token")
        self.fetch = fetch
        self.token = token
        self.failed = False
        self.fetching = threading.Lock()
        """One call fetches while the others wait, since a refresh token may be good only once."""
        self._refused: list[str] = []

    @property
    def has_expired(self) -> bool:
        """Whether a token was ever refused, so that the next one is a replacement."""
        return bool(self._refused)

    def offer(self, token: str) -> None:
        """Take a freshly fetched token, unless it is one that was refused."""
        if token not in self._refused:
            self.token = token

    def invalidate(self, token: str) -> None:
        self._refused = [*self._refused[-15:], token]
        if self.token == token:  # another call may have replaced it already
            self.token = None

    def reconnect(self, token: str | None = None) -> None:
        """Allow calls again, as after the user has logged in anew."""
        self.token, self.failed, self._refused = token, False, []
