"""Retries that know which failures pass. `@retrying()` needs no arguments, and imports no client library."""

from .._remote.waits import retry_delay
from .drivers import current_attempt, retrying, with_retry
from .passing_on import ServiceReply, platform_request, service_reply
from .policy import RetryPolicy
from .replay import replay, replay_async
from .steps import Attempt, Done, Heartbeat, Switched, Waiting
from .tokens import NotConnected, TokenSource

__all__ = [
    "Attempt",
    "Done",
    "Heartbeat",
    "NotConnected",
    "RetryPolicy",
    "ServiceReply",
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
