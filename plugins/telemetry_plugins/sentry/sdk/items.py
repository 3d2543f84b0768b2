"""Rebuild what sentry-sdk sends besides errors. Every value is copied in by name, and checked for its form.

Spans come in two formats. sentry-sdk 2 sends a transaction, which holds the spans of one request or task.
sentry-sdk 3, and 2 when it streams, sends batches of spans that each stand alone.
"""

from __future__ import annotations

import json
import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from sentry_sdk.consts import OP
from sentry_sdk.envelope import Envelope, Item, PayloadRef

from telemetry_plugins._support import ignoring, timestamp_of

from ..payload import NO_ADDRESS, SDK

Json = dict[str, Any]

# An app can pass any text as an operation, so only those that the SDK itself defines are kept.
_OPERATIONS = frozenset(value for name, value in vars(OP).items() if name.isupper())
_TRANSACTION_STATUSES = frozenset({
    "aborted", "already_exists", "cancelled", "data_loss", "deadline_exceeded", "failed_precondition",
    "internal_error", "invalid_argument", "not_found", "ok", "out_of_range", "permission_denied",
    "resource_exhausted", "unauthenticated", "unavailable", "unimplemented", "unknown_error",
})  # fmt: skip
# The words of Sentry's client reports, which tell the server how much was not sent and why.
_CATEGORIES = frozenset({
    "attachment", "default", "error", "internal", "log_byte", "log_item", "monitor", "profile",
    "profile_chunk", "session", "span", "trace_metric", "trace_metric_byte", "transaction",
})  # fmt: skip
_REASONS = frozenset({
    "backpressure", "before_send", "buffer_overflow", "callback_error", "event_processor", "ignored",
    "insufficient_data", "internal_sdk_error", "network_error", "no_parent_span", "queue_overflow",
    "ratelimit_backoff", "sample_rate", "send_error",
})  # fmt: skip
_SPAN_BATCH = "application/vnd.sentry.items.span.v2+json"
_SESSION_STATUSES = ("ok", "exited", "crashed", "abnormal", "unhandled")
_SESSION_COUNTS = ("exited", "errored", "crashed", "abnormal", "unhandled")
_CHECK_IN_STATUSES = ("in_progress", "ok", "error")
_MONITOR_NUMBERS = ("checkin_margin", "max_runtime", "failure_issue_threshold", "recovery_threshold")
_UNITS = ("minute", "hour", "day", "week", "month", "year")
_CRONTAB = re.compile(
    r"(?i)@(?:hourly|daily|weekly|monthly|yearly|annually)"
    r"|(?:[\d*/,?#LW -]|mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec){1,200}"
)
_LONG_ID = re.compile("[0-9a-f]{32}")
_SHORT_ID = re.compile("[0-9a-f]{16}")
_YEAR_2100 = 4_102_444_800


class Rebuilt:
    """`envelope` may be sent in place of the items that it has taken. `dropped` counts the rest, by category.

    `deployment` holds the release and environment. `name_of` gives what may leave of a name and its source.
    """

    def __init__(
        self, deployment: Mapping[str, str], public_key: str, name_of: Callable[[object, object], str | None]
    ) -> None:
        self.envelope = Envelope({"sent_at": timestamp_of(time.time())})
        vars(self.envelope)["made_at"] = time.monotonic()
        self.dropped: Counter[str] = Counter()
        self._deployment, self._public_key, self._name_of = deployment, public_key, name_of

    def take(self, items: list[Item], trace_header: Mapping[str, Any]) -> None:
        self._trace_header = trace_header
        adders = {
            "transaction": self._add_transaction,
            "span": self._add_spans,
            "check_in": self._add_check_in,
            "session": self._add_session,
            "sessions": self._add_session_counts,
        }
        for item in items:
            before = len(self.envelope.items)
            with ignoring(Exception):  # the item is of no kind that we know, or lacks the form of its kind
                adders[str(item.type)](item.payload.json or json.loads(item.get_bytes()))
            if len(self.envelope.items) == before:
                self.dropped += contents(item)

    def _add_transaction(self, raw: Json) -> None:
        times = {key: raw.get(key) for key in ("start_timestamp", "timestamp")}
        root = _required(_transaction_span(raw["contexts"]["trace"] | times))
        source = raw.get("transaction_info", {}).get("source")
        name = self._name_of(raw.get("transaction"), source)
        spans = [span for span in map(_transaction_span, raw.get("spans", ())) if span is not None]
        event = {
            "type": "transaction",
            "event_id": _required(long_id(raw.get("event_id"))),
            "platform": "python",
            "sdk": SDK,
            **self._deployment,
            "user": {"ip_address": NO_ADDRESS},
            "transaction": name or root["op"],
            "transaction_info": {"source": _source(name, source)},
            **{key: root[key] for key in times},
            "contexts": {"trace": {key: value for key, value in root.items() if key not in times}},
            "spans": spans,
        }
        self._set_trace_header(root["trace_id"])
        self.envelope.headers["event_id"] = event["event_id"]
        self._add("transaction", event)
        self.dropped += Counter(span=len(raw.get("spans", ())) - len(spans))

    def _add_spans(self, raw: Json) -> None:
        given = raw["items"]
        sources = {span.get("span_id"): _attribute(span, "sentry.segment.name.source") for span in given}
        batch = [span for each in given if (span := self._standalone_span(each, sources))]
        self._set_trace_header(batch[0]["trace_id"])
        self._add("span", {"version": 2, "items": batch}, content_type=_SPAN_BATCH, item_count=len(batch))
        self.dropped += Counter(span=len(given) - len(batch))

    def _standalone_span(self, raw: Json, sources: Mapping[object, object]) -> Json | None:
        """`sources` tells, by a segment's id, what kind of name it has."""
        span = _ids_and_times(raw, end_key="end_timestamp")
        if span is None:
            return None
        operation, is_segment = _operation(_attribute(raw, "sentry.op")), raw.get("is_segment") is True
        segment_id = raw["span_id"] if is_segment else short_id(_attribute(raw, "sentry.segment.id"))
        source = sources.get(segment_id)
        raw_name = raw.get("name") if is_segment else _attribute(raw, "sentry.segment.name")
        name = self._name_of(raw_name, source)
        attributes = {
            "sentry.op": operation,
            "sentry.segment.id": segment_id,
            "sentry.segment.name": name,
            "sentry.segment.name.source": is_segment and _source(name, source),
            "sentry.platform": "python",
            **{f"sentry.{key}": value for key, value in self._deployment.items()},
            # Some versions of Sentry locate the connection, unless the span already names a place.
            "user.geo.region": "withheld",
        }
        return span | {
            "name": name if name and is_segment else operation,
            "status": "ok" if raw.get("status", "ok") == "ok" else "error",
            "is_segment": is_segment,
            "attributes": {
                key: {"type": "string", "value": value} for key, value in attributes.items() if value
            },
        }

    def _add_check_in(self, raw: Json) -> None:
        check_in = {
            "check_in_id": UUID(raw["check_in_id"]).hex,
            "monitor_slug": _required(self._name_of(raw["monitor_slug"], "monitor")),
            "status": _required(_one_of(_CHECK_IN_STATUSES, raw["status"])),
            "duration": _number(raw.get("duration")),
            "monitor_config": _monitor_config(raw["monitor_config"]) if raw.get("monitor_config") else None,
            **self._deployment,
        }
        self._add("check_in", _without_none(check_in))

    def _add_session(self, raw: Json) -> None:
        """Without `did`, which is the user, and without the address and the user agent."""
        session = {
            "sid": str(UUID(raw["sid"])),
            "init": raw.get("init") is True,
            "started": _time(raw["started"]),
            "timestamp": _time(raw["timestamp"]),
            "status": _required(_one_of(_SESSION_STATUSES, raw["status"])),
            "errors": _number(raw.get("errors")),
            "duration": _number(raw.get("duration")),
            "attrs": self._session_attributes(),
        }
        self._add("session", _without_none(session))

    def _add_session_counts(self, raw: Json) -> None:
        aggregates = []
        for each in raw["aggregates"]:
            counts = {key: _number(each.get(key)) for key in _SESSION_COUNTS}
            aggregates.append({"started": _time(each["started"])} | _without_none(counts))
        self._add("sessions", {"attrs": self._session_attributes(), "aggregates": aggregates})

    def _session_attributes(self) -> Json:
        """Sentry refuses a session without a release."""
        return {key: self._deployment[key] for key in ("release", "environment")}

    def _add(self, kind: str, payload: Json, **headers: object) -> None:
        self.envelope.add_item(Item(PayloadRef(json=payload), headers=headers, type=kind))

    def _set_trace_header(self, trace_id: str) -> None:
        """Sentry refuses spans without this header. The SDK's may repeat what a caller of the app sent."""
        header = {"trace_id": trace_id, "public_key": self._public_key, **self._deployment}
        with ignoring(ValueError):
            share = float(str(self._trace_header.get("sample_rate")))
            if 0 <= share <= 1:
                header["sample_rate"] = str(share)
        if sampled := _one_of(("true", "false"), self._trace_header.get("sampled")):
            header["sampled"] = sampled
        self.envelope.headers["trace"] = header


def _monitor_config(raw: Json) -> Json:
    config: Json = {key: _number(raw.get(key)) for key in _MONITOR_NUMBERS}
    schedule = raw["schedule"]
    if schedule["type"] == "crontab":
        config["schedule"] = {"type": "crontab", "value": _required(_CRONTAB.fullmatch(schedule["value"]))[0]}
    else:
        value, unit = _number(schedule["value"]), _one_of(_UNITS, schedule["unit"])
        config["schedule"] = {"type": "interval", "value": _required(value), "unit": _required(unit)}
    with ignoring(LookupError, ValueError, TypeError, OSError):
        config["timezone"] = ZoneInfo(raw["timezone"]).key
    return _without_none(config)


def _attribute(span: Json, name: str) -> object:
    return span.get("attributes", {}).get(name, {}).get("value")


def _source(name: str | None, source: object) -> str:
    known = _one_of(("component", "route", "task", "view"), getattr(source, "value", source))
    return known if name and known else "custom"


def _transaction_span(raw: Json) -> Json | None:
    span = _ids_and_times(raw, end_key="timestamp")
    if span is None:
        return None
    span["op"] = _operation(raw.get("op"))
    if raw.get("status") is not None:
        span["status"] = _one_of(_TRANSACTION_STATUSES, raw["status"]) or "unknown_error"
    return span


def _ids_and_times(raw: Json, end_key: str) -> Json | None:
    span = {
        "trace_id": long_id(raw.get("trace_id")),
        "span_id": short_id(raw.get("span_id")),
        "start_timestamp": _timestamp(raw.get("start_timestamp")),
        end_key: _timestamp(raw.get(end_key)),
    }
    if None in span.values():
        return None
    if parent := short_id(raw.get("parent_span_id")):
        span["parent_span_id"] = parent
    return span


def _operation(value: object) -> str:
    return _one_of(_OPERATIONS, value) or "default"


def category(value: object) -> str:
    return _one_of(_CATEGORIES, value) or "default"


def reason(value: object) -> str:
    return _one_of(_REASONS, value) or "internal_sdk_error"


def contents(item: Item) -> Counter[str]:
    """How many things an item holds. Spans, logs and metrics come in batches."""
    count = item.headers.get("item_count")
    return Counter({category(item.data_category): count if isinstance(count, int) else 1})


def long_id(value: object) -> str | None:
    """The id of an event or a trace."""
    return value if isinstance(value, str) and _LONG_ID.fullmatch(value) else None


def short_id(value: object) -> str | None:
    """The id of a span."""
    return value if isinstance(value, str) and _SHORT_ID.fullmatch(value) else None


def _timestamp(value: object) -> float | None:
    """Seconds since 1970, from a number or from ISO text."""
    if isinstance(value, str):
        with ignoring(ValueError, OverflowError):
            value = datetime.fromisoformat(value).timestamp()
    return float(value) if isinstance(value, int | float) and 0 < value < _YEAR_2100 else None


def _one_of(words: Collection[str], value: object) -> str | None:
    return value if isinstance(value, str) and value in words else None


def _time(value: object) -> str:
    return timestamp_of(_required(_timestamp(value)))


def _number(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < _YEAR_2100 else None


def _required(value: Any) -> Any:
    if value is None:
        raise ValueError("the item lacks a part that it must have")
    return value


def _without_none(parts: Json) -> Json:
    return {key: value for key, value in parts.items() if value is not None}
