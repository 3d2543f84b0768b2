"""One open conversation: its entries, its turns and its end."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import attrs

from .. import log
from ..errors import InvalidOptions, LifecycleFailed
from . import disk
from .checkpoints import Checkpoints
from .errors import SessionClosed, SessionStoreNotWired, TurnRunning
from .shapes import Entry, id_of, request_form
from .transcript import Recovery, make_valid, recover
from .turns import Turn

if TYPE_CHECKING:
    from .store import ConversationFile


@attrs.frozen
class CloseReport:
    error: LifecycleFailed | None = None

    @property
    def ok(self) -> bool:
        return self.error is None


class Conversation:
    """Get one from a `ConversationStore`. `Conversation()` alone lives in memory."""

    def __init__(
        self,
        file: ConversationFile | None = None,
        entries: list[Entry] | None = None,
        recovery: Recovery | None = None,
    ) -> None:
        self.id = file.id if file else disk.checked_id(None)
        self.recovery = recovery or recover(())
        """What was found, and repaired, when it was resumed or last restored."""
        self.checkpoints = Checkpoints(self, file)
        self.wording = file.store.wording if file else None
        self._file = file
        self._take(entries or [])
        self._closing = asyncio.Lock()
        self._writing = asyncio.Lock()
        self._idle = asyncio.Event()
        self._idle.set()
        self._closed = False
        self._cleanups: list[tuple[str, Callable[[], object]]] = []
        self._result: object = None

    @property
    def messages(self) -> list[Entry]:
        return self._entries.copy()

    def for_request(self) -> list[Entry]:
        """The form to send. It is valid even if a turn was aborted with tool calls unanswered."""
        return request_form(make_valid(self._entries, self.wording))

    async def append(self, entry: Any) -> Entry:
        """Save an entry, or an SDK's message. It has reached the operating system when this returns."""
        self.require_open()
        plain = disk.storable(entry)

        async def save() -> None:
            if id_of(plain) in self._entry_ids:  # recovery would drop it as a repeat
                raise InvalidOptions("the conversation has an entry with this entry_id already")
            if self._file is not None:
                await self._file.append(disk.encode([plain]))
            self._entries.append(plain)
            self._entry_ids.add(id_of(plain))

        await self.change(save)
        return plain

    def turn(
        self,
        on_event: Callable[[Any], object] | None = None,
        *,
        max_turns: int | None = None,
        budget: float | None = None,
    ) -> Turn:
        """The guard for one turn: `async with conversation.turn(view.apply) as turn`."""
        return Turn(self, on_event, max_turns, budget)

    async def idle(self) -> None:
        await self._idle.wait()

    async def fork(self, conversation_id: str | None = None) -> Conversation:
        self.require_idle()
        if self._file is None:
            raise SessionStoreNotWired(
                "this conversation has no store; get one from ConversationStore.create()"
            )
        return await self._file.store.create(conversation_id, self._entries)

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

    async def __aenter__(self) -> Conversation:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()

    # What follows is for turns and checkpoints.

    def require_open(self) -> None:
        if self._closed:
            raise SessionClosed(f"conversation '{self.id}' is closed; resume it to change it")

    def require_idle(self) -> None:
        self.require_open()
        if not self._idle.is_set():
            raise TurnRunning("a turn is running; await idle() and try again")

    def begin_turn(self) -> None:
        self.require_idle()
        self._idle.clear()

    def end_turn(self, result: object) -> None:
        self._result = self._result if result is None else result
        self._idle.set()

    async def change(self, action: Callable[[], Awaitable[None]]) -> None:
        """One at a time, and to the end even if cancelled, so that the file and the memory always agree."""

        async def exclusively() -> None:
            async with self._writing:
                self.require_open()
                await action()

        await asyncio.shield(exclusively())

    async def reset_to(self, recovery: Recovery) -> None:
        async def replace() -> None:
            if self._file is not None:
                await self._file.replace(recovery.messages)
            self._take(recovery.messages)
            self.recovery = recovery

        await self.change(replace)

    def _take(self, entries: list[Entry]) -> None:
        self._entries = entries.copy()
        self._entry_ids = set(map(id_of, entries))
