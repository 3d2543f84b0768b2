"""The text constants inside the running interpreter's own binaries."""

from __future__ import annotations

import mmap
import os
import re
import struct
import sys
from contextlib import suppress
from functools import lru_cache

from ..trust import extension_modules, is_shortage, is_stdlib_file

# The interpreter, and two libraries whose messages reach Python code as its own do.
_LINKED = re.compile(
    r"/\S*/(?:libpython3[\w.]*|libsqlite3|numpy/_?core/_multiarray_umath\S*)\.so[\d.]*$", re.MULTILINE
)
_TEXT = re.compile(rb"[^ -~\n]([ -~\n]{5,400})(?=\0)")


def interpreter_texts() -> list[str]:
    """One text per binary, in which each constant stands between two NULs."""
    return [_constants(path) for path in _paths(len(sys.modules))]


@lru_cache(maxsize=1)
def _paths(loaded_modules: int) -> list[str]:
    """The argument renews the answer whenever a module may have brought another binary."""
    paths = {os.path.realpath(sys.executable)} if sys.executable else set()
    files = (variables.get("__file__") for _, variables in extension_modules())
    paths.update(file for file in files if isinstance(file, str) and is_stdlib_file(file))
    with suppress(OSError), open("/proc/self/maps", encoding="utf-8", errors="replace") as maps:
        paths.update(_LINKED.findall(maps.read()))
    paths.add(os.path.join(sys.base_prefix, "Python"))  # a framework build on macOS
    paths.add(os.path.join(sys.base_prefix, "python{}{}.dll".format(*sys.version_info)))
    return sorted(paths)


@lru_cache(maxsize=256)
def _constants(path: str) -> str:
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as binary:
            pieces = _TEXT.findall(_read_only_data(binary))
    except (OSError, ValueError, struct.error) as error:
        if is_shortage(error):
            raise
        return ""
    kept = (piece for piece in pieces if b" " in piece and b"\n--\n" not in piece)  # no docstrings
    return b"\0".join([b"", *kept, b""]).decode()


def _read_only_data(binary: mmap.mmap) -> bytes:
    """An ELF file's `.rodata`, which spares us its debug information. Of any other file, all."""
    if binary[:6] != b"\x7fELF\x02\x01":
        return binary[:]
    (table,) = struct.unpack_from("<Q", binary, 0x28)
    size, count, names_index = struct.unpack_from("<HHH", binary, 0x3A)
    sections = [struct.unpack_from("<I20xQQ", binary, table + size * index) for index in range(count)]
    names = sections[names_index][1] if sections else 0
    return b"".join(
        binary[start : start + length]
        for name, start, length in sections
        if binary[names + name : names + name + 8] == b".rodata\0"
    )
