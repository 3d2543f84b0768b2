"""The events of a turn, and the view that a UI draws from them."""

from collections.abc import Mapping
from typing import Any, ClassVar

import attrs

_MAX_NOTICES = 100


@attrs.frozen
class TurnStarted:
    type: ClassVar[str] = "turn.started"


@attrs.frozen
class TurnError:
    """Something failed during the turn. Unless it is `recoverable`, the turn has ended."""

    type: ClassVar[str] = "turn.error"
    scope: str
    """`model` if a request failed, `save` or `compaction` if that did, else `turn`."""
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


@attrs.frozen
class ProviderSwitched:
    """A retried call in the turn gave up on `source`, and goes on with the fallback `target`."""

    type: ClassVar[str] = "cost.provider.switched"
    source: Any
    target: Any
    reason: str
    attempts: int
    """How many were made with `source`."""
    failures: tuple[str, ...]
    """Why the last of them failed, oldest first."""


@attrs.frozen
class Compacted:
    """The conversation was shortened by `removed` entries. `checkpoint` is the id of the copy from before."""

    type: ClassVar[str] = "conversation.compacted"
    removed: int
    checkpoint: str | None


TurnEvent = (
    TurnStarted
    | TurnError
    | TurnAborted
    | ToolFailed
    | ToolCompleted
    | PermissionDecided
    | ProviderSwitched
    | Compacted
)


@attrs.define
class TurnView:
    """Pass `view.apply` to `conversation.turn()`. Each turn starts with a clean view."""

    notices: list[str] = attrs.Factory(list)
    last_error: TurnError | None = None
    aborted: str | None = None
    switched: ProviderSwitched | None = None

    def apply(self, event: TurnEvent) -> None:
        match event:
            case TurnStarted():
                self.notices, self.last_error, self.aborted, self.switched = [], None, None, None
            case TurnError(recoverable=False):
                self.last_error = event
            case TurnError():
                self.notices.append(event.message)
            case ToolFailed():
                self.notices.append(f"{event.name}: {event.message}")
            case TurnAborted():
                self.aborted = event.reason
            case ProviderSwitched():
                self.switched = event
        del self.notices[:-_MAX_NOTICES]
