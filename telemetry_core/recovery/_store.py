"""The store, which keeps each conversation in `<directory>/<id>/` with one writer at a time."""

import asyncio
import os
from collections import Counter
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import aiofiles.os
import attrs

from ..errors import InvalidOptions
from ..errors.messages import Wording
from . import _disk as disk
from ._conversation import Conversation, Home
from ._plain import Entry
from ._transcript import Salvage, decode, recover_entries
from .errors import SessionNotFound, SessionStoreCorrupted


class Stored(NamedTuple):
    id: str
    modified: float
    """In seconds since the epoch."""


class ConversationStore:
    """Keeps conversations in a directory, so that an agent can carry on after a crash.

        async with await ConversationStore("conversations").resume("first") as conversation:
            reply = await ask_model(conversation.for_request())

    `turn_ending_tools` and `wording` are passed to `recover`.
    """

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
        self.recover = partial(recover_entries, turn_ending_tools=turn_ending_tools, wording=wording)

    async def create(self, conversation_id: str | None = None, entries: Iterable[Entry] = ()) -> Conversation:
        """Start a conversation, under a random id unless one is given."""
        return await self._create(conversation_id, [disk.storable(entry) for entry in entries])

    async def _create(self, conversation_id: str | None, entries: list[Entry]) -> Conversation:
        file = disk.ConversationFile(self.directory, disk.checked_id(conversation_id))
        with file.released_on_failure():
            if await aiofiles.os.path.exists(file.path):
                raise InvalidOptions(f"conversation '{file.id}' exists already; resume it")
            await file.replace(entries)
            return self._open(file, entries)

    async def resume(self, conversation_id: str, *, salvage: bool = False) -> Conversation:
        """Load a conversation and repair it. Damage raises, and leaves the file as it was.

        With `salvage`, damaged lines are skipped instead. `conversation.recovery.salvage` then says which,
        and where a copy of the damaged file is kept.
        """
        path = self.directory / disk.checked_id(conversation_id or "") / disk.FILE_NAME
        try:
            await aiofiles.os.stat(path)
        except FileNotFoundError:
            raise SessionNotFound(
                f"there is no conversation '{conversation_id}' in {self.directory}"
            ) from None
        except OSError as error:
            raise SessionStoreCorrupted(f"cannot reach {path}: {error.strerror}") from error
        file = disk.ConversationFile(self.directory, conversation_id)
        with file.released_on_failure():
            repairs: Counter[str] = Counter()
            try:
                data = await disk.read(path)
                entries, skipped = _read(data, repairs, salvage)
            except (OSError, ValueError, SessionStoreCorrupted) as error:
                raise SessionStoreCorrupted(f"cannot load {path}: {error}") from error
            recovery = self.recover(entries, repairs)
            if skipped or repairs["damaged_header"]:
                recovery = attrs.evolve(recovery, salvage=Salvage(skipped, await file.set_aside(data)))
            file.size = len(data)
            if any(repair.kind != "unknown_entry" for repair in recovery.repairs) or not data.endswith(b"\n"):
                await file.replace(recovery.messages)
            conversation = self._open(file, recovery.messages)
            conversation.recovery = recovery
            return conversation

    def _open(self, file: disk.ConversationFile, entries: list[Entry]) -> Conversation:
        return Conversation(
            Home(file, self._create, self.recover, self.checkpoints_enabled, self.wording), entries
        )

    async def list(self) -> tuple[Stored, ...]:
        """The most recently changed first."""

        def scan() -> tuple[Stored, ...]:
            files = (
                file for file in self.directory.glob(f"*/{disk.FILE_NAME}") if disk.is_id(file.parent.name)
            )
            found = [Stored(file.parent.name, file.stat().st_mtime) for file in files]
            return tuple(sorted(found, key=lambda stored: (-stored.modified, stored.id)))

        return await asyncio.to_thread(scan)


def _read(data: bytes, repairs: Counter[str], salvage: bool) -> tuple[list[Entry], list[int]]:
    """The entries of a file, and the numbers of the lines that were skipped."""
    skipped: set[int] = set()
    try:
        body, lines_before = disk.split_header(data, "conversation")[1], 1
    except ValueError as error:
        if not salvage or isinstance(error, disk.OtherVersion):
            raise
        body, lines_before = data, 0
        repairs["damaged_header"] += 1
    skip = (lambda number: skipped.add(lines_before + number)) if salvage else None
    entries = decode(body.splitlines(keepends=True), repairs, skip=skip)
    if (skipped or not lines_before) and not entries:
        raise ValueError("no entry can be salvaged")
    if skipped:
        repairs["damaged_line"] = len(skipped)
    return entries, sorted(skipped)
