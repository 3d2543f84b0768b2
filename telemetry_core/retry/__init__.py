"""Retries that know which failures pass. `@retrying()` needs no arguments, and imports no client library."""

from .._base.backoff import retry_delay
from ._drivers import current_attempt, retrying, with_retry
from ._policy import NotConnected, RetryPolicy, TokenSource
from ._steps import Attempt, Done, Heartbeat, Switched, Waiting
from ._upstream import platform_request, replay, replay_async, service_reply

__all__ = [
    "Attempt",
    "Done",
    "Heartbeat",
    "NotConnected",
    "RetryPolicy",
    "Switched",
    "TokenSource",
    "Waiting",
    "current_attempt",
    "platform_request",
    "replay",
    "replay_async",
    "retry_delay",
    "retrying",
    "service_reply",
    "with_retry",
]
