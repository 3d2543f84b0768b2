"""Files of the conversation store: private, versioned and never left half-replaced."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiofiles
import aiofiles.os

from .._capture.http_errors import json_object
from .._system.files import open_private
from ..errors import InvalidOptions
from .shapes import Entry, as_plain, why_invalid

FORMAT_VERSION = 1

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}")
_fsync = aiofiles.os.wrap(os.fsync)


def is_id(text: object) -> bool:
    return isinstance(text, str) and _ID.fullmatch(text) is not None


def checked_id(text: str | None) -> str:
    """An id becomes a file name, so it may hold nothing that could lead out of the directory."""
    if text is None:
        return os.urandom(16).hex()
    if not is_id(text):
        raise InvalidOptions(
            "an id is 1 to 128 letters, digits, '-' and '_', and starts with a letter or digit"
        )
    return text


def encode(entries: Iterable[Entry]) -> bytes:
    return b"".join(json.dumps(entry, default=_plain).encode() + b"\n" for entry in entries)


def storable(entry: Any) -> Entry:
    """A checked copy, as it will be read back, with an id."""
    plain: Entry = json.loads(encode([entry]))
    if problem := why_invalid(plain):
        raise InvalidOptions(f"the entry {problem}")
    plain.setdefault("entry_id", plain.get("uuid") or os.urandom(16).hex())
    return plain


def header(kind: str, **more: object) -> bytes:
    return encode([{"v": FORMAT_VERSION, "kind": kind, **more}])


def split_header(data: bytes, kind: str) -> tuple[Entry, bytes]:
    """Raises ValueError unless the data starts with a header of this kind that we can read."""
    first, newline, rest = data.partition(b"\n")
    found = json_object(first)
    if found.get("kind") != kind or not newline:
        raise ValueError(f"it does not start with a {kind} header")
    if found.get("v") != FORMAT_VERSION:
        raise ValueError(
            f"it is in format version {found.get('v')}, and this release reads version {FORMAT_VERSION}"
        )
    return found, rest


async def read(path: Path) -> bytes:
    async with aiofiles.open(path, "rb") as file:
        return await file.read()


async def replace(path: Path, data: bytes) -> None:
    """Only the holder of the conversation's lock may call this."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        async with aiofiles.open(partial, "wb", opener=open_private) as file:
            await file.write(data)
            await file.flush()
            await _fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        await aiofiles.os.replace(partial, path)
    finally:
        with suppress(OSError):
            await aiofiles.os.unlink(partial)


async def append(path: Path, data: bytes, size: int) -> None:
    """Raises OSError, and adds nothing, if the write fails or the file is not `size` bytes long."""
    async with aiofiles.open(path, "r+b", buffering=0) as file:
        if await file.seek(0, os.SEEK_END) != size:
            raise OSError("something else has changed the file")
        try:
            while data:
                data = data[await file.write(data) :]
        except OSError:
            await file.truncate(size)  # or the next entry would follow a torn one
            raise


def _plain(value: Any) -> Any:
    if not hasattr(value, "model_dump"):
        raise InvalidOptions(f"a {type(value).__name__} cannot be stored in a conversation")
    return as_plain(value)
