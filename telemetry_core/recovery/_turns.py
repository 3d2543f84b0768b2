"""The events of a turn, the view that a UI draws from them, and the guard that emits them."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import attrs

from .. import log
from .._capture import Safe, sighting_of
from ..errors import AbortError, Action, AssemblyFailed, InvalidOptions, classify, is_abort, user_message
from ._history import History
from .errors import SessionError

_REASONS = ("aborted_by_user", "aborted_by_caller", "max_turns", "budget_exceeded", "client_gone")
_MISUSE = (InvalidOptions, AssemblyFailed, SessionError)
_MAX_NOTICES = 100


@attrs.frozen
class TurnStarted:
    type: ClassVar[str] = "turn.started"


@attrs.frozen
class TurnError:
    """Something failed during the turn. Unless it is `recoverable`, the turn has ended."""

    type: ClassVar[str] = "turn.error"
    scope: str
    """`model` if a request failed, else `turn`."""
    message: str
    """For end users. It starts with the gateway code, if there is one that they may see."""
    recoverable: bool
    kind: str
    detail: Mapping[str, Any]


@attrs.frozen
class TurnAborted:
    """The turn was stopped, as by the user or by its budget."""

    type: ClassVar[str] = "turn.aborted"
    reason: str


@attrs.frozen
class ToolFailed:
    """A tool could not run, raised or timed out. The model gets `message` in its result."""

    type: ClassVar[str] = "tool.failed"
    call_id: str
    name: str
    error_type: str
    message: str


@attrs.frozen
class ToolCompleted:
    """A tool ran to its end. With `is_error`, its answer was an error."""

    type: ClassVar[str] = "tool.completed"
    call_id: str
    name: str
    is_error: bool
    code: str | None = None


@attrs.frozen
class PermissionDecided:
    """A guarded tool was allowed or denied. `source` is `user`, or `policy` if there is nobody to ask."""

    type: ClassVar[str] = "tool.permission.decided"
    call_id: str
    name: str
    allow: bool
    source: str


TurnEvent = TurnStarted | TurnError | TurnAborted | ToolFailed | ToolCompleted | PermissionDecided


@attrs.define
class TurnView:
    """Pass `view.apply` to `conversation.turn()`. Each turn starts with a clean view."""

    notices: list[str] = attrs.Factory(list)
    last_error: TurnError | None = None
    aborted: str | None = None

    def apply(self, event: TurnEvent) -> None:
        match event:
            case TurnStarted():
                self.notices, self.last_error, self.aborted = [], None, None
            case TurnError(recoverable=False):
                self.last_error = event
            case TurnError():
                self.notices.append(event.message)
            case ToolFailed():
                self.notices.append(f"{event.name}: {event.message}")
            case TurnAborted():
                self.aborted = event.reason
        del self.notices[:-_MAX_NOTICES]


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

    async def __aenter__(self) -> Self:
        self.conversation.begin_turn()
        self._task = asyncio.current_task()
        self.emit(TurnStarted())
        return self

    async def __aexit__(self, cls: object, error: BaseException | None, traceback: object) -> bool:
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
        if not isinstance(error, Exception) or isinstance(error, _MISUSE):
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
        facts = {"code": failure.code, "status": failure.status, "retry_after": failure.retry_after}
        detail = {**failure.detail, **facts, "event_id": event_id}
        scope = "turn" if failure.action is Action.NONE else "model"
        return TurnError(scope, message, recoverable, failure.action.value, detail)
