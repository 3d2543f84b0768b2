"""Files of the conversation store: private, versioned and never left half-replaced."""

import asyncio
import gc
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import aiofiles
import aiofiles.os

from .._base.http_errors import json_object
from .._system.files import OwnFile, open_private, patiently, try_lock, unlock
from ..errors import AssemblyFailed, InvalidOptions
from ._shapes import Entry, as_plain, why_damaged, why_unknown
from .errors import SessionLocked, SessionStoreCorrupted

FORMAT_VERSION = 1
FILE_NAME = "conversation.jsonl"

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}")
_fsync = aiofiles.os.wrap(os.fsync)
_holders: "WeakValueDictionary[Path, ConversationFile]" = WeakValueDictionary()
"""Who in this process has each conversation's lock."""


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
    if isinstance(plain, list) or (isinstance(plain, dict) and plain.get("object") == "response"):
        raise InvalidOptions("these are several entries; save them with extend(response.output)")
    if problem := why_damaged(plain) or why_unknown(plain):
        raise InvalidOptions(f"the entry {problem}")
    plain.setdefault("entry_id", plain.get("uuid") or os.urandom(16).hex())
    return plain


def header(kind: str, **more: object) -> bytes:
    return encode([{"v": FORMAT_VERSION, "kind": kind, **more}])


class OtherVersion(ValueError):
    """The file is not damaged, but written by another release."""


def split_header(data: bytes, kind: str) -> tuple[Entry, bytes]:
    """Raises ValueError unless the data starts with a header of this kind that we can read."""
    first, newline, rest = data.partition(b"\n")
    found = json_object(first)
    if found.get("kind") != kind or not newline:
        raise ValueError(f"it does not start with a {kind} header")
    if found.get("v") != FORMAT_VERSION:
        raise (OtherVersion if isinstance(found.get("v"), int) else ValueError)(
            f"it is in format version {found.get('v')}, and this release reads version {FORMAT_VERSION}"
        )
    return found, rest


async def replace(path: Path, data: bytes) -> None:
    """Only the holder of the conversation's lock may call this."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        async with aiofiles.open(partial, "wb", opener=open_private) as file:
            await file.write(data)
            await file.flush()
            await _fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        await asyncio.to_thread(patiently, os.replace, partial, path)
    finally:
        with suppress(OSError):
            await aiofiles.os.unlink(partial)


class ConversationFile:
    """One conversation's file, and the lock that makes this its only writer until released or dropped."""

    def __init__(self, directory: Path, conversation_id: str) -> None:
        self._lock: OwnFile | None = None
        self.id = conversation_id
        self.path = directory / conversation_id / FILE_NAME
        self.size = 0
        self._acquire()

    def __del__(self) -> None:
        if self._lock is not None:
            self._lock.close()

    def _acquire(self) -> None:
        if _holders.get(self.path, self) is not self:
            gc.collect()  # it may have been dropped, and live on only in a cycle such as a traceback's
        try:
            lock = OwnFile(str(self.path.with_name("lock")), os.O_RDWR | os.O_CREAT, close_on_fork=True)
        except OSError as error:
            raise AssemblyFailed(f"cannot write to {self.path.parents[1]}: {error.strerror}") from error
        if not try_lock(lock.fileno()):
            lock.close()
            raise SessionLocked(f"conversation '{self.id}' is open elsewhere; close it there first")
        self._lock = lock
        _holders[self.path] = self

    async def append(self, entries: Iterable[Entry]) -> None:
        """Adds nothing if the write fails, or if the file is not as long as we left it."""
        lines = unwritten = encode(entries)
        with self._saving():
            async with aiofiles.open(self.path, "r+b", buffering=0) as file:
                if await file.seek(0, os.SEEK_END) != self.size:
                    raise OSError("something else has changed the file")
                try:
                    while unwritten:
                        unwritten = unwritten[await file.write(unwritten) :]
                except OSError:
                    await file.truncate(self.size)  # or the next entry would follow a torn one
                    raise
        self.size += len(lines)

    async def replace(self, entries: Iterable[Entry]) -> None:
        data = header("conversation") + encode(entries)
        with self._saving():
            await replace(self.path, data)
        self.size = len(data)

    async def set_aside(self, data: bytes) -> Path:
        """Keep damaged content beside the file, under a name that no other content gets."""
        path = self.path.with_name(f"damaged-{hashlib.sha256(data).hexdigest()[:16]}.jsonl")
        with self._saving():
            await replace(path, data)
        return path

    def release(self) -> None:
        lock, self._lock = self._lock, None
        if lock is not None and lock.is_ours():
            _holders.pop(self.path, None)
            unlock(lock.fileno())
            lock.close()

    @contextmanager
    def released_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.release()
            raise

    @contextmanager
    def _saving(self) -> Iterator[None]:
        """Takes the lock again if it is gone, as after `close()` or in a forked child."""
        try:
            if self._lock is None or not self._lock.is_ours():
                self._acquire()
                with self.released_on_failure():
                    if self.path.stat().st_size != self.size:
                        raise OSError("something else has changed the file")
            yield
        except OSError as error:
            raise SessionStoreCorrupted(f"cannot save {self.path}: {error}") from error


def _plain(value: Any) -> Any:
    if not hasattr(value, "model_dump"):
        raise InvalidOptions(f"a {type(value).__name__} cannot be stored in a conversation")
    return as_plain(value)
