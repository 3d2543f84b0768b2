"""Conversations, and the store that keeps each in `<directory>/<id>/` with one writer at a time."""

import asyncio
import inspect
import os
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import aiofiles.os
import attrs

from .. import log
from ..errors import InvalidOptions, LifecycleFailed
from ..errors.messages import Wording
from . import _disk as disk
from ._checkpoints import Checkpoints
from ._history import History
from ._shapes import Entry
from ._transcript import recover
from ._turns import Turn
from .errors import SessionNotFound, SessionStoreCorrupted, SessionStoreNotWired


@attrs.frozen
class CloseReport:
    error: LifecycleFailed | None = None

    @property
    def ok(self) -> bool:
        return self.error is None


class Conversation(History):
    """A transcript that saves each entry as it is appended.

    Get one from a `ConversationStore`, and close it with `async with`. `Conversation()` lives in memory.
    """

    def __init__(
        self,
        store: "ConversationStore | None" = None,
        file: disk.ConversationFile | None = None,
        entries: Iterable[Entry] = (),
    ) -> None:
        super().__init__(file, list(entries), store.wording if store else None)
        enabled = store is not None and store.checkpoints_enabled
        self.checkpoints = Checkpoints(self, file, store.recover if store else recover, enabled=enabled)
        self._store = store
        self._closing = asyncio.Lock()
        self._cleanups: list[tuple[str, Callable[[], object]]] = []

    def turn(
        self,
        on_event: Callable[[Any], object] | None = None,
        *,
        max_turns: int | None = None,
        budget: float | None = None,
    ) -> Turn:
        """The guard for one turn: `async with conversation.turn(view.apply) as turn`."""
        return Turn(self, on_event, max_turns, budget)

    async def fork(self, conversation_id: str | None = None) -> "Conversation":
        """Copy the entries into a new conversation of the same store."""
        self.require_idle()
        if self._store is None:
            raise SessionStoreNotWired(
                "this conversation has no store; get one from ConversationStore.create()"
            )
        return await self._store.create(conversation_id, self._entries)

    def on_close(self, stage: str, cleanup: Callable[[], object]) -> None:
        """Run `cleanup`, which may be async, at `close()`. The last one added runs first."""
        self.require_open()
        self._cleanups.append((stage, cleanup))

    async def close(self) -> CloseReport:
        """Never raises. Calling it again runs the stages that failed."""
        self._closed = True
        async with self._writing:
            if self._file is not None:
                self._file.release()
        failures: list[tuple[str, BaseException]] = []
        async with self._closing:
            for stage, cleanup in self._cleanups[::-1]:
                try:
                    if inspect.isawaitable(result := cleanup()):
                        await result
                    self._cleanups.remove((stage, cleanup))
                except Exception as error:
                    log.error("a clean-up failed", exc=error, stage=stage)
                    failures.append((stage, error))
        return CloseReport(LifecycleFailed(failures, self.close, self._result) if failures else None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()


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
        self.recover = partial(recover, turn_ending_tools=turn_ending_tools, wording=wording)

    async def create(self, conversation_id: str | None = None, entries: Iterable[Entry] = ()) -> Conversation:
        """Start a conversation, under a random id unless one is given."""
        entries = [disk.storable(entry) for entry in entries]
        file = disk.ConversationFile(self.directory, disk.checked_id(conversation_id))
        with file.released_on_failure():
            if await aiofiles.os.path.exists(file.path):
                raise InvalidOptions(f"conversation '{file.id}' exists already; resume it")
            await file.replace(entries)
            return Conversation(self, file, entries)

    async def resume(self, conversation_id: str) -> Conversation:
        """Load a conversation and repair it. Damage raises, and leaves the file as it was."""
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
            try:
                data = await disk.read(path)
                recovery = self.recover(disk.split_header(data, "conversation")[1].splitlines(keepends=True))
            except (OSError, ValueError, SessionStoreCorrupted) as error:
                raise SessionStoreCorrupted(f"cannot load {path}: {error}") from error
            file.size = len(data)
            if recovery.repairs or not data.endswith(b"\n"):
                await file.replace(recovery.messages)
            conversation = Conversation(self, file, recovery.messages)
            conversation.recovery = recovery
            return conversation

    async def list(self) -> tuple[Stored, ...]:
        """The most recently changed first."""

        def scan() -> tuple[Stored, ...]:
            files = (
                file for file in self.directory.glob(f"*/{disk.FILE_NAME}") if disk.is_id(file.parent.name)
            )
            found = [Stored(file.parent.name, file.stat().st_mtime) for file in files]
            return tuple(sorted(found, key=lambda stored: (-stored.modified, stored.id)))

        return await asyncio.to_thread(scan)
