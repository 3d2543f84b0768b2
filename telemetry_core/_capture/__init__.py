"""From a log call to an `Event`: snapshots of values and exceptions, held until a pipeline takes them.

Standard library only, and cheap to import.
"""

from .chains import Chain, Shape
from .duplicates import earlier_sighting, forget_sightings, note_sighting, sighting_of
from .emit import emit, unhandled
from .environment import do_not_track
from .event import LEVELS, Event
from .exceptions import ExceptionInfo, Variable
from .inspection import (
    ARGS,
    TRACEBACK,
    errno_of,
    ignoring,
    is_abort,
    is_fs_inaccessible,
    message_of,
    peek,
    raise_if_from_signal_handler,
    raise_if_meant_for_the_host,
    register_abort,
    to_exception,
)
from .notices import notice, say
from .process import after_fork, at_worker_exit, in_starting_worker, in_worker, notice_fork, release
from .request import Request
from .routing import router
from .sites import NOWHERE, Frame, Site, Stack, call_site, named_stack
from .stamps import SECOND, timestamp_of
from .taxonomy import (
    AbortError,
    AssemblyFailed,
    FallbackTriggered,
    FatalSignal,
    InvalidOptions,
    LifecycleFailed,
    PlatformRequestFailed,
    ShellError,
    TelemetryError,
    TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS,
)
from .text import clean, printable
from .trail import LogCall
from .tstrings import is_tstring, text_of
from .values import Copier, Rendered, Safe, snapshot_fields
