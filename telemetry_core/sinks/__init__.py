"""What a sink author needs: the protocols, `SafeEvent` and the reusable buffer."""

from .._privacy.safe_event import OTHER_FRAME, Breadcrumb, SafeEvent, SafeException, SafeFrame, Scalar
from .._privacy.splitter import ProgramText, Splitter
from .buffer import Buffer, FlushPolicy
from .protocols import LocalSink, Rejected, RemoteSink, RetryLater
from .sending import is_sending

__all__ = [
    "OTHER_FRAME",
    "Breadcrumb",
    "Buffer",
    "FlushPolicy",
    "LocalSink",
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
