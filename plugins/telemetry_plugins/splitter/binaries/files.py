"""Find the binaries that may have made an error, and read their read-only data.

Only what is loaded already is looked at: 64-bit ELF and Mach-O files, and PE files. A file is read piece by
piece and not mapped, because a mapped file that is cut short kills the process.
"""

from __future__ import annotations

import os
import re
import struct
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, BinaryIO

from ..trust import Origin, Trust, extension_modules, is_stdlib_file, namespace_of, tolerating
from ..trust.bundle import BUNDLE
from ..trust.files import location_of
from ..trust.libraries import PUBLIC, installed_in, owner_of

_LIBPYTHON = re.compile(r"/libpython3[\w.]*\.so[\d.]*$")
_MAX_BINARIES = 128


@lru_cache(maxsize=64)
def interpreter_binaries(cls: type, loaded_modules: int) -> tuple[str, ...]:
    """The interpreter's own, and those that its module which offers `cls` is linked to.

    `loaded_modules` renews the answer whenever a module may have brought another binary.
    """
    mapped = _mapped()
    paths = {*filter(_LIBPYTHON.search, mapped), *_libpython()}
    if sys.executable and not BUNDLE:  # a frozen app's executable is no interpreter, and holds the app
        paths.add(os.path.realpath(sys.executable))
    for _, variables in extension_modules():
        if isinstance(file := variables.get("__file__"), str) and is_stdlib_file(file):
            paths.add(file)
            if cls.__module__ != "builtins" and variables.get(cls.__name__) is cls:
                needed = _needed_by(file)
                paths.update(path for path in mapped if os.path.basename(path).startswith(needed))
                paths.update(_dlls_of(file))
    return tuple(sorted(paths))


def _libpython() -> Iterator[str]:
    """Where it may lie on macOS and Windows, which do not tell what is loaded."""
    major, minor = sys.version_info[:2]
    flag = "t" if "free-threading" in sys.version else ""
    yield os.path.join(sys.base_prefix, f"Python{flag.upper()}")  # a framework build on macOS
    yield os.path.join(sys.base_prefix, "lib", f"libpython{major}.{minor}{flag}.dylib")
    yield os.path.join(sys.base_prefix, f"python{major}{minor}{flag}.dll")


def _dlls_of(extension: str) -> Iterator[str]:
    """`_sqlite3.pyd` wraps `sqlite3.dll`, which python.org puts beside it, and conda in `Library`."""
    directory, name = os.path.split(extension)
    if name.endswith(".pyd"):
        for place in (directory, os.path.join(sys.base_prefix, "Library", "bin")):
            yield os.path.join(place, name.partition(".")[0].lstrip("_") + ".dll")


def binaries_of(modules: Iterable[str], trust: Trust) -> tuple[str, ...]:
    """Those of the public distributions that these modules belong to."""
    public = (name for name in modules if namespace_of(name) and trust.origin(name) is Origin.PUBLIC)
    paths = {path for name in public for path in _shipped_with(name)}
    if paths and (mapped := _mapped()):
        paths &= mapped
    return tuple(sorted(paths)[:_MAX_BINARIES])


@lru_cache(maxsize=256)
def _shipped_with(module: str) -> list[str]:
    """A distribution may keep its compiled half in one that is named after it, as `pydantic-core` is."""
    if BUNDLE:
        return list(BUNDLE.binaries_with(module))
    root, file = location_of(module) or ("", "")
    if (owner := owner_of(root, file)) is None:
        return []
    distributions = [owner]
    for name in set(owner.requirements(extras=True)):
        if name.startswith(f"{owner.name}-"):
            distributions += installed_in(root).get(name, ())
    paths = []
    for distribution in distributions:
        binaries = distribution.binaries()
        if binaries and PUBLIC.owner(root, binaries[0]):
            paths += [os.path.realpath(os.path.join(root, binary)) for binary in binaries]
    return paths


def _mapped() -> set[str]:
    """The files in this process's memory. Empty where the system does not tell."""
    if sys.platform == "win32":  # where that path is an ordinary one
        return set()
    with tolerating(OSError), open("/proc/self/maps", encoding="utf-8", errors="surrogateescape") as maps:
        return {line[line.index("/") : -1] for line in maps if "/" in line}
    return set()


# The sections of a file


MARGIN = 2048
"""No constant is followed further than this."""
_PIECE = 1 << 20
_MAX_BYTES = 64 << 20
_MAX_ENTRIES = 256
_MAX_NAMES = 1 << 16
_READ_ONLY = (b".rodata", b".rdata", b"__cstring", b"__const")
_ELF, _MACH_O, _UNIVERSAL = b"\x7fELF\x02\x01", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"
_SEGMENT, _NEEDED = 0x19, 1
_UNREADABLE = (OSError, ValueError, OverflowError, struct.error)
"""A file that is missing or damaged has nothing more to say."""

Section = tuple[bytes, int, int]
"""A name, a place in the file, and a size."""


def read_only_data(path: str) -> Iterator[tuple[bytes, int, int]]:
    """Pieces that overlap by their margins, each with the start and the end of the part that is its own."""
    with tolerating(*_UNREADABLE), open(path, "rb") as file:
        left = _MAX_BYTES
        for name, start, size in _sections(file):
            size = min(size, left) if name in _READ_ONLY else 0
            left -= size
            for done in range(0, size, _PIECE):
                before = min(done, MARGIN)
                data = _read(file, start + done - before, before + min(size - done, _PIECE + MARGIN))
                # The start of a section is the start of a constant too.
                yield (data, before, before + _PIECE) if done else (b"\0" + data, 1, 1 + _PIECE)


def section_of(path: str, wanted: bytes, limit: int) -> bytes:
    """The start of the section with this name, if there is one."""
    with tolerating(*_UNREADABLE), open(path, "rb") as file:
        for name, start, size in _sections(file):
            if name == wanted:
                return _read(file, start, min(size, limit))
    return b""


def _needed_by(path: str) -> tuple[str, ...]:
    """The names of the shared libraries that an ELF file is linked to."""
    table, names = section_of(path, b".dynamic", 16 * _MAX_ENTRIES), section_of(path, b".dynstr", _PIECE)
    entries = struct.iter_unpack("<QQ", table[: len(table) // 16 * 16])
    needed = (_name(names[at : at + 255]) for tag, at in entries if tag == _NEEDED)
    return tuple(os.fsdecode(name) for name in needed if name)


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
    (names_start,) = _unpack(file, table + size * names_index, "<24xQ")
    count = min(count, _MAX_ENTRIES)
    headers, names = _read(file, table, size * count), _read(file, names_start, _MAX_NAMES)
    for index in range(count):
        name, start, length = struct.unpack_from("<I20xQQ", headers, size * index)
        yield _name(names[name : name + 16]), start, length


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
