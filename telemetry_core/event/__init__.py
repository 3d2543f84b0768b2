"""The full, local form of an event: a snapshot taken at the log call. Standard library only."""

from .core import LEVELS, Event, scope
from .environment import STARTED, do_not_track
from .exceptions import Attestation, ExceptionInfo, snapshot_exception
from .frames import Frame, Stack, call_stack, frame_at, module_name
from .request import Request
from .sightings import earlier_sighting, note_sighting, sighting_of
from .text import clean, printable
from .tstrings import is_tstring, text_of
from .values import Copier, Rendered, Safe, snapshot_fields

__all__ = [
    "LEVELS",
    "STARTED",
    "Attestation",
    "Copier",
    "Event",
    "ExceptionInfo",
    "Frame",
    "Rendered",
    "Request",
    "Safe",
    "Stack",
    "call_stack",
    "clean",
    "do_not_track",
    "earlier_sighting",
    "frame_at",
    "is_tstring",
    "module_name",
    "note_sighting",
    "printable",
    "scope",
    "sighting_of",
    "snapshot_exception",
    "snapshot_fields",
    "text_of",
]
