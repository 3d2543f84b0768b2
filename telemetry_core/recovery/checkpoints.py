"""Named copies of a conversation. A checkpoint's file is also its exported form."""

from __future__ import annotations

import hashlib
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import aiofiles.os

from .._capture.http_errors import json_object
from .._system.files import names_in
from . import disk
from .errors import (
    CapabilityDisabled,
    CheckpointImportInvalid,
    CheckpointNotFound,
    CheckpointsNotWired,
    CheckpointStoreCorrupted,
    SessionStoreCorrupted,
)
from .shapes import Entry
from .transcript import decode

if TYPE_CHECKING:
    from .conversation import Conversation
    from .store import ConversationFile

_SUFFIX = ".jsonl"
_names_in = aiofiles.os.wrap(names_in)


class Checkpoint(NamedTuple):
    id: str
    label: str
    created: str
    entries: int


class Checkpoints:
    def __init__(self, conversation: Conversation, file: ConversationFile | None) -> None:
        self._conversation = conversation
        self._wired = file

    async def create(self, label: str = "") -> Checkpoint:
        self._require_wired()
        self._conversation.require_idle()
        about = {"label": label, "created": datetime.now(UTC).isoformat()}
        body = disk.encode([about, *self._conversation.messages])
        return await self.import_(disk.header("checkpoint", sha256=_checksum(body)) + body)

    async def list(self) -> tuple[Checkpoint, ...]:
        """Oldest first. A damaged one raises, naming itself; deleting it lets work go on."""
        ids = (name.removesuffix(_SUFFIX) for name in await _names_in(str(self._directory())))
        found = [(await self._load(checkpoint_id))[0] for checkpoint_id in ids if disk.is_id(checkpoint_id)]
        return tuple(sorted(found, key=lambda checkpoint: checkpoint.created))

    async def restore(self, checkpoint_id: str) -> None:
        """Replace the conversation's entries with the checkpoint's."""
        file = self._require_wired()
        self._conversation.begin_turn()  # so that none begins while the checkpoint is being read
        try:
            await self._conversation.reset_to(file.store.recover((await self._load(checkpoint_id))[1]))
        finally:
            self._conversation.end_turn(None)

    async def delete(self, checkpoint_id: str) -> None:
        path = self._path(checkpoint_id)
        self._conversation.require_open()
        try:
            await aiofiles.os.unlink(path)
        except FileNotFoundError:
            raise CheckpointNotFound(f"there is no checkpoint '{checkpoint_id}'") from None

    async def export(self, checkpoint_id: str) -> bytes:
        return (await self._load(checkpoint_id))[2]

    async def import_(self, data: bytes) -> Checkpoint:
        """Add an exported checkpoint, under a new id. Altered or foreign bytes write nothing."""
        path = self._path(checkpoint_id := disk.checked_id(None))
        try:
            checkpoint, _ = _parse(checkpoint_id, data)
        except ValueError as error:
            raise CheckpointImportInvalid(f"this is not an exported checkpoint: {error}") from error
        try:
            await self._conversation.change(lambda: disk.replace(path, data))
        except OSError as error:
            raise CheckpointStoreCorrupted(f"cannot save {path}: {error}") from error
        return checkpoint

    async def _load(self, checkpoint_id: str) -> tuple[Checkpoint, Entries, bytes]:
        path = self._path(checkpoint_id)
        try:
            data = await disk.read(path)
            return *_parse(checkpoint_id, data), data
        except FileNotFoundError:
            raise CheckpointNotFound(f"there is no checkpoint '{checkpoint_id}'") from None
        except (OSError, ValueError) as error:
            raise CheckpointStoreCorrupted(f"checkpoint '{checkpoint_id}' is damaged: {error}") from error

    def _path(self, checkpoint_id: str) -> Path:
        return self._directory() / (disk.checked_id(checkpoint_id or "") + _SUFFIX)

    def _directory(self) -> Path:
        return self._require_wired().path.with_name("checkpoints")

    def _require_wired(self) -> ConversationFile:
        if self._wired is None:
            raise CheckpointsNotWired(
                "this conversation has no store; get one from ConversationStore.create()"
            )
        if not self._wired.store.checkpoints_enabled:
            raise CapabilityDisabled(
                "checkpoints are switched off; pass checkpoints=True to ConversationStore"
            )
        return self._wired


Entries = list[Entry]


def _parse(checkpoint_id: str, data: bytes) -> tuple[Checkpoint, Entries]:
    header, body = disk.split_header(data, "checkpoint")
    if header.get("sha256") != _checksum(body) or not body.endswith(b"\n"):
        raise ValueError("its checksum does not match")
    first, *lines = body.splitlines(keepends=True)
    about = json_object(first)
    try:
        entries = decode(lines, lambda kind: None)
    except SessionStoreCorrupted as error:
        raise ValueError(str(error)) from error
    return Checkpoint(
        checkpoint_id, str(about.get("label")), str(about.get("created")), len(entries)
    ), entries


def _checksum(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()
