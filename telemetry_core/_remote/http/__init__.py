"""Posting bytes over HTTP, in a way that stands up to forks, green threads and other libraries' patches.

Here is what a sink gives and gets: how to reach a server, and what its answer means for the events.
The rest of the package, from `client` down, is loaded only at the first error.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from ..._base import TelemetryError
from ..._base.backoff import retry_after
from ..protocol import Rejected, RetryLater, lasting

CLIENT_CERTIFICATE = "the options 'cert_file' and 'key_file'"

# These speak of the endpoint or of the moment, not of the events, which therefore stay queued.
_NOT_THE_EVENTS_FAULT = frozenset({404, 405, 407, 408, 421, 425})
_WRONG_ADDRESS = frozenset({301, 308, 404, 405})


class ConnectionOptions(Struct, frozen=True, kw_only=True):
    """How a `Poster` reaches its server. A plugin's own options can inherit these."""

    proxy: str | None = None
    """In place of the proxy variables. An empty string means no proxy."""
    proxy_headers: Mapping[str, str] = {}
    ca_certs: Path | None = None
    """A file or a hashed directory with the only authorities to trust."""
    cert_file: Path | None = None
    key_file: Path | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # a proxy's URL may hold a password

    def relative_to(self, directory: str) -> Self:
        """With absolute paths, since the files are read later, when the program may have moved."""
        paths = {}
        for name in ("ca_certs", "cert_file", "key_file"):
            path = getattr(self, name)
            if path is not None:
                with suppress(OSError):  # the working directory is gone
                    paths[name] = Path(os.path.abspath(os.path.join(directory, path)))
        return replace(self, **paths)


class ServerFailed(TelemetryError):
    """The server answered, and neither took the events nor refused them for good."""

    __module__ = "telemetry_core.sinks.http"
    code = "server_failed"


class Headers(Mapping[str, str]):
    """An answer's headers. Names are not case-sensitive, and the values of a repeated one are joined."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._names: dict[str, str] = {}
        self._values: dict[str, list[str]] = {}
        for line in lines:
            name, _, value = line.partition(":")
            self._names.setdefault(name.lower(), name)
            self._values.setdefault(name.lower(), []).append(value.strip())

    def __getitem__(self, name: str) -> str:
        return ", ".join(self._values[name.lower()])

    def __iter__(self) -> Iterator[str]:
        return iter(self._names.values())

    def __len__(self) -> int:
        return len(self._names)


def check_headers(headers: Mapping[str, str]) -> None:
    """Raise `ValueError` for headers that a request cannot carry. It quotes none of them."""
    if not all(text.isascii() and text.isprintable() for pair in headers.items() for text in pair):
        raise ValueError("a header holds a line break or a character outside ASCII")
    if not all(re.fullmatch(r"[^:\s]+", name) for name in headers):
        raise ValueError("a header's name is empty, or holds a colon or a space")


class Reply(NamedTuple):
    """What `Poster.post` returns. `body` is cut at 64 KB."""

    status: int
    headers: Mapping[str, str]
    body: bytes

    def raise_unless_accepted(self, default_pause: float | None = 60.0) -> None:
        """Raise what `RemoteSink.send` should raise for this status. `default_pause` is for a bare 429."""
        said = f"the server answered {self.status}"
        if 200 <= self.status < 300:
            return
        after = retry_after(self.headers)
        if self.status in (401, 403):
            raise PermissionError(said)
        if self.status == 429 or (self.status in (502, 503, 504) and after is not None):
            raise RetryLater(default_pause if after is None else after)
        if 400 <= self.status < 500 and self.status not in _NOT_THE_EVENTS_FAULT:
            raise Rejected(said)
        if self.status < 400:
            said += ", a redirect, which is never followed"
        if self.status in _WRONG_ADDRESS:
            raise lasting(ServerFailed(said))
        raise ServerFailed(said)

    def raise_if_web_page(self) -> None:
        """For a server that never answers with one. It is then a hotel's login page, perhaps."""
        if self.body.lstrip().startswith(b"<"):
            raise ServerFailed("the answer is a web page, and not the server's")
