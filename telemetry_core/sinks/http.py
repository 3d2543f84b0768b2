"""Posting for remote sinks: verified TLS, proxy variables, no redirects, and only our own headers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, urlsplit

from .._remote.http import ConnectionOptions, Reply, ServerFailed, check_headers

if TYPE_CHECKING:
    from .._remote.http.client import Client

__all__ = ["ConnectionOptions", "Poster", "Reply", "ServerFailed"]


class Poster:
    """Posts bytes to one URL. Raises `ConnectionError` if the server cannot be reached.

    A `user:password@` in the URL is sent as Basic authorization, unless `headers` has its own.
    Making one is cheap, and does not import `ssl`. Call `prepare()` from the sink's own `prepare()`.
    """

    def __init__(
        self, url: str, headers: Mapping[str, str], options: ConnectionOptions | None = None
    ) -> None:
        self._url = _parsed(url)
        check_headers(headers)
        self._headers = dict(headers)
        self._options = (options or ConnectionOptions()).relative_to("")
        self._client: Client | None = None

    def prepare(self) -> None:
        """Import what `post` needs, and read the proxy settings and certificates. Connects to nothing."""
        if self._client is None:
            from .._remote.http.client import Client

            self._client = Client(self._url, self._headers, self._options)

    def post(self, body: bytes) -> Reply:
        self.prepare()
        assert self._client is not None
        return self._client.post(body)


def _parsed(url: str) -> SplitResult:
    """The parser's own errors are not passed on, because they quote the URL, which may hold a password."""
    with suppress(ValueError):
        parts = urlsplit(url)
        has_a_host = re.fullmatch(r"[\w.:%~-]+", parts.hostname or "")
        # In http://ann:12/x@host and http://ann:p@ss/x@host, part of the login passes for the host.
        may_be_a_login = "@" in parts.netloc or re.search(r":\d*$", parts.netloc)
        is_unclear = "@" in parts.fragment or (may_be_a_login and "@" in parts.path + parts.query)
        if parts.scheme in ("http", "https") and has_a_host and parts.port != 0 and not is_unclear:
            return parts
    raise ValueError(
        "the URL must start with http:// or https:// and name a host, with a valid port if any. "
        "Special characters in a password, and an @ in the path or query, must be percent-encoded"
    )
