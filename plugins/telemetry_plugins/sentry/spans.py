"""Rebuild the spans of sentry-sdk from their ids, timing, operation and status.

Spans come in two formats. sentry-sdk 2 sends a transaction, which holds the spans of one request or
task. sentry-sdk 3, and 2 when it streams, sends batches of spans that each stand alone.
"""

from collections.abc import Mapping
from typing import Any

from sentry_sdk.consts import OP

from . import checks
from .payload import NO_ADDRESS, SDK

# An app can pass any text as an operation, so only those that the SDK itself defines are kept.
_OPERATIONS = frozenset(value for name, value in vars(OP).items() if name.isupper())
_OTHER_OPERATION = "default"
_TRANSACTION_STATUSES = frozenset({
    "aborted", "already_exists", "cancelled", "data_loss", "deadline_exceeded", "failed_precondition",
    "internal_error", "invalid_argument", "not_found", "ok", "out_of_range", "permission_denied",
    "resource_exhausted", "unauthenticated", "unavailable", "unimplemented", "unknown_error",
})  # fmt: skip

Json = dict[str, Any]


def transaction(raw: Json, deployment: Mapping[str, str]) -> Json | None:
    """None if its own ids or times are invalid. An invalid span inside it is left out."""
    times = {key: raw.get(key) for key in ("start_timestamp", "timestamp")}
    root = _transaction_span(raw["contexts"]["trace"] | times)
    event_id = checks.long_id(raw.get("event_id"))
    if root is None or event_id is None:
        return None
    return {
        "type": "transaction",
        "event_id": event_id,
        "platform": "python",
        "sdk": SDK,
        **deployment,
        "user": {"ip_address": NO_ADDRESS},
        "transaction": root["op"],
        "transaction_info": {"source": "custom"},
        **{key: root[key] for key in times},
        "contexts": {"trace": {key: value for key, value in root.items() if key not in times}},
        "spans": [span for span in map(_transaction_span, raw.get("spans", ())) if span is not None],
    }


def standalone_span(raw: Json, deployment: Mapping[str, str]) -> Json | None:
    """None if its ids or times are invalid."""
    span = _ids_and_times(raw, end_key="end_timestamp")
    if span is None:
        return None
    given = raw.get("attributes", {})
    operation = _operation(given.get("sentry.op", {}).get("value"))
    attributes = {
        "sentry.op": operation,
        "sentry.segment.id": checks.short_id(given.get("sentry.segment.id", {}).get("value")),
        "sentry.platform": "python",
        **{f"sentry.{key}": value for key, value in deployment.items()},
        # Some versions of Sentry locate the connection, unless the span already names a place.
        "user.geo.region": "withheld",
    }
    return span | {
        "name": operation,
        "status": "ok" if raw.get("status", "ok") == "ok" else "error",
        "is_segment": raw.get("is_segment") is True,
        "attributes": {key: {"type": "string", "value": value} for key, value in attributes.items() if value},
    }


def _transaction_span(raw: Json) -> Json | None:
    span = _ids_and_times(raw, end_key="timestamp")
    if span is None:
        return None
    span["op"] = _operation(raw.get("op"))
    if raw.get("status") is not None:
        span["status"] = checks.one_of(_TRANSACTION_STATUSES, raw["status"]) or "unknown_error"
    return span


def _ids_and_times(raw: Json, end_key: str) -> Json | None:
    span = {
        "trace_id": checks.long_id(raw.get("trace_id")),
        "span_id": checks.short_id(raw.get("span_id")),
        "start_timestamp": checks.timestamp(raw.get("start_timestamp")),
        end_key: checks.timestamp(raw.get(end_key)),
    }
    if None in span.values():
        return None
    if parent := checks.short_id(raw.get("parent_span_id")):
        span["parent_span_id"] = parent
    return span


def _operation(value: object) -> str:
    return checks.one_of(_OPERATIONS, value) or _OTHER_OPERATION
