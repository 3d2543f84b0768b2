"""What happens during a turn, as events, and the view that a UI can draw from them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import attrs

_MAX_NOTICES = 100


@attrs.frozen
class TurnStarted:
    type: ClassVar[str] = "turn.started"


@attrs.frozen
class TurnError:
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
    type: ClassVar[str] = "turn.aborted"
    reason: str


@attrs.frozen
class ToolFailed:
    type: ClassVar[str] = "tool.failed"
    call_id: str
    name: str
    error_type: str
    message: str


@attrs.frozen
class ToolCompleted:
    type: ClassVar[str] = "tool.completed"
    call_id: str
    name: str
    is_error: bool
    code: str | None = None


@attrs.frozen
class PermissionDecided:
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
