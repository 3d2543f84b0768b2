"""The full, local form of an event, for plugins that read events or bring them in."""

from ._capture.environment import STARTED
from ._capture.event import LEVELS, Event
from ._capture.exceptions import ExceptionInfo, Variable
from ._capture.request import Request
from ._capture.sites import Frame, Site, Stack, module_name
from ._capture.task import Task
from ._capture.text import clean, printable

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
