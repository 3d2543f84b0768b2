"""The last stop between an app's own sentry-sdk and the network."""

import inspect
from collections.abc import Mapping
from typing import Any

from sentry_sdk import Client
from sentry_sdk.envelope import Envelope, Item
from sentry_sdk.transport import HttpTransport

from telemetry_core.bridge import may_send
from telemetry_plugins._support import current

from . import losses
from .envelopes import Rebuilt
from .payload import deployment


class SafeTransport(HttpTransport):
    """Sends only what it has rebuilt from an allow-list, and only with consent.

        sentry_sdk.init(dsn, before_send=before_send, transport=SafeTransport)

    An error leaves as `before_send` built it. A span keeps its ids, timing, operation and status.
    Everything else is dropped and counted. The SDK's options for proxies and certificates still apply.
    """

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(options)
        self.given = _given_to_init()
        """The release and the environment, each only if the author passed it to `sentry_sdk.init()`."""

    def capture_envelope(self, envelope: Envelope) -> None:
        telemetry = current()
        if telemetry is None or not may_send():
            _withhold(envelope)
            return
        assert self.parsed_dsn is not None
        # Never a span's own release and environment, which can be guessed or overwritten with data.
        config = telemetry.config
        names = (
            deployment(config.program.sent_name or config.app, config.version, config.environment)
            | self.given
        )
        rebuilt = Rebuilt(envelope, names, self.parsed_dsn.public_key)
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


def _given_to_init() -> dict[str, str]:
    """Read the release and environment from the arguments of the client that is making this transport.

    The client's options will not do. The SDK fills their gaps from the git checkout in the working
    directory and from variables, which are the user's, and keeps no record of what it has guessed.
    """
    constructor = inspect.unwrap(Client.__init__).__code__
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not constructor:
        frame = frame.f_back
    if frame is None:
        return {}
    arguments: dict[str, Any] = {}
    for argument in (*frame.f_locals.get("args", ()), frame.f_locals.get("kwargs")):
        if isinstance(argument, Mapping):
            arguments.update(argument)
    return {key: str(arguments[key]).strip() for key in ("release", "environment") if arguments.get(key)}


def _withhold(envelope: Envelope) -> None:
    for item in envelope.items:
        losses.tally.add(losses.contents(item))
