"""The last stop between an app's own sentry-sdk and the network."""

from typing import Any

from sentry_sdk.envelope import Envelope, Item
from sentry_sdk.transport import HttpTransport

from telemetry_core.bridge import may_send

from . import losses
from .envelopes import Rebuilt


class SafeTransport(HttpTransport):
    """Sends only what it has rebuilt from an allow-list, and only with consent.

        sentry_sdk.init(dsn, before_send=before_send, transport=SafeTransport)

    An error leaves as `before_send` built it. A span keeps its ids, timing, operation and status.
    Everything else is dropped and counted. The SDK's options for proxies and certificates still apply.
    """

    def capture_envelope(self, envelope: Envelope) -> None:
        if not may_send():
            _withhold(envelope)
            return
        assert self.parsed_dsn is not None
        # From the options, because a span's own copies can be overwritten with data.
        deployment = {key: str(self.options[key]) for key in ("release", "environment") if self.options[key]}
        rebuilt = Rebuilt(envelope, deployment, self.parsed_dsn.public_key)
        losses.tally.add(rebuilt.dropped)
        if "error" in rebuilt.dropped:
            losses.tally.warn_of_foreign_error()
        for category in rebuilt.dropped.elements():  # early versions of the SDK take no quantity
            self.record_lost_event("before_send", category)
        if rebuilt.envelope.items:
            super().capture_envelope(rebuilt.envelope)

    def record_lost_event(
        self, reason: str, data_category: Any = None, item: Item | None = None, **details: Any
    ) -> None:
        """The SDK adds these counts to later envelopes by itself, so they are checked on the way in."""
        if may_send():
            category: Any = losses.category(data_category)
            super().record_lost_event(losses.reason(reason), category, item, **details)

    def kill(self) -> None:
        losses.tally.report()
        super().kill()

    def _send_envelope(self, envelope: Envelope) -> None:
        """Runs on the SDK's thread. Consent may have ended while the envelope was in its queue."""
        if may_send():
            super()._send_envelope(envelope)
        else:
            _withhold(envelope)


def _withhold(envelope: Envelope) -> None:
    for item in envelope.items:
        losses.tally.add(losses.contents(item))
