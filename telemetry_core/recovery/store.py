"""Conversations on disk: `<directory>/<id>/conversation.jsonl`, with one writer at a time."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import aiofiles.os

from .._system.files import open_private, try_lock, unlock
from ..errors import AssemblyFailed, InvalidOptions
from ..errors.messages import Wording
from . import disk
from .conversation import Conversation
from .errors import SessionLocked, SessionNotFound, SessionStoreCorrupted
from .shapes import Entry
from .transcript import Recovery, recover

_FILE = "conversation.jsonl"
_HEADER = disk.header("conversation")


class Stored(NamedTuple):
    id: str
    modified: float
    """In seconds since the epoch."""


class ConversationStore:
    def __init__(
        self,
        directory: str | os.PathLike[str],
        *,
        checkpoints: bool = True,
        turn_ending_tools: Collection[str] = (),
        wording: Wording | None = None,
    ) -> None:
        self.directory = Path(directory).expanduser().absolute()
        self.checkpoints_enabled = checkpoints
        self.wording = wording
        self._turn_ending_tools = turn_ending_tools

    async def create(self, conversation_id: str | None = None, entries: Iterable[Entry] = ()) -> Conversation:
        entries = [disk.storable(entry) for entry in entries]
        file = self._claim(disk.checked_id(conversation_id))
        with file.released_on_failure():
            if await aiofiles.os.path.exists(file.path):
                raise InvalidOptions(f"conversation '{file.id}' exists already; resume it")
            recovery = self.recover(())
            await file.replace(entries)
            return Conversation(file, entries, recovery)

    async def resume(self, conversation_id: str) -> Conversation:
        """Load a conversation and repair it. Damage raises, and leaves the file as it was."""
        path = self.directory / disk.checked_id(conversation_id or "") / _FILE
        try:
            await aiofiles.os.stat(path)
        except FileNotFoundError:
            raise SessionNotFound(
                f"there is no conversation '{conversation_id}' in {self.directory}"
            ) from None
        except OSError as error:
            raise SessionStoreCorrupted(f"cannot reach {path}: {error.strerror}") from error
        file = self._claim(conversation_id)
        with file.released_on_failure():
            try:
                data = await disk.read(path)
                recovery = self.recover(disk.split_header(data, "conversation")[1].splitlines(keepends=True))
            except (OSError, ValueError, SessionStoreCorrupted) as error:
                raise SessionStoreCorrupted(f"cannot load {path}: {error}") from error
            file.size = len(data)
            if recovery.repairs or not data.endswith(b"\n"):
                await file.replace(recovery.messages)
            return Conversation(file, recovery.messages, recovery)

    async def list(self) -> tuple[Stored, ...]:
        """The most recently changed first."""

        def scan() -> tuple[Stored, ...]:
            files = (file for file in self.directory.glob(f"*/{_FILE}") if disk.is_id(file.parent.name))
            found = [Stored(file.parent.name, file.stat().st_mtime) for file in files]
            return tuple(sorted(found, key=lambda stored: (-stored.modified, stored.id)))

        return await asyncio.to_thread(scan)

    def recover(self, entries: Iterable[Entry | bytes]) -> Recovery:
        return recover(entries, turn_ending_tools=self._turn_ending_tools, wording=self.wording)

    def _claim(self, conversation_id: str) -> ConversationFile:
        try:
            lock = open_private(str(self.directory / conversation_id / "lock"), os.O_RDWR | os.O_CREAT)
        except OSError as error:
            raise AssemblyFailed(f"cannot write to {self.directory}: {error.strerror}") from error
        if not try_lock(lock):
            os.close(lock)
            raise SessionLocked(f"conversation '{conversation_id}' is open elsewhere; close it there first")
        return ConversationFile(self, conversation_id, lock)


class ConversationFile:
    """One conversation's file, and the lock that makes this its only writer."""

    def __init__(self, store: ConversationStore, conversation_id: str, lock: int) -> None:
        self.store = store
        self.id = conversation_id
        self.path = store.directory / conversation_id / _FILE
        self.size = 0
        self._lock = lock

    async def append(self, data: bytes) -> None:
        with self._saving():
            await disk.append(self.path, data, self.size)
        self.size += len(data)

    async def replace(self, entries: Iterable[Entry]) -> None:
        data = _HEADER + disk.encode(entries)
        with self._saving():
            await disk.replace(self.path, data)
        self.size = len(data)

    def release(self) -> None:
        lock, self._lock = self._lock, -1
        if lock >= 0:
            unlock(lock)
            os.close(lock)

    @contextmanager
    def released_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.release()
            raise

    @contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SessionStoreCorrupted(f"cannot save {self.path}: {error}") from error
