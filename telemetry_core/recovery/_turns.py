"""The guard around a turn, which makes events of what happens in it."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Self

import attrs

from .. import log
from .._capture import Safe, sighting_of
from ..errors import AbortError, Action, AssemblyFailed, InvalidOptions, classify, is_abort, user_message
from ..errors.messages import Message
from ..retry import Switched, Waiting
from ..retry._steps import on_switch
from ._events import ProviderSwitched, TurnAborted, TurnError, TurnEvent, TurnStarted
from ._history import History
from .errors import SessionError

_REASONS = ("aborted_by_user", "aborted_by_caller", "max_turns", "budget_exceeded", "client_gone")
_UPKEEP = ("compaction", "save")
_MISUSE = (InvalidOptions, AssemblyFailed, SessionError)

_enclosing: ContextVar[tuple["Turn", ...]] = ContextVar("turns", default=())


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
        self._outer_listener, self._outer_turns = on_switch.get(), _enclosing.get()

    @property
    def encloses_caller(self) -> bool:
        """Whether the caller runs in the turn's block, or in a task that was started there."""
        return self in _enclosing.get()

    def step(self) -> None:
        """Call this before each request to the model. It ends the turn at `max_turns` or past the budget."""
        self._steps_left -= 1
        self._reason = self._reason or (
            "max_turns" if self._steps_left < 0 else "budget_exceeded" if self._budget <= 0 else None
        )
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
        self._outer_listener, self._outer_turns = on_switch.get(), _enclosing.get()
        on_switch.set(self._switched)
        _enclosing.set((*self._outer_turns, self))
        self.emit(TurnStarted())
        return self

    async def __aexit__(self, cls: object, error: BaseException | None, traceback: object) -> bool:
        task, self._task = self._task, None
        on_switch.set(self._outer_listener)  # a reset would fail if a generator is closed by another task
        _enclosing.set(self._outer_turns)
        self.conversation.end_turn(self.result)
        only_we_cancelled = self._cancelled and task is not None and task.uncancel() == 0
        if is_abort(error) or (error is None and self._reason is not None):
            reason = self._reason or (
                "aborted_by_caller" if cls is asyncio.CancelledError else "aborted_by_user"
            )
            log.info("turn aborted", reason=Safe(reason if reason in _REASONS else "other"))
            self.emit(TurnAborted(reason))
            return isinstance(error, Exception) or (only_we_cancelled and cls is asyncio.CancelledError)
        if not isinstance(error, Exception) or isinstance(error, _MISUSE):
            return False
        self._report(error, recoverable=False)
        return True

    def _switched(self, move: dict[str, Any]) -> None:
        if self._task is not None:  # a task that the turn started may outlive it
            failures = tuple(move["failures"])
            self.emit(ProviderSwitched(move["from"], move["to"], move["reason"], move["attempts"], failures))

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
