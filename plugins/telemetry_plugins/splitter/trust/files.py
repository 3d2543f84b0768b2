"""Search a binary, and tell a passing failure from a lasting one."""

from __future__ import annotations

import mmap
from errno import EMFILE, ENFILE

from telemetry_core.errors import peek


def file_holds(path: str, constant: bytes) -> bool:
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as binary:
            return binary.find(constant) >= 0
    except (OSError, ValueError) as error:
        if is_shortage(error):
            raise
        return False


def is_shortage(error: Exception) -> bool:
    """Stack, memory or descriptors have run out. That passes, so it must not be cached as an answer."""
    return isinstance(error, RecursionError | MemoryError) or peek(error, "errno") in (EMFILE, ENFILE)
