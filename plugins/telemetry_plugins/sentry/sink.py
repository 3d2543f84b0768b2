"""Post envelopes ourselves.

A second `sentry_sdk.Client` would disturb the host's, add data of its own, and never tell whether
an event was accepted.
"""

from __future__ import annotations

from collections.abc import Sequence

from sentry_sdk.envelope import Envelope
from sentry_sdk.utils import Dsn

from telemetry_core.errors.waits import seconds
from telemetry_core.sinks import RetryLater, SafeEvent
from telemetry_core.sinks.http import Poster

from .payload import SDK, sentry_event

_OUR_CATEGORIES = frozenset({"", "error", "default"})  # an empty list of categories means all


class SentrySink:
    name = "sentry"

    def __init__(self, dsn: str) -> None:
        self.destination = dsn
        auth = Dsn(dsn).to_auth(f"{SDK['name']}/{SDK['version']}")
        headers = {"Content-Type": "application/x-sentry-envelope", "X-Sentry-Auth": auth.to_header()}
        self._poster = Poster(auth.get_api_url(), headers)

    def send(self, events: Sequence[SafeEvent]) -> RetryLater | None:
        (event,) = events
        envelope = Envelope({"event_id": event.id})
        envelope.add_event(sentry_event(event))  # type: ignore[arg-type]
        reply = self._poster.post(envelope.serialize())
        pause = rate_limit(reply.headers.get("X-Sentry-Rate-Limits", ""))
        if pause is not None and reply.status >= 300:
            raise RetryLater(pause)
        reply.raise_unless_accepted()
        return None if pause is None else RetryLater(pause)


def rate_limit(header: str) -> float | None:
    """The longest limit on errors in a list of `seconds:categories:scope` entries."""
    limits = []
    for entry in header.split(","):
        duration, _, rest = entry.partition(":")
        categories = rest.partition(":")[0].strip().split(";")
        if (limit := seconds(duration)) is not None and _OUR_CATEGORIES.intersection(categories):
            limits.append(limit)
    return max(limits, default=None)
