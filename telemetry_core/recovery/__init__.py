"""Survive a crash in the middle of an agent's turn. These parts drop into your own loop."""

from .checkpoints import Checkpoint
from .conversation import CloseReport, Conversation
from .events import PermissionDecided, ToolCompleted, ToolFailed, TurnAborted, TurnError, TurnView
from .store import ConversationStore
from .tools import ErrorResult, ToolRunner
from .transcript import Recovery, Repair, Skill, recover
from .turns import Turn

__all__ = [
    "Checkpoint",
    "CloseReport",
    "Conversation",
    "ConversationStore",
    "ErrorResult",
    "PermissionDecided",
    "Recovery",
    "Repair",
    "Skill",
    "ToolCompleted",
    "ToolFailed",
    "ToolRunner",
    "Turn",
    "TurnAborted",
    "TurnError",
    "TurnView",
    "recover",
]
