"""Run a program that is written for sentry-sdk, and read all that it has sent."""

import json
import re
import textwrap
from collections import Counter

SECRET = "zq81walrus"
TOTALS = "these items of sentry-sdk were not sent"

START = """
sys.modules.update(eventlet=None, gevent=None)  # which sentry-sdk 2 would spend a second to import
import logging, sentry_sdk
name, DSN, IS_2 = os.environ["NAME"], os.environ["DSN"], sentry_sdk.VERSION[0] == "2"

def init(dsn=DSN, **options):
    usual = dict(release="shop@7", server_name=name, auto_enabling_integrations=False, shutdown_timeout=30)
    sentry_sdk.init(dsn, **usual | options)
"""


def run(app, server, *parts, start=START, env=None, **options):
    """Fails if private text has left, or if Sentry's normalizer finds fault with an event."""
    source = "\n".join(map(textwrap.dedent, (start, *parts)))
    done = app.run(source, env={"NAME": SECRET, "DSN": server.dsn} | (env or {}), **options)
    assert SECRET.encode() not in server.received
    assert str(app.root).encode() not in server.received
    for event in items(server, "event") + items(server, "transaction"):
        result = normalized(event)
        assert (result.get("errors"), result.get("_meta")) == (None, None)
    return done


def normalized(event):
    from sentry_relay.processing import StoreNormalizer

    return StoreNormalizer(project_id=1, client_ip="203.0.113.5").normalize_event(event)


def items(server, kind):
    """Those that the server has accepted."""
    found = []
    for request in server.requests:
        _, *lines = map(json.loads, request.body.splitlines())
        pairs = zip(lines[::2], lines[1::2], strict=True)
        found += [body for header, body in pairs if header["type"] == kind and request.status == 200]
    return found


def title(event):
    """A message that is nothing but a hole is left out."""
    if "exception" not in event:
        return event["logentry"]["formatted"]
    outermost = event["exception"]["values"][-1]
    if re.fullmatch(r"<[^<>]*>|", outermost.get("value", "")):
        return outermost["type"]
    return f"{outermost['type']}: {outermost['value']}"


def titles(server):
    return [title(event) for event in items(server, "event")]


def breadcrumbs(event):
    return [crumb["message"] for crumb in event.get("breadcrumbs", {}).get("values", ())]


def spans(server):
    """The spans of both formats, each with an `op`."""
    found = [
        span | {"op": span["attributes"]["sentry.op"]["value"]}
        for batch in items(server, "span")
        for span in batch["items"]
    ]
    for event in items(server, "transaction"):
        found += [event | event["contexts"]["trace"], *event["spans"]]
    return found


def transactions(server):
    """The names of the outermost spans, in both formats."""
    names = [span["name"] for span in spans(server) if span.get("is_segment")]
    return names + [event["transaction"] for event in items(server, "transaction")]


def reported(server):
    """What client reports count, apart from the duplicates that sentry-sdk 2 drops by itself."""
    counts = Counter()
    for report in items(server, "client_report"):
        for entry in report["discarded_events"]:
            if entry["reason"] != "event_processor":
                counts[entry["category"]] += entry["quantity"]
    return counts


def totals(app):
    """What the log counts as dropped."""
    (record,) = (record for record in app.records if record["message"] == TOTALS)
    return record["fields"]["dropped"]
