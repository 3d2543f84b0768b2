"""Build a new envelope from the parts of sentry-sdk's envelope that may leave."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from sentry_sdk.envelope import Envelope, Item, PayloadRef

from . import checks, losses, spans
from .built import BuiltEvent
from .payload import sent_at

_SPAN_BATCH = "application/vnd.sentry.items.span.v2+json"


class Rebuilt:
    """`envelope` may be sent in place of `original`. `dropped` counts what is missing, by category.

    `deployment` holds the release and environment, and `public_key` is that of the DSN.
    """

    def __init__(self, original: Envelope, deployment: Mapping[str, str], public_key: str) -> None:
        self.envelope = Envelope({"sent_at": sent_at()})
        self.dropped: Counter[str] = Counter()
        self._original, self._deployment, self._public_key = original, deployment, public_key
        adders = {
            "event": self._add_error,
            "transaction": self._add_transaction,
            "span": self._add_spans,
            "client_report": self._add_client_report,
        }
        for item in original.items:
            try:
                added = item.type in adders and adders[item.type](item.payload.json)
            except Exception:  # the item does not have the shape that its type promises
                added = False
            if not added:
                self.dropped += losses.contents(item)

    def _add_error(self, raw: Any) -> bool:
        if not isinstance(raw, BuiltEvent):
            return False
        event = raw.unchanged_part()
        self.envelope.headers["event_id"] = event["event_id"]
        self._add("event", event)
        return True

    def _add_transaction(self, raw: Any) -> bool:
        event = spans.transaction(raw, self._deployment)
        if event is None:
            return False
        self._set_trace_header(event["contexts"]["trace"]["trace_id"])
        self.envelope.headers["event_id"] = event["event_id"]
        self._add("transaction", event)
        self.dropped += Counter(span=len(raw.get("spans", ())) - len(event["spans"]))
        return True

    def _add_spans(self, raw: Any) -> bool:
        batch = [span for given in raw["items"] if (span := spans.standalone_span(given, self._deployment))]
        if not batch:
            return False
        self._set_trace_header(batch[0]["trace_id"])
        self._add("span", {"version": 2, "items": batch}, content_type=_SPAN_BATCH, item_count=len(batch))
        self.dropped += Counter(span=len(raw["items"]) - len(batch))
        return True

    def _add_client_report(self, raw: Any) -> bool:
        counts = [
            {
                "reason": losses.reason(entry["reason"]),
                "category": losses.category(entry["category"]),
                "quantity": int(entry["quantity"]),
            }
            for entry in raw["discarded_events"]
        ]
        self._add("client_report", {"timestamp": time.time(), "discarded_events": counts})
        return True

    def _add(self, kind: str, payload: dict[str, Any], **headers: object) -> None:
        self.envelope.add_item(Item(PayloadRef(json=payload), headers=headers, type=kind))

    def _set_trace_header(self, trace_id: str) -> None:
        """Sentry refuses spans without this header. The SDK's may repeat what a caller of the app sent."""
        given = self._original.headers.get("trace", {})
        header = {"trace_id": trace_id, "public_key": self._public_key, **self._deployment}
        if (rate := checks.rate(given.get("sample_rate"))) is not None:
            header["sample_rate"] = str(rate)
        if sampled := checks.one_of(("true", "false"), given.get("sampled")):
            header["sampled"] = sampled
        self.envelope.headers["trace"] = header
