"""The HTTP exchange beneath `Poster`: one POST, directly or through a proxy, and its answer.

urllib3 is not used, because importing it before gevent patches `ssl` breaks the host's own requests.
Nor is `http.client`: the host's tracing libraries add headers and breadcrumbs to it, and it loads slowly.
Making a `Client` imports all that it will need, because the sender thread must import nothing.
"""

from __future__ import annotations

import email.utils  # noqa: F401  (for a date in Retry-After)
import encodings.idna  # noqa: F401  (for looking up a host)
import io
import os
import re
import sys
from binascii import b2a_base64
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

from .reply import Headers, Reply, ServerFailed
from .streams import Reader, Stream, StreamFailed, Tcp

if TYPE_CHECKING:
    from ssl import SSLContext

_MAX_REPLY = 65_536
_MAX_HEADERS = 100
_PORTS = {"http": 80, "https": 443}
_SOCKS_SCHEMES = ("socks4", "socks4a", "socks5", "socks5h")
_SOCKS_TIMEOUT = 5.0


class Client:
    def __init__(self, url: SplitResult, headers: Mapping[str, str]) -> None:
        self._url = url
        self._proxy = _proxy_for(url)
        self._dial = None
        if self._proxy and self._proxy.scheme in _SOCKS_SCHEMES:  # beneath HTTP, which need not know of it
            self._dial, self._proxy = _socks_dialler(self._proxy), None
        self._idle: list[tuple[Tcp, Stream]] = []
        self._context: SSLContext | None = None
        if "https" in (url.scheme, self._proxy and self._proxy.scheme):
            from . import tls

            self._tls = tls
            # Here, because on the sender thread the host could close the files while they are being read.
            with suppress(OSError):  # post() tries again, and reports it
                self._tls_context()

        host = _authority(url).removesuffix(f":{_PORTS[url.scheme]}")
        self._headers = {"Host": host, "Accept-Encoding": "identity", "User-Agent": "telemetry-core"}
        self._headers |= headers
        path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        self._target = quote(path, safe="%/?:@!$&'()*+,;=")
        if self._proxy and url.scheme == "http":
            self._target = f"http://{host}{self._target}"
            self._headers |= _credentials(self._proxy)

    def post(self, body: bytes) -> Reply:
        tcp, stream = self._reuse() or self._connect()
        keep = False
        try:
            headers = self._headers | {"Content-Length": str(len(body))}
            # A server may answer early and hang up.
            with suppress(BrokenPipeError, ConnectionResetError, ConnectionAbortedError):
                stream.write(_head("POST", self._target, headers) + body)
            response = _Response(stream)
            reply = Reply(response.status, response.headers, response.read_body())
            keep = response.leaves_it_open
            return reply
        except StreamFailed as error:
            raise ConnectionError(str(error)) from error
        except (OSError, ValueError) as error:
            raise ServerFailed(f"the server gave no proper answer: {error!r}") from error
        finally:
            if keep:
                self._idle.append((tcp, stream))
            else:
                tcp.close()

    def _reuse(self) -> tuple[Tcp, Stream] | None:
        with suppress(IndexError):
            tcp, stream = self._idle.pop()
            if tcp.is_reusable():
                return tcp, stream
            tcp.close()
        return None

    def _connect(self) -> tuple[Tcp, Stream]:
        first, tcp = self._proxy or self._url, None
        try:
            if first.scheme not in _PORTS:
                raise ValueError("a proxy must speak http, https or SOCKS")
            address = first.hostname or "", first.port or _PORTS[first.scheme]
            tcp = Tcp.adopt(self._dial(*address)) if self._dial else Tcp.open(*address)
            stream = self._secured(tcp, first)
            if self._proxy and self._url.scheme == "https":
                target = _authority(self._url)
                stream.write(_head("CONNECT", target, {"Host": target} | _credentials(self._proxy)))
                status = _Response(stream).status
                if status != 200:
                    raise ValueError(f"the proxy answered {status}")
                stream = self._secured(stream, self._url)
        except (OSError, ValueError) as error:
            if tcp is not None:
                tcp.close()
            raise ConnectionError(f"could not connect to {first.hostname}: {error}") from error
        return tcp, stream

    def _secured(self, stream: Stream, url: SplitResult) -> Stream:
        if url.scheme != "https":
            return stream
        return self._tls.Tls(stream, self._tls_context(), url.hostname or "")

    def _tls_context(self) -> SSLContext:
        if self._context is None:
            self._context = self._tls.verifying_context()
        return self._context


class _Response:
    """An HTTP/1 answer. Making one reads its status and headers. What is malformed raises `ValueError`."""

    def __init__(self, stream: Stream) -> None:
        self._input = io.BufferedReader(Reader(stream))
        self.status = 100
        while self.status < 200:  # an interim answer comes before the real one
            status_line = re.match(r"HTTP/1\.(\d)\s+([1-9]\d\d)(\s|$)", self._read_line())
            if status_line is None:
                raise ValueError("the answer has no status line")
            self.status, self.headers = int(status_line[2]), self._read_headers()
        wants_to_close = "close" in self.headers.get("Connection", "").lower()
        self.leaves_it_open = status_line is not None and status_line[1] != "0" and not wants_to_close
        """Whether the connection can take another request, once the body has been read."""

    def read_body(self) -> bytes:
        """At most `_MAX_REPLY` bytes of it."""
        length = self.headers.get("Content-Length", "").partition(",")[0]  # it may be repeated
        if self.status in (204, 304):
            return b""
        if self.headers.get("Transfer-Encoding", "").lower() == "chunked":
            body = self._read_chunks()
        elif length.isdecimal():
            body = self._read_exactly(min(int(length), _MAX_REPLY))
        else:  # it ends when the server hangs up
            body, self.leaves_it_open = self._input.read(_MAX_REPLY), False
        if len(body) == _MAX_REPLY:
            self.leaves_it_open = False
        return body

    def _read_chunks(self) -> bytes:
        body = b""
        while size := int(self._read_line().partition(";")[0], 16):
            body += self._read_exactly(min(abs(size), _MAX_REPLY - len(body)))
            if len(body) == _MAX_REPLY:
                return body
            self._read_line()
        self._read_headers()  # the trailer
        return body

    def _read_headers(self) -> Headers:
        lines: list[str] = []
        for _ in range(_MAX_HEADERS + 1):
            line = self._read_line()
            if not line:
                return Headers(lines)
            if lines and line[0] in " \t":  # it continues the line before
                line = lines.pop() + line
            lines.append(line)
        raise ValueError("the answer has too many headers")

    def _read_line(self) -> str:
        line = self._input.readline(_MAX_REPLY)
        if len(line) == _MAX_REPLY:
            raise ValueError("a line of the answer is too long")
        return line.decode("latin-1").rstrip("\r\n")

    def _read_exactly(self, size: int) -> bytes:
        data = self._input.read(size)
        if len(data) < size:
            raise ValueError("the answer was cut short")
        return data


def _proxy_for(url: SplitResult) -> SplitResult | None:
    variables = {name.lower() for name in os.environ}
    if sys.platform != "win32" and variables.isdisjoint((f"{url.scheme}_proxy", "all_proxy")):
        return None
    import urllib.request  # slow, and it loads `ssl`

    settings: Any = urllib.request
    proxies, bypass = settings.getproxies, settings.proxy_bypass
    # Asking macOS for its settings can crash a forked child, whether the child asks or its parent did.
    if sys.platform == "darwin":
        proxies, bypass = settings.getproxies_environment, settings.proxy_bypass_environment
    proxy = (found := proxies()).get(url.scheme) or found.get("all")
    if not proxy or bypass(url.netloc.rpartition("@")[2]):
        return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


def _credentials(proxy: SplitResult) -> dict[str, str]:
    secret = unquote(proxy.netloc.rpartition("@")[0])
    encoded = b2a_base64(secret.encode(), newline=False).decode()
    return {"proxy-authorization": f"Basic {encoded}"} if secret else {}


def _authority(url: SplitResult) -> str:
    host = (url.hostname or "").encode("idna").decode()
    return (f"[{host}]" if ":" in host else host) + f":{url.port or _PORTS[url.scheme]}"


def _head(method: str, target: str, headers: Mapping[str, str]) -> bytes:
    # Names are not case-sensitive, and of two that are alike the later counts.
    lines = {name.lower(): f"{name}: {value}\r\n" for name, value in headers.items()}
    return f"{method} {target} HTTP/1.1\r\n{''.join(lines.values())}\r\n".encode()


def _socks_dialler(proxy: SplitResult) -> Callable[[str, int], int]:
    """A function that gives a connected descriptor. Without PySocks it fails, rather than avoid the proxy."""
    try:
        socks = import_module("socks")
    except ImportError:
        socks = None

    def dial(host: str, port: int) -> int:
        if socks is None:
            raise ConnectionError("a SOCKS proxy needs the package PySocks")
        connection = socks.create_connection(
            (host, port),
            _SOCKS_TIMEOUT,
            proxy_type=socks.SOCKS5 if "5" in proxy.scheme else socks.SOCKS4,
            proxy_addr=proxy.hostname,
            proxy_port=proxy.port or 1080,
            proxy_rdns=proxy.scheme[-1] in "ah",
            proxy_username=proxy.username and unquote(proxy.username),
            proxy_password=proxy.password and unquote(proxy.password),
        )
        return int(connection.detach())

    return dial
