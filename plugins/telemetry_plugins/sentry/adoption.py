"""For apps that already call `sentry_sdk.init()`: swap each outgoing error for its safe form."""

from __future__ import annotations

from typing import Any

from telemetry_core import Event
from telemetry_core.bridge import forward, forward_record, may_send
from telemetry_core.event import LEVELS, Request

from . import checks
from .built import BuiltEvent
from .payload import sentry_event

_LEVELS = LEVELS | {"fatal": LEVELS["critical"]}


def before_send(event: Any, hint: dict[str, Any]) -> Any:
    """Pass this to `sentry_sdk.init()`, with `SafeTransport`. An event with no safe form is not sent."""
    if event.get("type") == "check_in":  # sentry-sdk 2 sends these through here too
        return event
    hint["attachments"] = []
    ours = forward_record(hint["log_record"]) if "log_record" in hint else _forward(event, hint)
    if ours is None or ours.safe is None or not may_send():
        return None
    # The first sighting's id is the one that the middleware has given to the client.
    return BuiltEvent(
        sentry_event(ours.safe) | _given_by_the_author(event) | {"event_id": ours.same_as or ours.id}
    )


def _given_by_the_author(event: dict[str, Any]) -> dict[str, str]:
    """The event's release and environment, where they are those passed to `init()` and not a guess."""
    from sentry_sdk import get_client

    from .transport import SafeTransport

    transport = get_client().transport
    if not isinstance(transport, SafeTransport):
        return {}
    return {key: value for key, value in transport.given.items() if event.get(key) == value}


def _forward(event: dict[str, Any], hint: dict[str, Any]) -> Event | None:
    error = hint["exc_info"][1] if hint.get("exc_info") else None
    exceptions = event.get("exception", {}).get("values") or [{}]
    trace, request = event.get("contexts", {}).get("trace", {}), event.get("request", {})

    def annotate(ours: Event) -> None:
        ours.id, ours.logger = checks.long_id(event["event_id"]) or ours.id, None
        ours.handled = (exceptions[-1].get("mechanism") or {}).get("handled") is not False
        if checks.long_id(trace.get("trace_id")) and checks.short_id(trace.get("span_id")):
            ours.trace = trace["trace_id"], trace["span_id"]
        if ours.request is None and "method" in request:
            is_pattern = event.get("transaction_info", {}).get("source") == "route"
            ours.request = Request(
                request["method"], event["transaction"] if is_pattern else None, request.get("url")
            )

    message = (
        error
        or event.get("message")
        or event.get("logentry", {}).get("formatted")
        or exceptions[-1].get("value")
    )
    fields = {key: event[key] for key in ("tags", "user") if event.get(key)} | event.get("extra", {})
    fields.pop("sys.argv", None)
    level = _LEVELS.get(event.get("level", "error"), LEVELS["error"])
    return forward(
        level, "" if message is None else message, error, fields, via="sentry_sdk", annotate=annotate
    )
