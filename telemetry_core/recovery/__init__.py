"""Survive a crash in the middle of an agent's turn. These parts drop into your own loop."""

from ._conversation import Conversation, ConversationStore
from ._tools import ErrorResult, ToolRunner
from ._transcript import Recovery, recover
from ._turns import PermissionDecided, ToolCompleted, ToolFailed, Turn, TurnAborted, TurnError, TurnView

__all__ = [
    "Conversation",
    "ConversationStore",
    "ErrorResult",
    "PermissionDecided",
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
