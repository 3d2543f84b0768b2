"""A directory of small files that spills into memory while the disk refuses them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from .._base import ignoring
from .._system.files import names_in, open_private, patiently, remove, write_all

PARTIAL = ".partial"


class SpillingDirectory:
    def __init__(self, directory: str, on_spill: Callable[[OSError], None]) -> None:
        self.directory = directory
        self.spilled: dict[str, bytes] = {}
        self._on_spill = on_spill

    def path(self, name: str) -> str:
        return f"{self.directory}{os.sep}{name}"

    def names(self) -> list[str]:
        return [*names_in(self.directory), *self.spilled]

    def has(self, pattern: re.Pattern[str]) -> bool:
        found = False
        with ignoring(OSError), os.scandir(self.directory) as files:
            found = any(pattern.fullmatch(file.name) for file in files)
        return found or any(pattern.fullmatch(name) for name in list(self.spilled))

    def put(self, name: str, data: bytes, *, atomically: bool = True) -> None:
        try:
            (write_whole if atomically else _write)(self.path(name), data)
        except OSError as error:
            self.spilled[name] = data
            self._on_spill(error)

    def read(self, name: str) -> bytes | None:
        if (data := self.spilled.get(name)) is not None:
            return data
        try:
            with patiently(lambda: open(self.path(name), "rb")) as file:
                return file.read()
        except FileNotFoundError:
            return None

    def rename(self, name: str, new_name: str) -> None:
        if (data := self.spilled.get(name)) is not None:
            self.spilled[new_name] = data
            self.spilled.pop(name, None)
        elif os.path.exists(self.path(name)):
            patiently(os.replace, self.path(name), self.path(new_name))

    def remove(self, name: str) -> bool:
        return self.spilled.pop(name, None) is not None or remove(self.path(name))


def write_whole(path: str, data: bytes) -> None:
    """Other processes see all of the file or none of it."""
    partial = f"{path}.{os.getpid()}{PARTIAL}"
    _write(partial, data)
    patiently(os.replace, partial, path)


def _write(path: str, data: bytes) -> None:
    fd = open_private(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    try:
        write_all(fd, data)
    except BaseException:
        remove(path)
        raise
    finally:
        os.close(fd)
