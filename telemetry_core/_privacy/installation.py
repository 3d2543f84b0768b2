"""Random numbers that an installation keeps: its id, which may leave, and its secret, which never does."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .._base import ignoring
from .._system.files import open_private, remove

_NAME = "installation.v1"
_SECRET = "secret.v1"
_SECRET_OF_THIS_RUN = os.urandom(16)
_ID = re.compile(rb"[0-9a-f]{32}")


def installation_id(directory: Path) -> str | None:
    """What lets a server count installations. None if the directory cannot keep it."""
    return _kept(directory / _NAME)


def installation_secret(directory: Path) -> bytes:
    """The key for hashes of what must not be guessed."""
    kept = _kept(directory / _SECRET)
    return bytes.fromhex(kept) if kept else _SECRET_OF_THIS_RUN


def _kept(file_path: Path) -> str | None:
    """Processes that race all append a number, and the first one counts."""
    path, flags = str(file_path), os.O_RDWR | os.O_CREAT | os.O_APPEND
    with ignoring(OSError), open(open_private(path, flags), "a+b", buffering=0) as file:
        for _ in range(2):
            file.seek(0)
            if found := _ID.search(file.read(4096)):
                return found[0].decode()
            file.write(os.urandom(16).hex().encode() + b"\n")
    return None


def forget_installation(directory: Path) -> None:
    remove(str(directory / _NAME))
