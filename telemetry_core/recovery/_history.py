"""A conversation's entries, and the rules for changing them. Turns and checkpoints work on this."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from ..errors import InvalidOptions
from ..errors.messages import Wording
from . import _disk as disk
from ._shapes import Entry, id_of, request_form
from ._transcript import Recovery, make_valid, recover
from .errors import SessionClosed, TurnRunning


class History:
    def __init__(
        self, file: disk.ConversationFile | None, entries: list[Entry], wording: Wording | None
    ) -> None:
        self.id = file.id if file else disk.checked_id(None)
        self.recovery = recover(())
        """What was found, and repaired, when it was resumed or last restored."""
        self.wording = wording
        self._file = file
        self._take(entries)
        self._writing = asyncio.Lock()
        self._idle = asyncio.Event()
        self._idle.set()
        self._closed = False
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
                await self._file.append(plain)
            self._entries.append(plain)
            self._entry_ids.add(id_of(plain))

        await self.change(save)
        return plain

    async def idle(self) -> None:
        """Wait until no turn is running."""
        await self._idle.wait()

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
