"""The settings that say how to reach a server."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

CLIENT_CERTIFICATE = "the options 'cert_file' and 'key_file'"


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
