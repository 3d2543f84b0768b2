"""Posting for remote sinks: verified TLS, proxy variables, no redirects, and only our own headers."""

from __future__ import annotations

import encodings.idna  # noqa: F401  (the first request would import it on the sender thread)
import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import certifi
import urllib3
from urllib3.exceptions import ConnectTimeoutError, NewConnectionError, ProxyError, SSLError
from urllib3.util import create_urllib3_context, parse_url

from ..errors import TelemetryError
from ..errors.waits import retry_after
from .protocols import Rejected, RetryLater
from .sending import is_sending

_TIMEOUT = urllib3.Timeout(connect=5, read=10)
_MAX_REPLY = 65_536
_PROTOCOL_HEADERS = frozenset({"accept", "accept-encoding", "content-length", "host", "proxy-authorization"})
# These speak of the endpoint or of the moment, not of the events, which therefore stay queued.
_NOT_THE_EVENTS_FAULT = frozenset({404, 405, 407, 408, 421, 425})

# Or a host that logs at DEBUG would find our requests on its console.
for _name in ("urllib3.connectionpool", "urllib3.connection", "urllib3.util.retry"):
    logging.getLogger(_name).addFilter(lambda record: not is_sending())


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
    """Posts bytes to one URL. Raises `ConnectionError` if the server cannot be reached."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        target = parse_url(url)
        if target.scheme not in ("http", "https") or not target.host:
            raise ValueError("the URL must start with http:// or https:// and name a host")
        if not all(text.isascii() and text.isprintable() for pair in headers.items() for text in pair):
            raise ValueError("a header holds a line break or a character outside ASCII")
        self._url = url
        self._secure = target.scheme == "https"
        self._headers = {"User-Agent": "telemetry-core", **headers}
        self._proxy = None if proxy_bypass(target.netloc or "") else getproxies().get(target.scheme)
        self._ca_bundle = os.environ.get("REQUESTS_CA_BUNDLE") or (certifi.where() if self._secure else None)
        self._pools: dict[int, urllib3.PoolManager] = {}

    def post(self, body: bytes) -> Reply:
        try:
            with _unseen_by_sentry():
                response = self._pool().urlopen(
                    "POST", self._url, body=body, headers=self._headers, redirect=False, preload_content=False
                )
                reply = Reply(response.status, response.headers, response.read(_MAX_REPLY))
                if len(reply.body) >= _MAX_REPLY:
                    response.close()
                response.release_conn()
        except (NewConnectionError, ConnectTimeoutError, ProxyError, SSLError) as error:
            raise ConnectionError(str(error)) from error
        return reply

    def _pool(self) -> urllib3.PoolManager:
        pid = os.getpid()  # a forked child must not share its parent's sockets
        if pid not in self._pools:
            self._pools = {pid: self._make_pool()}
        return self._pools[pid]

    def _make_pool(self) -> urllib3.PoolManager:
        options: dict[str, Any] = {"retries": False, "timeout": _TIMEOUT}
        if self._secure:
            options["ssl_context"] = context = create_urllib3_context()
            context.load_default_certs()  # honours SSL_CERT_FILE and SSL_CERT_DIR
            context.load_verify_locations(self._ca_bundle)
        pool = _proxy_pool(self._proxy, options) if self._proxy else urllib3.PoolManager(**options)
        allowed = _PROTOCOL_HEADERS | {name.lower() for name in self._headers}
        pool.pool_classes_by_scheme = {
            scheme: _sending_only(allowed, cls) for scheme, cls in pool.pool_classes_by_scheme.items()
        }
        return pool


def _proxy_pool(proxy: str, options: dict[str, Any]) -> urllib3.PoolManager:
    url = parse_url(proxy if "://" in proxy else f"http://{proxy}")
    credentials = urllib3.make_headers(proxy_basic_auth=unquote(url.auth)) if url.auth else None
    return urllib3.ProxyManager(url._replace(auth=None).url, proxy_headers=credentials, **options)


def _sending_only(allowed: frozenset[str], pool_class: Any) -> Any:
    """A pool class that leaves out the headers which the host's tracing libraries add to every request."""

    class Connection(pool_class.ConnectionCls):  # type: ignore[misc]
        def putheader(self, header: str, *values: str) -> None:
            if header.lower() in allowed:
                super().putheader(header, *values)

    return type(pool_class.__name__, (pool_class,), {"ConnectionCls": Connection})


@contextmanager
def _unseen_by_sentry() -> Iterator[None]:
    """The host's sentry-sdk patches `http.client`. Give it a throw-away scope for its breadcrumbs."""
    scopes = sys.modules.get("sentry_sdk.scope")
    if not hasattr(scopes, "use_isolation_scope"):
        yield
        return
    assert scopes is not None
    with scopes.use_isolation_scope(scopes.Scope()), scopes.use_scope(scopes.Scope()):
        yield
