"""Name and count what the transport drops, and say so in the local log."""

import atexit
from collections import Counter
from threading import RLock

from sentry_sdk.envelope import Item

from telemetry_core import log
from telemetry_plugins._support import after_fork, notice_fork

from . import checks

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


def category(value: object) -> str:
    return checks.one_of(_CATEGORIES, value) or "default"


def reason(value: object) -> str:
    return checks.one_of(_REASONS, value) or "internal_sdk_error"


def contents(item: Item) -> Counter[str]:
    """How many things an item holds. Spans, logs and metrics come in batches."""
    count = item.headers.get("item_count")
    return Counter({category(item.data_category): count if isinstance(count, int) else 1})


class Tally:
    """All that this process has dropped."""

    def __init__(self) -> None:
        self.start_afresh()

    def start_afresh(self) -> None:
        self._lock = RLock()
        self._counts: Counter[str] = Counter()
        self._warned = False

    def add(self, counts: Counter[str]) -> None:
        notice_fork()
        with self._lock:
            self._counts.update(counts)

    def warn_of_foreign_error(self) -> None:
        """This is a mistake in the app's set-up, so it does not wait for the totals."""
        notice_fork()
        with self._lock:
            warned, self._warned = self._warned, True
        if not warned:
            log.warning("SafeTransport drops errors that telemetry_plugins.sentry.before_send did not return")

    def report(self) -> None:
        notice_fork()
        with self._lock:
            counts, self._counts = self._counts, Counter()
        if counts:
            log.warning("SafeTransport did not send these items", dropped=dict(counts))


tally = Tally()
atexit.register(tally.report)
after_fork(tally.start_afresh)
