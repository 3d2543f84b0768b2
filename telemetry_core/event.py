"""The full, local form of an event, for plugins that read events or bring them in."""

from ._base import clean, printable
from ._capture.event import LEVELS, Event, Request, Task
from ._capture.exceptions import ExceptionInfo, Variable
from ._capture.sites import Frame, Site, Stack, module_name
from ._system.environment import STARTED

__all__ = [
    "LEVELS",
    "STARTED",
    "Event",
    "ExceptionInfo",
    "Frame",
    "Request",
    "Site",
    "Stack",
    "Task",
    "Variable",
    "clean",
    "module_name",
    "printable",
]
