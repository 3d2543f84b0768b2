"""From a log call to an `Event`: snapshots of values and exceptions, held until a pipeline takes them.

Standard library only, and cheap to import.
"""

from .duplicates import earlier_sighting, forget_sightings, note_sighting, sighting_of
from .emit import emit, unhandled
from .event import LEVELS, Event, Request
from .exceptions import ExceptionInfo, Variable
from .routing import router
from .sites import NOWHERE, Frame, Site, Stack, call_site, named_stack
from .values import Copier, Rendered, Safe, is_tstring, snapshot_fields, text_of
