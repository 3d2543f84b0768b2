"""What a sink author needs: the protocols, `SafeEvent` and the reusable buffer."""

from .._local.sinks import Buffer, FlushPolicy, LocalSink
from .._privacy.safe_event import OTHER_FRAME, Breadcrumb, SafeEvent, SafeException, SafeFrame, Scalar
from .._privacy.splitter import NativeCrash, ProgramText, Splitter
from .._remote.protocol import Rejected, RemoteSink, RetryLater, is_sending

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
