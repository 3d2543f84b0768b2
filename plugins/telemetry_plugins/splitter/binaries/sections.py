"""Read the read-only data of a 64-bit ELF or Mach-O file, or of a PE file.

The file is read piece by piece and not mapped: a mapped file that is cut short kills the process.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, BinaryIO

from ..trust import tolerating

MARGIN = 2048
"""No constant is followed further than this."""
_PIECE = 1 << 20
_MAX_BYTES = 64 << 20
_MAX_ENTRIES = 256
_READ_ONLY = (b".rodata", b".rdata", b"__cstring", b"__const")
_ELF, _MACH_O, _UNIVERSAL = b"\x7fELF\x02\x01", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"
_SEGMENT, _NEEDED = 0x19, 1

Section = tuple[bytes, int, int]
"""A name, a place in the file, and a size."""


def read_only_data(path: str) -> Iterator[tuple[bytes, int, int]]:
    """Pieces that overlap by their margins, each with the start and the end of the part that is its own."""
    with _tolerantly(), open(path, "rb") as file:
        left = _MAX_BYTES
        for name, start, size in _sections(file):
            size = min(size, left) if name in _READ_ONLY else 0
            left -= size
            for done in range(0, size, _PIECE):
                before = min(done, MARGIN)
                data = _read(file, start + done - before, before + min(size - done, _PIECE + MARGIN))
                # The start of a section is the start of a constant too.
                yield (data, before, before + _PIECE) if done else (b"\0" + data, 1, 1 + _PIECE)


def needed_by(path: str) -> list[str]:
    """The names of the shared libraries that an ELF file is linked to."""
    with _tolerantly(), open(path, "rb") as file:
        found = {name: (start, size) for name, start, size in _sections(file)}
        if b".dynamic" in found and b".dynstr" in found:
            (table, size), (names, _) = found[b".dynamic"], found[b".dynstr"]
            entries = struct.iter_unpack("<QQ", _read(file, table, min(size, 16 * _MAX_ENTRIES)))
            return [os.fsdecode(_name(_read(file, names + at, 255))) for tag, at in entries if tag == _NEEDED]
    return []


def compilers_of(path: str) -> bytes:
    """What an ELF file says about the tools that made it."""
    with _tolerantly(), open(path, "rb") as file:
        for name, start, size in _sections(file):
            if name == b".comment":
                return _read(file, start, min(size, MARGIN))
    return b""


def _tolerantly() -> AbstractContextManager[None]:
    """A file that is missing or damaged has nothing more to say."""
    return tolerating(OSError, ValueError, OverflowError, struct.error)


def _sections(file: BinaryIO) -> Iterator[Section]:
    magic = _read(file, 0, 6)
    if magic == _ELF:
        yield from _elf(file)
    elif magic.startswith(_MACH_O):
        yield from _mach_o(file, 0)
    elif magic.startswith(_UNIVERSAL):  # every architecture has the same messages
        yield from _mach_o(file, *_unpack(file, 16, ">I"))
    elif magic.startswith(b"MZ"):
        yield from _pe(file)


def _elf(file: BinaryIO) -> Iterator[Section]:
    table, size, count, names_index = _unpack(file, 0x28, "<Q10xHHH")
    (names,) = _unpack(file, table + size * names_index, "<24xQ")
    for index in range(min(count, _MAX_ENTRIES)):
        name, start, length = _unpack(file, table + size * index, "<I20xQQ")
        yield _name(_read(file, names + name, 16)), start, length


def _mach_o(file: BinaryIO, base: int) -> Iterator[Section]:
    (commands,) = _unpack(file, base + 16, "<I")
    at = base + 32
    for _ in range(min(commands, _MAX_ENTRIES)):
        kind, size, segment = _unpack(file, at, "<II16s")
        if kind == _SEGMENT and _name(segment) == b"__TEXT":
            for index in range(min(*_unpack(file, at + 64, "<I"), _MAX_ENTRIES)):
                name, length, start = _unpack(file, at + 72 + 80 * index, "<16s24xQI")
                yield _name(name), base + start, length
            return
        at += size


def _pe(file: BinaryIO) -> Iterator[Section]:
    (header,) = _unpack(file, 0x3C, "<I")
    count, optional = _unpack(file, header + 6, "<H12xH")
    for index in range(min(count, _MAX_ENTRIES)):
        name, length, start = _unpack(file, header + 24 + optional + 40 * index, "<8s8xII")
        yield _name(name), start, length


def _name(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _unpack(file: BinaryIO, at: int, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, _read(file, at, struct.calcsize(layout)))


def _read(file: BinaryIO, at: int, size: int) -> bytes:
    file.seek(at)
    return file.read(size)
