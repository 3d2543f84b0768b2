"""Read files and search binaries, telling a passing failure from a lasting one."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from errno import EMFILE, ENFILE
from importlib.machinery import EXTENSION_SUFFIXES

from telemetry_core.errors import peek, raise_if_from_signal_handler

EXTENSIONS = tuple(EXTENSION_SUFFIXES)
"""How the file of a compiled module may end."""


def file_holds(path: str, constant: bytes) -> bool:
    with (
        tolerating(OSError, ValueError),
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as binary,
    ):
        return binary.find(constant) >= 0
    return False


@contextmanager
def tolerating(*lasting: type[Exception]) -> Iterator[None]:
    """Suppress these errors, unless they will pass and so must not be cached as an answer.

    Those that pass are a shortage of stack, memory or descriptors, and what a signal handler raises.
    """
    try:
        yield
    except lasting as error:
        raise_if_from_signal_handler(error)
        if isinstance(error, RecursionError | MemoryError) or peek(error, "errno") in (EMFILE, ENFILE):
            raise
