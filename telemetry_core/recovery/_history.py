"""A conversation's entries, the rules for changing them, and the guard around a turn.

The file and the memory must always agree, so changes run one at a time and to their end. One turn runs at a
time too. While it does, a failure becomes one of its events instead of an exception.
"""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any, Self, TypeVar
from weakref import WeakMethod

import attrs

from .. import log
from .._capture import Safe, sighting_of
from ..errors import AbortError, Action, AssemblyFailed, InvalidOptions, classify, is_abort, user_message
from ..errors.messages import SAVE_FAILED, Message, Wording
from ..retry import Switched, Waiting
from ..retry._steps import on_failure, on_switch, running_attempt
from . import _disk as disk
from ._events import ProviderSwitched, TurnAborted, TurnError, TurnEvent, TurnStarted
from ._repairs import Approvals, log_repairs, make_valid
from ._request import note_refusal, request_form
from ._shapes import Entry, id_of, speaker
from ._transcript import Recovery, recover
from .errors import SessionClosed, SessionError, SessionStoreCorrupted, TurnRunning

T = TypeVar("T")
_REASONS = ("aborted_by_user", "aborted_by_caller", "max_turns", "budget_exceeded", "client_gone")
_UPKEEP = ("compaction", "save")
_MISUSE = (InvalidOptions, AssemblyFailed, SessionError)


class History:
    """The part of a `Conversation` on which its turns and checkpoints work."""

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
        self._request: list[Entry] = []
        """The last one that was built, until it is answered."""
        self._notes: list[Entry] = []
        """Our notes of refused images, which join the entries with the next save."""
        self._turns_ended = 0
        self._last_change: asyncio.Task[Any] | None = None
        self._idle = asyncio.Event()
        self._idle.set()
        self._turn: Turn | None = None
        self._told_of_failed_save: Turn | None = None
        self._closed = False
        self._result: object = None

    @property
    def messages(self) -> list[Entry]:
        return self._entries.copy()

    def for_request(self) -> list[Entry]:
        """The form to send. It is valid even if a turn was aborted with tool calls unanswered."""
        repairs: Counter[str] = Counter()
        last_reply = next((id_of(e) for e in reversed(self._entries) if speaker(e) == "assistant"), None)
        attempt = running_attempt.get()
        occasion = self._turns_ended, last_reply
        unsent = self._approvals.unsent(self._entries, occasion, attempt.number if attempt else 1)
        valid = make_valid(self._entries, self.wording, repairs, live=True, unsent_approvals=unsent)
        log_repairs(repairs - self._logged_repairs)
        self._logged_repairs = repairs
        self._request = request_form(valid + self._notes)
        on_failure.set(WeakMethod(self.request_failed))
        return self._request.copy()

    def request_failed(self, error: BaseException, next_attempt: int | None = None) -> None:
        """Learn what the failure of the last request means for the next one."""
        self._approvals.request_failed(error, next_attempt)
        notes = note_refusal(self._request, error, self._entries + self._notes, self.wording)
        self._notes += map(disk.storable, notes)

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
            if any(speaker(entry) == "assistant" for entry in new):
                self._request = []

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

    def begin_turn(self, turn: Turn | None) -> None:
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
        notes, self._notes = self._notes, []
        self._entries += notes
        self._unsaved += notes
        if self._file is not None and (self._unsaved or new):
            await self._file.append(self._unsaved + new)
        self._unsaved, self._told_of_failed_save = [], None

    def _take(self, entries: list[Entry]) -> None:
        self._entries = entries.copy()
        self._entry_ids = set(map(id_of, entries))
        self._unsaved, self._logged_repairs = [], Counter()


class Turn:
    """Guards one turn, from `async with conversation.turn() as turn`.

    A failure inside the block is logged and becomes an event. Errors of set-up and misuse are still raised.
    """

    def __init__(
        self,
        conversation: History,
        on_event: Callable[[Any], object] | None,
        max_turns: int | None,
        budget: float | None,
    ) -> None:
        if inspect.iscoroutinefunction(on_event):
            raise InvalidOptions(
                "on_event is not awaited: pass a plain function, such as a queue's put_nowait"
            )
        self.conversation = conversation
        self.events: list[TurnEvent] = []
        self.result: object = None
        """Set it to have the turn's outcome kept, should closing the conversation fail."""
        self._on_event = on_event
        self._steps_left = float("inf") if max_turns is None else max_turns
        self._budget = float("inf") if budget is None else budget
        self._reason: str | None = None
        self._task: asyncio.Task[Any] | None = None
        self._cancelled = False
        self._thread = threading.get_ident()

    @property
    def encloses_caller(self) -> bool:
        """Whether the caller runs in the turn's block, or in a task that was started there."""
        return WeakMethod(self._switched) in on_switch.get()

    def step(self) -> None:
        """Call this before each request to the model. It ends the turn at `max_turns` or past the budget."""
        self._steps_left -= 1
        if self._steps_left < 0:
            self._reason = self._reason or "max_turns"
        elif self._budget <= 0:
            self._reason = self._reason or "budget_exceeded"
        self.raise_if_aborted()

    def raise_if_aborted(self) -> None:
        if self._reason is not None:
            raise AbortError(self._reason)

    def spend(self, amount: float) -> None:
        """Count a cost against the turn's `budget`, in any unit."""
        self._budget -= amount

    def abort(self, reason: str = "aborted_by_user") -> None:
        """End the turn, from any task or thread. The code after the `async with` block goes on."""
        if (task := self._task) is None or self._cancelled:
            return
        self._reason = self._reason or reason
        if self._handed_to_loop(self.abort, reason):
            return
        # Its own task would be cancelled after the block, too late.
        if task is not asyncio.current_task():
            self._cancelled = task.cancel()

    def notice(self, trouble: Any) -> None:
        """Report a failure that the turn survives: an exception, or what a `RetryPolicy` notifies."""
        if isinstance(trouble, BaseException):
            self.conversation.request_failed(trouble)
            self._report(trouble, recoverable=True)
        elif isinstance(trouble, Waiting | Switched):  # the retry engine has logged it
            text = trouble.text(self.conversation.wording)
            self.emit(self._describe(trouble.error, recoverable=True, text=text))

    def survive(self, scope: str, text: Message, error: Exception) -> None:
        """Report that the conversation could not do something of its own, and goes on without."""
        known = Safe(scope if scope in _UPKEEP else "other")
        event_id = log.error("a conversation's upkeep failed", exc=error, scope=known)
        described = self._describe(error, recoverable=True, event_id=event_id)
        self.emit(attrs.evolve(described, scope=scope, message=text.text(wording=self.conversation.wording)))

    def emit(self, event: TurnEvent) -> None:
        if self._handed_to_loop(self.emit, event):
            return
        self.events.append(event)
        try:
            if self._on_event is not None:
                self._on_event(event)
        except ConnectionError:
            self._on_event = None
            self.abort("client_gone")
        except Exception:
            log.exception("a turn's event handler failed")

    async def __aenter__(self) -> Self:
        self.conversation.begin_turn(self)
        self._task, self._thread = asyncio.current_task(), threading.get_ident()
        self._outer_turns = on_switch.get()
        on_switch.set((*self._outer_turns, WeakMethod(self._switched)))
        self.emit(TurnStarted())
        return self

    async def __aexit__(self, cls: object, error: BaseException | None, traceback: object) -> bool:
        task, self._task = self._task, None
        on_switch.set(self._outer_turns)  # a reset would fail if a generator is closed by another task
        if error is not None:
            self.conversation.request_failed(error)
        self.conversation.end_turn(self.result)
        only_we_cancelled = self._cancelled and task is not None and task.uncancel() == 0
        if is_abort(error) or (error is None and self._reason is not None):
            default = "aborted_by_caller" if cls is asyncio.CancelledError else "aborted_by_user"
            reason = self._reason or default
            log.info("turn aborted", reason=Safe(reason if reason in _REASONS else "other"))
            self.emit(TurnAborted(reason))
            return isinstance(error, Exception) or (only_we_cancelled and cls is asyncio.CancelledError)
        if not isinstance(error, Exception) or isinstance(error, _MISUSE):
            return False
        self._report(error, recoverable=False)
        return True

    def _switched(self, move: Switched, attempts: int, failures: list[str]) -> None:
        if self._task is not None:  # a task that the turn started may outlive it
            self.emit(ProviderSwitched(move.source, move.target, move.reason, attempts, tuple(failures)))

    def _handed_to_loop(self, method: Callable[[Any], None], argument: object) -> bool:
        """From another thread, such as a sync tool's, have the turn's loop make the call."""
        if threading.get_ident() == self._thread:
            return False
        if (task := self._task) is not None:
            with suppress(RuntimeError):  # the loop has closed meanwhile
                task.get_loop().call_soon_threadsafe(method, argument)
        return True

    def _report(self, error: BaseException, *, recoverable: bool) -> None:
        event_id = (log.warning if recoverable else log.error)("a turn failed", exc=error)
        event_id = first.first_id if (first := sighting_of(error)) else event_id
        self.emit(self._describe(error, recoverable=recoverable, event_id=event_id))

    def _describe(
        self, error: BaseException, *, recoverable: bool, event_id: str | None = None, text: str | None = None
    ) -> TurnError:
        failure = classify(error)
        message = text or user_message(error, wording=self.conversation.wording)
        if failure.known_code and failure.action is not Action.DEVELOPER:
            message = f"{failure.code}: {message}"
        facts = {"code": failure.code, "status": failure.status, "retry_after": failure.retry_after}
        detail = {**failure.detail, **facts, "event_id": event_id}
        scope = "turn" if failure.action is Action.NONE else "model"
        return TurnError(scope, message, recoverable, failure.action.value, detail)
