"""What a sink author needs: the protocols, `SafeEvent` and the reusable buffer."""

from .._local.buffer import Buffer, FlushPolicy
from .._local.sink_state import LocalSink
from .._privacy.native_crash import NativeCrash
from .._privacy.program_text import ProgramText, Splitter
from .._privacy.safe_event import OTHER_FRAME, Breadcrumb, SafeEvent, SafeException, SafeFrame, Scalar
from .._remote.protocol import Rejected, RemoteSink, RetryLater
from .._remote.sending import is_sending

__all__ = [
    "OTHER_FRAME",
    "Breadcrumb",
    "Buffer",
    "FlushPolicy",
    "LocalSink",
    "NativeCrash",
    "ProgramText",
    "Rejected",
    "RemoteSink",
    "RetryLater",
    "SafeEvent",
    "SafeException",
    "SafeFrame",
    "Scalar",
    "Splitter",
    "is_sending",
]
