"""What a sink author needs: the protocols, `SafeEvent` and the reusable buffer."""

from .buffer import Buffer, FlushPolicy
from .protocols import LocalSink, Rejected, RemoteSink, RetryLater, Splitter, is_sending
from .safe_event import OTHER_FRAME, Breadcrumb, SafeEvent, SafeException, SafeFrame, Scalar

__all__ = [
    "OTHER_FRAME",
    "Breadcrumb",
    "Buffer",
    "FlushPolicy",
    "LocalSink",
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
