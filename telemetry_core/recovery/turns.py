"""The turn guard: failures during a turn become events, while misuse is still raised."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from types import TracebackType
from typing import TYPE_CHECKING, Any

from .. import log
from .._capture import Safe, sighting_of
from ..errors import AbortError, Action, AssemblyFailed, InvalidOptions, classify, is_abort, user_message
from .errors import SessionError
from .events import TurnAborted, TurnError, TurnEvent, TurnStarted

if TYPE_CHECKING:
    from .conversation import Conversation

_REASONS = ("aborted_by_user", "aborted_by_caller", "max_turns", "budget_exceeded", "client_gone")


class Turn:
    def __init__(
        self,
        conversation: Conversation,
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
        self._budget -= amount

    def abort(self, reason: str = "aborted_by_user") -> None:
        """End the turn, from any task of its loop. The code after the `async with` block goes on."""
        if self._task is None or self._cancelled:
            return
        self._reason = self._reason or reason
        # Its own task would be cancelled after the block, too late.
        if asyncio.current_task() is not self._task:
            self._cancelled = self._task.cancel()

    def notice(self, trouble: Any) -> None:
        """Report a failure that the turn survives: an exception, or what a `RetryPolicy` notifies."""
        if isinstance(trouble, BaseException):
            self._report(trouble, recoverable=True)
        elif (error := getattr(trouble, "error", None)) is not None:  # the retry engine has logged it
            self.emit(self._describe(error, recoverable=True))

    def emit(self, event: TurnEvent) -> None:
        self.events.append(event)
        try:
            if self._on_event is not None:
                self._on_event(event)
        except ConnectionError:
            self._on_event = None
            self.abort("client_gone")
        except Exception:
            log.exception("a turn's event handler failed")

    async def __aenter__(self) -> Turn:
        self.conversation.begin_turn()
        self._task = asyncio.current_task()
        self.emit(TurnStarted())
        return self

    async def __aexit__(
        self, cls: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        task, self._task = self._task, None
        self.conversation.end_turn(self.result)
        only_we_cancelled = self._cancelled and task is not None and task.uncancel() == 0
        if is_abort(error) or (error is None and self._reason is not None):
            reason = self._reason or (
                "aborted_by_caller" if cls is asyncio.CancelledError else "aborted_by_user"
            )
            log.info("turn aborted", reason=Safe(reason if reason in _REASONS else "other"))
            self.emit(TurnAborted(reason))
            return isinstance(error, Exception) or (only_we_cancelled and cls is asyncio.CancelledError)
        if not isinstance(error, Exception) or isinstance(
            error, InvalidOptions | AssemblyFailed | SessionError
        ):
            return False
        self._report(error, recoverable=False)
        return True

    def _report(self, error: BaseException, *, recoverable: bool) -> None:
        event_id = (log.warning if recoverable else log.error)("a turn failed", exc=error)
        event_id = first.first_id if (first := sighting_of(error)) else event_id
        self.emit(self._describe(error, recoverable=recoverable, event_id=event_id))

    def _describe(self, error: BaseException, *, recoverable: bool, event_id: str | None = None) -> TurnError:
        failure = classify(error)
        message = user_message(error, wording=self.conversation.wording)
        if failure.known_code and failure.action is not Action.DEVELOPER:
            message = f"{failure.code}: {message}"
        detail = {
            "code": failure.code,
            "status": failure.status,
            "retry_after": failure.retry_after,
            "event_id": event_id,
        }
        scope = "turn" if failure.action is Action.NONE else "model"
        return TurnError(scope, message, recoverable, failure.action.value, {**failure.detail, **detail})
