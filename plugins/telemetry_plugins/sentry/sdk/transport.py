"""What each client of sentry-sdk gets in place of its own transport.

Errors and messages go into our pipeline. Spans, check-ins and sessions are rebuilt and sent at once, or not
at all: a check-in has no time of its own, and a session that is sent twice counts twice. The SDK's HTTP
transport does that, with a rate limit for each kind. Everything else is dropped and counted.
"""

from __future__ import annotations

import atexit
import os
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from sentry_sdk.envelope import Envelope, Item
from sentry_sdk.transport import HttpTransport, Transport

from telemetry_core import Safe, log
from telemetry_core.bridge import may_send
from telemetry_plugins._support import after_fork, current, ignoring, notice, notice_fork, sending

from ..payload import deployment
from ..sink import ClientSink
from . import events, items

_MAX_DELAY = 10.0

_dropped: list[Counter[str]] = [Counter()]


class SafeTransport(Transport):
    """The transport that every client has once we hold the SDK. To pass it to `init()` is enough for that."""

    def __init__(self, options: Any = None, given: Mapping[str, Any] | None = None) -> None:
        super().__init__(options)
        self._options = options
        self.given = {key: str(value).strip() for key, value in (given or {}).items() if value}
        """The release and the environment, each only if the author passed it to `init()`."""
        self._live: _LiveTransport | None = None
        self._live_by_dsn: dict[str, _LiveTransport] = {}
        self._being_rebuilt: set[tuple[int, int]] = set()
        """The process and the id of each envelope that has left the SDK's queues and not reached ours."""
        if given is not None:
            self.destination()

    def destination(self) -> str | None:
        """The DSN that this client's events go to. Its sink joins the pipeline if it has not yet."""
        telemetry = current()
        if telemetry is None:
            return None
        if "sentry" in telemetry.config.enable:
            senders = telemetry._pipeline.senders
            return next((sender.sink.destination for sender in senders if sender.name == "sentry"), None)
        with ignoring(ValueError):
            if dsn := self._options["dsn"]:
                return telemetry._pipeline.add_client_sink(
                    str(dsn), lambda dsn: ClientSink(dsn, self._options)
                )
        return None

    def capture_envelope(self, envelope: Envelope) -> None:
        rest = []
        for item in envelope.items:
            if item.type != "event" or not events.arrive(item.payload.json or {}):
                rest.append(item)
        if not rest:
            return
        mine = os.getpid(), id(envelope)
        self._being_rebuilt.add(mine)
        try:
            self._rebuild_and_queue(rest, envelope.headers.get("trace") or {})
        finally:
            self._being_rebuilt.discard(mine)

    def _rebuild_and_queue(self, rest: list[Item], trace_header: Mapping[str, Any]) -> None:
        live, telemetry = self._live_transport(), current()
        if not live or telemetry is None or live.parsed_dsn is None:
            for item in rest:
                count_dropped(items.contents(item))
            return
        config = telemetry.config
        names = deployment(config.program.sent_name or config.app, config.version, config.environment)
        rebuilt = items.Rebuilt(names | self.given, live.parsed_dsn.public_key, _name_of)
        rebuilt.take(rest, trace_header)
        count_dropped(rebuilt.dropped)
        category: Any
        for category in rebuilt.dropped.elements():  # early versions of the SDK take no quantity
            live.record_lost_event("before_send", category)
        if rebuilt.envelope.items:
            live.capture_envelope(rebuilt.envelope)

    def record_lost_event(
        self, reason: str, data_category: Any = None, item: Any = None, **more: Any
    ) -> None:
        """The SDK tells the server what it has dropped, which the usage pages show."""
        if self._live is not None and may_send():
            category: Any = items.category(data_category)
            self._live.record_lost_event(items.reason(reason), category, item, **more)

    def flush(self, timeout: float, callback: Any = None) -> None:
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline and os.getpid() in dict(self._being_rebuilt.copy()):
            time.sleep(0.005)
        if self._live is not None:
            self._live.flush(max(deadline - time.monotonic(), 0), callback)
        if (telemetry := current()) is not None:
            telemetry._send_last_round(deadline)

    def kill(self) -> None:
        if self._live is not None:
            self._live.kill()
        _report_dropped()  # the SDK's exit handler, which flushes, may run after ours

    def is_healthy(self) -> bool:
        return self._live is None or self._live.is_healthy()

    def _live_transport(self) -> _LiveTransport | None:
        """None if nothing may be sent just now."""
        dsn = self.destination() if may_send() else None
        if dsn is None:
            return None
        if dsn not in self._live_by_dsn:  # one of several threads wins
            self._live_by_dsn.setdefault(dsn, _LiveTransport(self._options | {"dsn": dsn}))
        self._live = self._live_by_dsn[dsn]
        return self._live


def before_send(event: Any, hint: Any) -> Any:
    """Changes nothing. To import it takes hold of the SDK, after which nothing leaves unredacted."""
    return event


class _LiveTransport(HttpTransport):
    def _send_envelope(self, envelope: Envelope) -> None:
        """Runs on the SDK's thread. While the envelope was queued, it may have grown old or lost consent."""
        made_at = getattr(envelope, "made_at", None)
        is_late = made_at is not None and time.monotonic() - made_at > _MAX_DELAY
        if may_send() and not (is_late and any(item.type == "check_in" for item in envelope.items)):
            with sending():
                super()._send_envelope(envelope)
            return
        for item in envelope.items:
            count_dropped(items.contents(item))


def _name_of(name: object, source: object) -> str | None:
    """What may leave of a transaction's name or, with the source `monitor`, of a monitor's slug."""
    telemetry, capture = current(), events.under_way.get()
    slug = capture and capture.raw.get("monitor_slug")
    if source == "monitor" and type(slug) is Safe and str(slug) in str(name):
        name = slug  # a `before_send` is given a `Safe` as text
    unit = events.unit_of(name, source)
    sent = telemetry._pipeline.name_of(unit) if telemetry and unit else None
    if source == "monitor" and sent != str(name):
        notice(
            __name__, "a check-in is not sent, because its monitor's slug is not a literal. Wrap it in Safe()"
        )
        return None
    return sent


def count_dropped(counts: Counter[str]) -> None:
    notice_fork()
    _dropped[0].update(counts)


def _report_dropped() -> None:
    notice_fork()
    counts, _dropped[0] = +_dropped[0], Counter()
    if counts:
        log.warning("these items of sentry-sdk were not sent", dropped=dict(counts))


atexit.register(_report_dropped)
after_fork(lambda: _dropped[0].clear())
