"""TLS on top of a stream. `ssl` is slow to import, so this is loaded only for an `https` URL or proxy."""

import os
import re
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import certifi

from ..protocol import lasting
from . import CLIENT_CERTIFICATE, ConnectionOptions
from .streams import Stream, StreamFailed

_T = TypeVar("_T")
_CHUNK = 65_536
_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_NAME_MISMATCHES = (62, 64)  # OpenSSL's codes, for a host name and for an IP address
_REFUSES_OUR_CERTIFICATE = re.compile(
    r"ALERT_(\w*CERTIFICATE|UNKNOWN_CA|ACCESS_DENIED|HANDSHAKE_FAILURE|DECRYPT_ERROR)"
)
_SPEAKS_NO_TLS_OF_OURS = re.compile(
    r"WRONG_VERSION|PROTOCOL_VERSION|UNSUPPORTED_PROTOCOL|RECORD_LAYER_FAILURE"
)


class Certificates:
    """Whom we trust and who we are. Making one reads the files, and raises a lasting fault for a bad one."""

    def __init__(self, options: ConnectionOptions) -> None:
        # It checks the certificate and the name, and speaks TLS 1.2 or later.
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.context.hostname_checks_common_name = False
        self.setting = "the option 'ca_certs'"
        """What to check when a server is not trusted."""
        if options.ca_certs is None:
            self.context.load_default_certs()  # honours SSL_CERT_FILE and SSL_CERT_DIR
            variables = [name for name in _BUNDLE_VARIABLES if os.environ.get(name)]
            self.setting += f" or the variable {' or '.join(variables) or 'SSL_CERT_FILE'}"
            # A variable may be left over from another program, so one that leads nowhere is passed over.
            if not any(self._trust(os.environ[name]) for name in variables):
                self._trust(certifi.where())
        elif not self._trust(options.ca_certs):
            raise lasting(StreamFailed("the authorities' certificates cannot be read"), self.setting)
        if options.cert_file or options.key_file:
            try:
                # Without a password, OpenSSL would ask for that of an encrypted key on the terminal.
                self.context.load_cert_chain(options.cert_file or "", options.key_file, password=b"")
            except (OSError, ValueError) as error:
                problem = f"the client certificate and its unencrypted key cannot be read: {error}"
                raise lasting(StreamFailed(problem), CLIENT_CERTIFICATE) from None

    def _trust(self, path: str | os.PathLike[str]) -> bool:
        try:
            if os.path.isdir(path):
                self.context.load_verify_locations(capath=os.path.abspath(path))
            else:
                self.context.load_verify_locations(path)
        except (OSError, ValueError):
            return False
        return True


class Tls:
    """Encrypts in memory, so that OpenSSL never sees the descriptor."""

    def __init__(self, below: Stream, certificates: Certificates, host: str, host_setting: str = "") -> None:
        """`host_setting` is where the host was named, if not by the sink."""
        self._below = below
        self._trust_setting, self._host_setting = certificates.setting, host_setting
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        name = host.rstrip(".")
        self._tls = certificates.context.wrap_bio(self._incoming, self._outgoing, server_hostname=name)
        try:
            self._exchange(self._tls.do_handshake)
        except ssl.SSLError as error:
            failure = self._failure(error)
            if _SPEAKS_NO_TLS_OF_OURS.search(str(error)):
                lasting(failure, host_setting)
            raise failure from error

    def write(self, data: bytes) -> None:
        try:
            self._exchange(self._tls.write, data)
        except ssl.SSLError as error:
            raise self._failure(error) from error

    def read(self, size: int) -> bytes:
        try:
            return self._exchange(self._tls.read, size)
        except ssl.SSLEOFError:  # many servers hang up without TLS's goodbye
            return b""
        except ssl.SSLError as error:
            raise self._failure(error) from error

    def _failure(self, error: ssl.SSLError) -> StreamFailed:
        if isinstance(error, ssl.SSLCertVerificationError):
            failure = StreamFailed(f"the server's certificate is not trusted: {error}")
            if error.verify_code in _NAME_MISMATCHES:
                return lasting(failure, self._host_setting)
            return lasting(failure, self._trust_setting)
        if _REFUSES_OUR_CERTIFICATE.search(str(error)):  # under TLS 1.3, only the first read shows it
            problem = f"the server may want a client certificate, or another one: {error.reason}"
            return lasting(StreamFailed(problem), CLIENT_CERTIFICATE)
        return StreamFailed(str(error))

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
