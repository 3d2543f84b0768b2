"""TLS on top of a stream. `ssl` is slow to import, so this is loaded only for an `https` URL or proxy."""

import os
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import certifi

from .streams import Stream, StreamFailed

_T = TypeVar("_T")
_CHUNK = 65_536


def verifying_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # checks certificate and name; TLS 1.2 or later
    context.hostname_checks_common_name = False
    context.load_default_certs()  # honours SSL_CERT_FILE and SSL_CERT_DIR
    context.load_verify_locations(os.environ.get("REQUESTS_CA_BUNDLE") or certifi.where())
    return context


class Tls:
    """Encrypts in memory, so that OpenSSL never sees the descriptor."""

    def __init__(self, below: Stream, context: ssl.SSLContext, host: str) -> None:
        self._below = below
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host.rstrip("."))
        self._exchange(self._tls.do_handshake)

    def write(self, data: bytes) -> None:
        try:
            self._exchange(self._tls.write, data)
        except ssl.SSLError as error:
            raise StreamFailed(str(error)) from error

    def read(self, size: int) -> bytes:
        try:
            return self._exchange(self._tls.read, size)
        except ssl.SSLEOFError:  # many servers hang up without TLS's goodbye
            return b""
        except ssl.SSLError as error:
            raise StreamFailed(str(error)) from error

    def _exchange(self, operation: Callable[..., _T], *arguments: object) -> _T:
        while True:
            with suppress(ssl.SSLWantReadError):
                result = operation(*arguments)
                self._below.write(self._outgoing.read())
                return result
            self._below.write(self._outgoing.read())
            if data := self._below.read(_CHUNK):
                self._incoming.write(data)
            else:
                self._incoming.write_eof()
