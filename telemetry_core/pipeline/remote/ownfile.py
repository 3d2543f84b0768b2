"""A descriptor that the host may close behind our back."""

from __future__ import annotations

import os

from ...store.files import open_private


class OwnFile:
    def __init__(self, path: str, flags: int) -> None:
        self.fd = open_private(path, flags)
        self._identity = os.fstat(self.fd)

    def is_ours(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self.fd), self._identity)
        except OSError:
            return False

    def close(self) -> None:
        if self.is_ours():
            os.close(self.fd)
        self.fd = -1
