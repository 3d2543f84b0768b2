"""Posting for remote sinks: verified TLS, proxy variables, no redirects, and only our own headers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from .._remote.http.reply import Reply, ServerFailed

if TYPE_CHECKING:
    from .._remote.http.client import Client

__all__ = ["Poster", "Reply", "ServerFailed"]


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
        self._client: Client | None = None

    def prepare(self) -> None:
        """Import what `post` needs, and read the proxy settings and certificates. Connects to nothing."""
        if self._client is None:
            from .._remote.http.client import Client

            self._client = Client(self._url, self._headers)

    def post(self, body: bytes) -> Reply:
        self.prepare()
        assert self._client is not None
        return self._client.post(body)
