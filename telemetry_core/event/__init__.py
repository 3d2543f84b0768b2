"""The full, local form of an event: a snapshot taken at the log call. Standard library only."""

from .core import LEVELS, Event, scope
from .exceptions import ExceptionInfo
from .frames import Frame, Stack, call_stack, frame_at, module_name
from .text import clean, printable
from .values import Rendered, Safe, snapshot_fields

__all__ = [
    "LEVELS",
    "Event",
    "ExceptionInfo",
    "Frame",
    "Rendered",
    "Safe",
    "Stack",
    "call_stack",
    "clean",
    "frame_at",
    "module_name",
    "printable",
    "scope",
    "snapshot_fields",
]
