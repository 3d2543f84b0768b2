"""Survive a crash in the middle of an agent's turn. These parts drop into your own loop."""

from ._conversation import Conversation, ConversationStore
from ._events import (
    Compacted,
    PermissionDecided,
    ProviderSwitched,
    ToolCompleted,
    ToolFailed,
    TurnAborted,
    TurnError,
    TurnView,
)
from ._history import Turn
from ._tools import ErrorResult, ToolRunner
from ._transcript import Recovery, recover

__all__ = [
    "Compacted",
    "Conversation",
    "ConversationStore",
    "ErrorResult",
    "PermissionDecided",
    "ProviderSwitched",
    "Recovery",
    "ToolCompleted",
    "ToolFailed",
    "ToolRunner",
    "Turn",
    "TurnAborted",
    "TurnError",
    "TurnView",
    "recover",
]
