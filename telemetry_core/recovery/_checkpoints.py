"""Named copies of a conversation. A checkpoint's file is also its exported form."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import aiofiles.os

from .._base.http_errors import json_object
from .._system.files import names_in
from . import _disk as disk
from ._history import History
from ._shapes import Entry
from ._transcript import Recovery, decode
from .errors import (
    CapabilityDisabled,
    CheckpointImportInvalid,
    CheckpointNotFound,
    CheckpointsNotWired,
    CheckpointStoreCorrupted,
    SessionStoreCorrupted,
)

Entries = list[Entry]
Recover = Callable[[Entries], Recovery]

_SUFFIX = ".jsonl"


class Checkpoint(NamedTuple):
    id: str
    label: str
    created: str
    entries: int


class Checkpoints:
    def __init__(
        self, history: History, file: disk.ConversationFile | None, recover: Recover, *, enabled: bool
    ) -> None:
        self._history, self._file, self._recover = history, file, recover
        self.available = file is not None and enabled

    async def create(self, label: str = "") -> Checkpoint:
        """Save a copy of the conversation as it is now."""
        self.require_directory()
        self._history.require_idle()
        return await self._history.change(lambda: self.write(label))

    async def list(self) -> tuple[Checkpoint, ...]:
        """Oldest first. A damaged one raises, naming itself; deleting it lets work go on."""
        names = await asyncio.to_thread(names_in, str(self.require_directory()))
        ids = (name.removesuffix(_SUFFIX) for name in names)
        found = [(await self._load(checkpoint_id))[0] for checkpoint_id in ids if disk.is_id(checkpoint_id)]
        return tuple(sorted(found, key=lambda checkpoint: checkpoint.created))

    async def restore(self, checkpoint_id: str) -> None:
        """Replace the conversation's entries with those of the checkpoint with this id or label."""
        self.require_directory()
        self._history.begin_turn(None)  # so that none begins while the checkpoint is being read
        try:
            recovery = await self.recovered(checkpoint_id)
            await self._history.change(lambda: self._history.rewrite(recovery.messages, recovery))
        finally:
            self._history.end_turn(None)

    async def delete(self, checkpoint_id: str) -> None:
        path = self._path(checkpoint_id)
        self._history.require_open()
        try:
            await aiofiles.os.unlink(path)
        except FileNotFoundError:
            raise CheckpointNotFound(f"there is no checkpoint '{checkpoint_id}'") from None

    async def export(self, checkpoint_id: str) -> bytes:
        return (await self._load(checkpoint_id))[2]

    async def import_(self, data: bytes) -> Checkpoint:
        """Add an exported checkpoint, under a new id. Altered or foreign bytes write nothing."""
        self.require_directory()
        try:
            checkpoint, _ = _parse(disk.checked_id(None), data)
        except (ValueError, SessionStoreCorrupted) as error:
            raise CheckpointImportInvalid(f"this is not an exported checkpoint: {error}") from error
        return await self._history.change(lambda: self._save(checkpoint, data))

    async def write(self, label: str) -> Checkpoint:
        """For the conversation's own use, as part of a change."""
        entries, created = self._history.messages, datetime.now(UTC).isoformat()
        body = disk.encode([{"label": label, "created": created}, *entries])
        checkpoint = Checkpoint(disk.checked_id(None), label, created, len(entries))
        return await self._save(checkpoint, disk.header("checkpoint", sha256=_checksum(body)) + body)

    async def recovered(self, name: str) -> Recovery:
        """The entries of the checkpoint with this id, or else of the newest one with this label."""
        if not disk.is_id(name) or not await aiofiles.os.path.exists(self._path(name)):
            labelled = [found.id for found in await self.list() if name and found.label == name]
            if not labelled:
                raise CheckpointNotFound(f"no checkpoint has the id or label '{name}'")
            name = labelled[-1]
        return self._recover((await self._load(name))[1])

    async def _save(self, checkpoint: Checkpoint, data: bytes) -> Checkpoint:
        path = self._path(checkpoint.id)
        try:
            await disk.replace(path, data)
        except OSError as error:
            raise CheckpointStoreCorrupted(f"cannot save {path}: {error}") from error
        return checkpoint

    async def _load(self, checkpoint_id: str) -> tuple[Checkpoint, Entries, bytes]:
        path = self._path(checkpoint_id)
        try:
            data = await asyncio.to_thread(path.read_bytes)
            return *_parse(checkpoint_id, data), data
        except FileNotFoundError:
            raise CheckpointNotFound(f"there is no checkpoint '{checkpoint_id}'") from None
        except (OSError, ValueError, SessionStoreCorrupted) as error:
            raise CheckpointStoreCorrupted(f"checkpoint '{checkpoint_id}' is damaged: {error}") from error

    def _path(self, checkpoint_id: str) -> Path:
        return self.require_directory() / (disk.checked_id(checkpoint_id or "") + _SUFFIX)

    def require_directory(self) -> Path:
        if self._file is None:
            raise CheckpointsNotWired(
                "this conversation has no store; get one from ConversationStore.create()"
            )
        if not self.available:
            raise CapabilityDisabled(
                "checkpoints are switched off; pass checkpoints=True to ConversationStore"
            )
        return self._file.path.with_name("checkpoints")


def _parse(checkpoint_id: str, data: bytes) -> tuple[Checkpoint, Entries]:
    header, body = disk.split_header(data, "checkpoint")
    if header.get("sha256") != _checksum(body) or not body.endswith(b"\n"):
        raise ValueError("its checksum does not match")
    first, *lines = body.splitlines(keepends=True)
    about = json_object(first)
    entries = decode(lines, Counter())
    label, created = str(about.get("label")), str(about.get("created"))
    return Checkpoint(checkpoint_id, label, created, len(entries)), entries


def _checksum(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()
