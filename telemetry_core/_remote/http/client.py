"""The HTTP exchange beneath `Poster`: one POST, directly or through a proxy, and its answer.

urllib3 is not used, because importing it before gevent patches `ssl` breaks the host's own requests.
Nor is `http.client`: the host's tracing libraries add headers and breadcrumbs to it, and it loads slowly.
Making a `Client` imports all that it will need, because the sender thread must import nothing.
"""

from __future__ import annotations

import email.utils  # noqa: F401  (for a date in Retry-After)
import encodings.idna  # noqa: F401  (for looking up a host)
import io
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, quote

from ..protocol import lasting, lasting_setting
from . import CLIENT_CERTIFICATE, ConnectionOptions, Headers, Reply, ServerFailed
from .proxies import Proxy, basic_login, proxy_for
from .streams import Reader, Stream, StreamFailed, Tcp

if TYPE_CHECKING:
    from .tls import Certificates

_MAX_REPLY = 65_536
_MAX_HEADERS = 100
_PORTS = {"http": 80, "https": 443}
_NGINX_WANTS_A_CERTIFICATE = re.compile(rb"<title>400 (No required|The) SSL certificate")


class Client:
    def __init__(self, url: SplitResult, headers: Mapping[str, str], options: ConnectionOptions) -> None:
        self._url, self._options = url, options
        self._idle: list[tuple[Tcp, Stream]] = []
        self._proxy: Proxy | None = None
        self._socks: Proxy | None = None
        self._proxy_fault: ConnectionError | None = None
        try:
            self._proxy = proxy_for(url, options)
            if self._proxy and self._proxy.scheme not in _PORTS:  # beneath HTTP, which need not know of it
                self._socks, self._proxy = self._proxy, None
        except ConnectionError as error:
            self._proxy_fault = error
        self._certificates: Certificates | None = None
        if "https" in (url.scheme, self._proxy and self._proxy.scheme):
            from . import tls

            self._tls = tls
            # Here, because on the sender thread the host could close the files while they are being read.
            with suppress(OSError):  # post() tries again, and reports it
                self._certificates = tls.Certificates(options)

        host = _authority(url).removesuffix(f":{_PORTS[url.scheme]}")
        self._headers = {"Host": host, "Accept-Encoding": "identity", "User-Agent": "telemetry-core"}
        self._headers |= basic_login("Authorization", url.netloc.rpartition("@")[0])
        self._headers |= headers
        path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        self._target = quote(path, safe="%/?:@!$&'()*+,;=")
        if self._proxy and url.scheme == "http":
            self._target = f"http://{host}{self._target}"
            self._headers |= self._proxy.headers

    def post(self, body: bytes) -> Reply:
        if self._proxy_fault:
            raise self._proxy_fault.with_traceback(None)
        try:
            reply = self._exchange(body)
            # These answers are not the receiver's, and must not pass for its judgement of the events.
            if reply.status == 407 and self._proxy:
                raise self._proxy.fault("the proxy answered 407")
            if reply.status == 400 and _NGINX_WANTS_A_CERTIFICATE.search(reply.body):
                problem = "the server wants a valid client certificate"
                raise lasting(ConnectionError(problem), CLIENT_CERTIFICATE)
        except ConnectionError as error:
            if lasting_setting(error) is not None:
                self._certificates = None  # they may have been renewed by the next try
            raise
        return reply

    def _exchange(self, body: bytes) -> Reply:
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
        except StreamFailed:
            raise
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
                tcp.begin_exchange()
                return tcp, stream
            tcp.close()
        return None

    def _connect(self) -> tuple[Tcp, Stream]:
        url, proxy, tcp = self._url, self._proxy, None
        host, port = url.hostname or "", url.port or _PORTS[url.scheme]
        try:
            if proxy:
                tcp = Tcp.open(proxy.host, proxy.port)
            elif self._socks:
                tcp = Tcp.adopt(self._socks.dial(host, port))
            else:
                tcp = Tcp.open(host, port)
            stream: Stream = tcp
            if proxy and proxy.scheme == "https":
                stream = self._secured(stream, proxy.host, proxy.setting)
            if url.scheme == "https":
                if proxy:
                    _open_tunnel(stream, proxy, _authority(url))
                stream = self._secured(stream, host)
        except (OSError, ValueError) as error:
            if tcp is not None:
                tcp.close()
            if lasting_setting(error) is not None:
                raise
            # Not by name: in a URL whose password is not escaped, part of the login passes for the host.
            peer = "proxy" if proxy else "server"
            raise ConnectionError(f"could not connect to the {peer}: {error}") from error
        return tcp, stream

    def _secured(self, stream: Stream, host: str, host_setting: str = "") -> Stream:
        certificates = self._certificates or self._tls.Certificates(self._options)
        self._certificates = certificates
        return self._tls.Tls(stream, certificates, host, host_setting)


def _open_tunnel(stream: Stream, proxy: Proxy, target: str) -> None:
    stream.write(_head("CONNECT", target, {"Host": target} | proxy.headers))
    status = _Response(stream).status
    if status in (401, 403, 405, 407):
        raise proxy.fault(f"the proxy answered {status}")
    if not 200 <= status < 300:
        raise ValueError(f"the proxy answered {status}")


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


def _authority(url: SplitResult) -> str:
    host = (url.hostname or "").encode("idna").decode()
    return (f"[{host}]" if ":" in host else host) + f":{url.port or _PORTS[url.scheme]}"


def _head(method: str, target: str, headers: Mapping[str, str]) -> bytes:
    # Names are not case-sensitive, and of two that are alike the later counts.
    lines = {name.lower(): f"{name}: {value}\r\n" for name, value in headers.items()}
    return f"{method} {target} HTTP/1.1\r\n{''.join(lines.values())}\r\n".encode()
