"""The HTTP exchange beneath `Poster`. It imports `ssl`, so it is loaded only when there is work for it.

urllib3 is not used, because importing it before gevent patches `ssl` breaks the host's own requests.
Nor is `HTTPConnection`, to which the host's tracing libraries add headers and breadcrumbs.
"""

from __future__ import annotations

import encodings.idna  # noqa: F401  (the first request would import it on the sender thread)
import os
import ssl
import sys
import urllib.request
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

import certifi

from .reply import Reply, ServerFailed
from .socks import SCHEMES, socks_dialler
from .streams import DescriptorLost, Reader, Tcp, Tls

_MAX_REPLY = 65_536
_PORTS = {"http": 80, "https": 443}


class Client:
    def __init__(self, url: SplitResult, headers: Mapping[str, str]) -> None:
        self._url = url
        self._proxy = _proxy_for(url)
        self._dial = None
        if self._proxy and self._proxy.scheme in SCHEMES:  # beneath HTTP, which need not know of it
            self._dial, self._proxy = socks_dialler(self._proxy), None
        self._idle: list[tuple[Tcp, Tcp | Tls]] = []
        self._context: ssl.SSLContext | None = None
        self._certifi = certifi.where()
        if "https" in (url.scheme, self._proxy and self._proxy.scheme):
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
            with _response(stream, "POST") as response:
                reply = Reply(response.status, _merged(response.headers), response.read(_MAX_REPLY))
                if response.length and len(reply.body) < _MAX_REPLY:
                    raise HTTPException("the answer was cut short")
                keep = response.isclosed() and not response.will_close
            return reply
        except (DescriptorLost, ssl.SSLError) as error:
            raise ConnectionError(str(error)) from error
        except (OSError, HTTPException) as error:
            raise ServerFailed(f"the server gave no proper answer: {error!r}") from error
        finally:
            if keep:
                self._idle.append((tcp, stream))
            else:
                tcp.close()

    def _reuse(self) -> tuple[Tcp, Tcp | Tls] | None:
        with suppress(IndexError):
            tcp, stream = self._idle.pop()
            if tcp.is_reusable():
                return tcp, stream
            tcp.close()
        return None

    def _connect(self) -> tuple[Tcp, Tcp | Tls]:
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
                with _response(stream, "CONNECT") as response:
                    if response.status != 200:
                        raise HTTPException(f"the proxy answered {response.status}")
                stream = self._secured(stream, self._url)
        except (OSError, HTTPException, ValueError) as error:
            if tcp is not None:
                tcp.close()
            raise ConnectionError(f"could not connect to {first.hostname}: {error}") from error
        return tcp, stream

    def _secured(self, stream: Tcp | Tls, url: SplitResult) -> Tcp | Tls:
        return Tls(stream, self._tls_context(), url.hostname or "") if url.scheme == "https" else stream

    def _tls_context(self) -> ssl.SSLContext:
        if self._context is None:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # checks certificate and name; TLS 1.2 or later
            context.hostname_checks_common_name = False
            context.load_default_certs()  # honours SSL_CERT_FILE and SSL_CERT_DIR
            context.load_verify_locations(os.environ.get("REQUESTS_CA_BUNDLE") or self._certifi)
            self._context = context
        return self._context


def _proxy_for(url: SplitResult) -> SplitResult | None:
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
    return {"proxy-authorization": f"Basic {b64encode(secret.encode()).decode()}"} if secret else {}


def _authority(url: SplitResult) -> str:
    host = (url.hostname or "").encode("idna").decode()
    return (f"[{host}]" if ":" in host else host) + f":{url.port or _PORTS[url.scheme]}"


def _head(method: str, target: str, headers: Mapping[str, str]) -> bytes:
    # Names are not case-sensitive, and of two that are alike the later counts.
    lines = {name.lower(): f"{name}: {value}\r\n" for name, value in headers.items()}
    return f"{method} {target} HTTP/1.1\r\n{''.join(lines.values())}\r\n".encode()


def _response(stream: Tcp | Tls, method: str) -> HTTPResponse:
    response = HTTPResponse(Reader(stream), method=method)  # type: ignore[arg-type]
    response.begin()
    return response


def _merged(headers: Any) -> Any:
    """Join the values of a repeated header, so that `get` gives them all."""
    for name in {name.lower() for name in headers}:
        headers.replace_header(name, ", ".join(headers.get_all(name)))
    return headers
