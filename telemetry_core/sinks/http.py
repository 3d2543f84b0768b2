"""Posting for remote sinks: verified TLS, proxy variables, no redirects, and only our own headers."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from .._remote.protocol import Rejected, RetryLater
from .._remote.waits import retry_after
from ..errors import TelemetryError

if TYPE_CHECKING:
    from .._remote.http_client import Client

# These speak of the endpoint or of the moment, not of the events, which therefore stay queued.
_NOT_THE_EVENTS_FAULT = frozenset({404, 405, 407, 408, 421, 425})


class ServerFailed(TelemetryError):
    """The server answered, and neither took the events nor refused them for good."""

    code = "server_failed"


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    def raise_unless_accepted(self, default_pause: float | None = 60.0) -> None:
        """Raise what `RemoteSink.send` should raise for this status. `default_pause` is for a bare 429."""
        said = f"the server answered {self.status}"
        after = retry_after(self.headers)
        if 200 <= self.status < 300:
            return
        if self.status in (401, 403):
            raise PermissionError(said)
        if self.status == 429 or (self.status == 503 and after is not None):
            raise RetryLater(default_pause if after is None else after)
        if 400 <= self.status < 500 and self.status not in _NOT_THE_EVENTS_FAULT:
            raise Rejected(said)
        raise ServerFailed(said + (", a redirect, which is never followed" if self.status < 400 else ""))


class Poster:
    """Posts bytes to one URL. Raises `ConnectionError` if the server cannot be reached.

    Making one is cheap, and does not import `ssl`. Call `prepare()` from the sink's own `prepare()`.
    """

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._url = target = urlsplit(url)
        if target.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:%~-]+", target.hostname or ""):
            raise ValueError("the URL must start with http:// or https:// and name a host")
        if target.port == 0:  # reading it raises ValueError for any other bad port
            raise ValueError("the URL's port must not be 0")
        if not all(text.isascii() and text.isprintable() for pair in headers.items() for text in pair):
            raise ValueError("a header holds a line break or a character outside ASCII")
        if not all(re.fullmatch(r"[^:\s]+", name) for name in headers):
            raise ValueError("a header's name is empty, or holds a colon or a space")
        self._headers = dict(headers)
        self._pid = os.getpid()
        self._client: Client | None = None

    def prepare(self) -> None:
        """Import what `post` needs, and read the proxy settings and certificates. Connects to nothing."""
        if self._client is None:
            from .._remote.http_client import Client

            self._client = Client(self._url, self._headers, forked=os.getpid() != self._pid)

    def post(self, body: bytes) -> Reply:
        self.prepare()
        assert self._client is not None
        return self._client.post(body)
