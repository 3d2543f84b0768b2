"""`telemetry demo`: real failures through the real Sentry sink, shown as kept and as received."""

import json
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from typing import Any

import click
from rich.text import Text

from ... import configure
from ...store import LogReader
from ..terminal import console, kept_view, sent_view, side_by_side
from . import failures


@click.command()
@click.option("--dsn", help="Send to this Sentry project instead of a receiver on this machine.")
def demo(dsn: str | None) -> None:
    """Show what is kept and what is sent. Needs no account and no network."""
    output = console()
    if dsn is None:  # nothing leaves this machine, so there is no tracking to refuse and no proxy to use
        os.environ.pop("DO_NOT_TRACK", None)
        os.environ["no_proxy"] = "127.0.0.1"
    with ExitStack() as stack:
        target, received = (dsn, []) if dsn else stack.enter_context(_receiver())
        records, delivered = _run(target, stack.enter_context(tempfile.TemporaryDirectory()))
    events = {event["event_id"]: event for event in (json.loads(r.splitlines()[-1]) for r in received)}

    for record in records:
        kept = kept_view(record)
        kept.highlight_words(failures.PRIVATE, "black on yellow")
        columns = {"Kept on this machine (JSONL)": kept}
        if dsn:
            columns["Sent to Sentry"] = sent_view(record["safe"])
        elif record["id"] in events:
            columns["Received by the Sentry endpoint"] = _received_view(events[record["id"]])
        output.print(side_by_side(f"event {record['id']}", columns))

    if not delivered:
        raise click.ClickException(
            "the events were not delivered: check the DSN, the network and DO_NOT_TRACK"
        )
    if dsn:
        output.print("The server accepted these events. Search it for their ids.")
        return
    leaked = [text for text in failures.PRIVATE if any(text.encode() in request for request in received)]
    output.print(
        f"{len(leaked)} of the {len(failures.PRIVATE)} private values are in the "
        f"{sum(map(len, received)):,} bytes that were received.",
    )
    if leaked:
        raise SystemExit(1)


@contextmanager
def _receiver() -> Iterator[tuple[str, list[bytes]]]:
    """A loopback server. Yields its DSN, and the list in which each request's headers and body arrive."""
    received: list[bytes] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            received.append(bytes(self.headers) + self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
            """The demo prints its own account."""

    with TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://demo@127.0.0.1:{server.server_address[1]}/1", received
        finally:
            server.shutdown()


def _run(dsn: str, directory: str) -> tuple[list[dict[str, Any]], bool]:
    config = {
        "app": "demo",
        "packages": [failures.__name__],
        "version": "1.0",
        "environment": "demo",
        "directory": directory,
        "enable": ["sentry"],
        "plugins": {"sentry": {"dsn": dsn}},
    }
    with configure(config) as telemetry:
        failures.fail()
        telemetry.flush(timeout=10)
        sent = telemetry.stats()["sentry"].sent if telemetry.remote_sinks else 0
    records = [record for record in LogReader(directory) if "safe" in record]
    return records, sent == len(records)


def _received_view(event: dict[str, Any]) -> Text:
    """Drawn from the bytes that arrived, not from what we meant to send."""
    text = Text()
    if "logentry" in event:
        text.append(f"{event['logentry']['formatted']}\n", "bold")
    for value in reversed(event["exception"]["values"]):
        text.append("caused by " * ("parent_id" in value["mechanism"]))
        text.append(value["type"], "red").append(f": {value.get('value', '')}".rstrip(": ") + "\n")
        for frame in reversed(value["stacktrace"]["frames"]):
            text.append(f"  at {frame['module']}:{frame['lineno']} in {frame['function']}\n", "dim")
    tags = {key: value for key, value in event["tags"].items() if key not in ("app", "session_id")}
    for key, value in (event.get("extra", {}) | tags).items():
        text.append(f"{key} = {value}\n")
    for crumb in event.get("breadcrumbs", {}).get("values", ()):
        text.append(f"earlier: {crumb['message']}\n", "dim")
    text.rstrip()
    return text
