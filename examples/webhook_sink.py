"""A custom remote sink: safe events, posted as JSON in batches.

python examples/webhook_sink.py http://127.0.0.1:8000/hook
"""

import json
import sys
from collections.abc import Sequence

from telemetry_core import Safe, configure, log
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import SafeEvent
from telemetry_core.sinks.http import Poster


class Webhook:
    name = "webhook"
    max_batch = 20

    def __init__(self, url: str) -> None:
        self.destination = url
        self.poster = Poster(url, {"Content-Type": "application/json"})

    def prepare(self) -> None:
        self.poster.prepare()

    def send(self, events: Sequence[SafeEvent]) -> None:
        body = json.dumps([event.to_dict() for event in events]).encode()
        self.poster.post(body).raise_unless_accepted()

    @hookimpl
    def telemetry_remote_sinks(self) -> list["Webhook"]:
        return [self]


if __name__ == "__main__":
    configure(plugins=[Webhook(sys.argv[1])])
    customer = "jane@example.com"
    try:
        raise LookupError(f"no invoice for {customer}")
    except LookupError:
        log.exception("billing failed", customer=customer, attempt=Safe(2))
