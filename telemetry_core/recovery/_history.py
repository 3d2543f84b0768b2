"""A conversation's entries, and the rules for changing them. Turns and checkpoints work on this."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Protocol, TypeVar

from ..errors import InvalidOptions
from ..errors.messages import SAVE_FAILED, Message, Wording
from ..retry._drivers import attempt_number
from . import _disk as disk
from ._approvals import Approvals
from ._events import TurnEvent
from ._plain import Entry
from ._repairs import log_repairs, make_valid
from ._request import request_form
from ._shapes import id_of, speaker
from ._transcript import Recovery, recover
from .errors import SessionClosed, SessionStoreCorrupted, TurnRunning

T = TypeVar("T")


class RunningTurn(Protocol):
    @property
    def encloses_caller(self) -> bool: ...

    def emit(self, event: TurnEvent) -> None: ...

    def survive(self, scope: str, text: Message, error: Exception) -> None: ...


class History:
    def __init__(
        self, file: disk.ConversationFile | None, entries: list[Entry], wording: Wording | None
    ) -> None:
        self.id = file.id if file else disk.checked_id(None)
        self.recovery = recover(())
        """What was found, and repaired, when it was resumed or last restored."""
        self.wording = wording
        self._file = file
        self._unsaved: list[Entry]
        """The last entries, if saving them has failed."""
        self._logged_repairs: Counter[str]
        self._take(entries)
        self._approvals = Approvals(entries)
        self._turns_ended = 0
        self._last_change: asyncio.Task[Any] | None = None
        self._idle = asyncio.Event()
        self._idle.set()
        self._turn: RunningTurn | None = None
        self._told_of_failed_save: RunningTurn | None = None
        self._closed = False
        self._result: object = None

    @property
    def messages(self) -> list[Entry]:
        return self._entries.copy()

    def for_request(self) -> list[Entry]:
        """The form to send. It is valid even if a turn was aborted with tool calls unanswered."""
        repairs: list[str] = []
        last_reply = next((id_of(e) for e in reversed(self._entries) if speaker(e) == "assistant"), None)
        unsent = self._approvals.unsent(self._entries, (self._turns_ended, last_reply, attempt_number()))
        valid = make_valid(self._entries, self.wording, repairs.append, live=True, unsent_approvals=unsent)
        log_repairs(Counter(repairs) - self._logged_repairs)
        self._logged_repairs = Counter(repairs)
        return request_form(valid)

    async def append(self, entry: Any) -> Entry:
        """Save an entry, or an SDK's message or item. It has reached the operating system when this returns.

        If it cannot be saved, this raises and adds nothing. Inside a turn, the turn gets a notice instead,
        and the entry is kept in memory until the next save, `drain()` or `close()` succeeds.
        """
        return (await self.extend([entry]))[0]

    async def extend(self, entries: Iterable[Any]) -> list[Entry]:
        """`append` for several entries at once, such as a response's `output`."""
        self.require_open()
        new, turn = [disk.storable(entry) for entry in entries], self._turn

        async def save() -> None:
            ids = set(map(id_of, new))
            if len(ids) < len(new) or not ids.isdisjoint(self._entry_ids):  # recovery would drop a repeat
                raise InvalidOptions("the conversation has an entry with this entry_id already")
            try:
                await self._save(new)
            except SessionStoreCorrupted as error:
                if turn is None:
                    raise
                self._unsaved += new
                if self._told_of_failed_save is not turn:
                    self._told_of_failed_save = turn
                    turn.survive("save", SAVE_FAILED, error)
            self._entries += new
            self._entry_ids |= ids

        await self.change(save)
        return new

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

    def begin_turn(self, turn: RunningTurn | None) -> None:
        self.require_idle()
        self._turn = turn
        self._idle = asyncio.Event()  # an event that was waited for belongs to that loop

    def end_turn(self, result: object) -> None:
        self._result = self._result if result is None else result
        self._turn = None
        self._turns_ended += 1
        self._idle.set()

    async def change(self, action: Callable[[], Awaitable[T]]) -> T:
        """A change that was asked for before `close()` is still made."""
        self.require_open()
        return await self._exclusively(action)

    async def catch_up(self) -> bool:
        """In a turn, try again to save what is unsaved. Returns whether all is saved."""
        if self._unsaved:
            await self.extend([])
        return not self._unsaved

    async def rewrite(self, entries: list[Entry], recovery: Recovery | None = None) -> None:
        """Replace all entries, as part of a change."""
        if self._file is not None:
            await self._file.replace(entries)
        self._take(entries)
        self.recovery = recovery or self.recovery

    async def _exclusively(self, action: Callable[[], Awaitable[T]]) -> T:
        """In order, and to the end even if cancelled, so that the file and the memory always agree."""
        earlier = self._last_change  # not a lock, which would tie the conversation to one event loop

        async def in_order() -> T:
            if earlier is not None and not earlier.done():
                await asyncio.wait([earlier])
            return await action()

        task = asyncio.create_task(in_order())
        self._last_change = task
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            await asyncio.wait([task])  # or the end of `asyncio.run` would cancel it halfway
            raise

    async def _save(self, new: list[Entry]) -> None:
        """What earlier saves left unsaved goes first."""
        if self._file is not None and (self._unsaved or new):
            await self._file.append(self._unsaved + new)
        self._unsaved, self._told_of_failed_save = [], None

    def _take(self, entries: list[Entry]) -> None:
        self._entries = entries.copy()
        self._entry_ids = set(map(id_of, entries))
        self._unsaved, self._logged_repairs = [], Counter()
