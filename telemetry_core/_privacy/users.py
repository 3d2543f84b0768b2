"""The random id that lets a server count installations. It is made from nothing on this machine."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .._capture import ignoring
from .._system.files import open_private, remove

_NAME = "installation.v1"
_ID = re.compile(rb"[0-9a-f]{32}")


def installation_id(directory: Path) -> str | None:
    """None if the directory cannot keep one. Processes that race all append, and the first id counts."""
    path, flags = str(directory / _NAME), os.O_RDWR | os.O_CREAT | os.O_APPEND
    with ignoring(OSError), open(open_private(path, flags), "a+b", buffering=0) as file:
        for _ in range(2):
            file.seek(0)
            if found := _ID.search(file.read(4096)):
                return found[0].decode()
            file.write(os.urandom(16).hex().encode() + b"\n")
    return None


def forget_installation(directory: Path) -> None:
    remove(str(directory / _NAME))
