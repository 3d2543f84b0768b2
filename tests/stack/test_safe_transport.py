"""`SafeTransport` under the real SDK, with Flask and tracing on. Each test reads the bytes received."""

import json
import textwrap
import threading
from collections import Counter

import pytest

from support import wait_for
from support.app import finish
from support.bugsink import bugsink
from support.server import Reply

SECRET = "zq81walrus"
TRACE = "ab" * 16
TOTALS = "SafeTransport did not send these items"

START = """
import flask, sentry_sdk
from sentry_sdk.envelope import Envelope, Item, PayloadRef
from sentry_sdk.integrations.flask import FlaskIntegration
from telemetry_plugins.sentry import SafeTransport, before_send
name, IS_2 = sys.argv[1], sentry_sdk.VERSION[0] == "2"

def init(**options):
    usual = dict(before_send=before_send, transport=SafeTransport, traces_sample_rate=1, release="shop@7",
                 server_name=name, auto_enabling_integrations=False, integrations=[FlaskIntegration()])
    sentry_sdk.init(sys.argv[2], **usual | options)
    sentry_sdk.set_user({"id": name})
    sentry_sdk.set_tag("customer", name)

def span(op):
    if IS_2:
        return sentry_sdk.start_span(op=op, name=name)
    return sentry_sdk.start_span(name=name, attributes={"sentry.op": op, "sentry.release": name})

web = flask.Flask(__name__)

@web.get("/patients/<who>")
def patient(who):
    with span("db"), span(who) as inner:
        inner.status = who if IS_2 else "error"
    raise LookupError(f"no patient {who}")

def visit():
    headers = {"sentry-trace": "ab" * 16 + "-" + "cd" * 8 + "-1", "User-Agent": name,
               "baggage": ",".join(f"sentry-{key}={name}" for key in ("release", "transaction", "sampled"))}
    web.test_client().get(f"/patients/{name}?q={name}", headers=headers, buffered=True).close()

def hand_over(kind, payload, **headers):
    item = Item(PayloadRef(json=payload), type=kind, headers={"note": name, **headers})
    sentry_sdk.get_client().transport.capture_envelope(Envelope({"note": name}, [item]))
"""


def run(app, server, source, **options):
    done = app.run(START + textwrap.dedent(source), SECRET, server.dsn, **options)
    assert SECRET.encode() not in server.received
    assert str(app.root).encode() not in server.received
    return done


def items(server, kind):
    found = []
    for request in server.requests:
        _, *lines = map(json.loads, request.body.splitlines())
        found += [
            body for header, body in zip(lines[::2], lines[1::2], strict=True) if header["type"] == kind
        ]
    return found


def spans(server):
    """The spans of both formats, each with an `op`."""
    found = [span | {"op": span["name"]} for batch in items(server, "span") for span in batch["items"]]
    for event in items(server, "transaction"):
        found += [event | event["contexts"]["trace"], *event["spans"]]
    return found


def reported(server):
    """What client reports count, apart from the duplicates that sentry-sdk 2 drops by itself."""
    counts = Counter()
    for report in items(server, "client_report"):
        for entry in report["discarded_events"]:
            if entry["reason"] != "event_processor":
                counts[entry["category"]] += entry["quantity"]
    return counts


def totals(app):
    (record,) = (record for record in app.records if record["message"] == TOTALS)
    return record["fields"]["dropped"]


def test_a_trace_keeps_its_shape_and_nothing_else(app, server, sdk):
    run(app, server, "configure(CONFIG); init(); visit()")
    by_op = {span["op"]: span for span in spans(server)}
    root, query, inner = by_op["http.server"], by_op["db"], by_op["default"]
    assert [span["parent_span_id"] for span in (root, query, inner)] == [
        "cd" * 8,
        root["span_id"],
        query["span_id"],
    ]
    assert (
        root["start_timestamp"]
        <= inner["start_timestamp"]
        <= root.get("end_timestamp", root.get("timestamp"))
    )
    assert "error" in root["status"]
    assert "error" in inner["status"]
    (error,) = items(server, "event")
    assert error["exception"]["values"][0]["value"] == "no patient <*>"
    assert {part["trace_id"] for part in (root, query, inner, error["contexts"]["trace"])} == {TRACE}
    headers = [json.loads(request.body.splitlines()[0]) for request in server.requests]
    trace = next(header["trace"] for header in headers if "trace" in header)
    assert (trace["trace_id"], trace["public_key"], trace["release"]) == (TRACE, "key", "shop@7")


@pytest.mark.parametrize(
    "guess",
    [
        "os.environ.update(SENTRY_RELEASE=name, SENTRY_ENVIRONMENT=name)",
        "sentry_sdk.utils.get_git_revision = lambda: name",
        "os.environ['CIRCLE_SHA1'] = name",
    ],
)
def test_what_the_sdk_guesses_does_not_leave(app, server, sdk, guess):
    source = f"""
        configure(CONFIG | dict(app="shop", version="2", environment="staging"))
        {guess}
        init(release=None)
        assert sentry_sdk.get_client().options["release"] == name
        visit()
    """
    run(app, server, source)
    assert spans(server)
    (error,) = items(server, "event")
    headers = [json.loads(request.body.splitlines()[0]) for request in server.requests]
    trace = next(header["trace"] for header in headers if "trace" in header)
    for part in (error, trace, *items(server, "transaction")):
        assert (part["release"], part["environment"]) == ("shop@2", "staging")


def test_what_the_author_gives_leaves_even_if_the_sdk_would_have_guessed_it(app, server, sdk):
    source = """
        configure(CONFIG)
        os.environ.update(SENTRY_RELEASE="f" * 40, SENTRY_ENVIRONMENT="canary")
        init(release="f" * 40, environment="canary")
        sentry_sdk.capture_exception(KeyError())
        sentry_sdk.capture_event({"message": "late", "release": name, "environment": name})
    """
    run(app, server, source)
    given, overwritten = items(server, "event")
    assert (given["release"], given["environment"]) == ("f" * 40, "canary")
    assert overwritten["environment"] == "production"


def test_without_the_transport_the_same_program_leaks(app, server, sdk):
    app.run(START + "configure(CONFIG); init(transport=None); visit()", SECRET, server.dsn)
    assert SECRET in json.dumps(spans(server))


def test_all_that_is_sent_is_valid_and_gives_the_server_no_reason_to_locate_it(app, server, sdk):
    from sentry_relay.processing import StoreNormalizer

    run(app, server, "configure(CONFIG); init(); visit()")
    assert spans(server)
    for event in items(server, "event") + items(server, "transaction"):
        result = StoreNormalizer(project_id=1, client_ip="203.0.113.5").normalize_event(event)
        assert (result.get("errors"), result.get("_meta")) == (None, None)
        assert result["user"] == {"ip_address": "0.0.0.0", "sentry_user": "ip:0.0.0.0"}
    for batch in items(server, "span"):
        assert all(span["attributes"]["user.geo.region"]["value"] == "withheld" for span in batch["items"])


@pytest.fixture(scope="module")
def sentry(tmp_path_factory):
    with bugsink(tmp_path_factory.mktemp("bugsink")) as running:
        yield running


def test_a_strict_server_stores_the_error(app, sentry, sdk):
    app.run(START + "configure(CONFIG); init(shutdown_timeout=60); visit()", SECRET, sentry.dsn)
    _, event = sentry.stored()[app.records[0]["id"]]
    assert event["user"] == {"ip_address": "0.0.0.0"}
    assert SECRET not in json.dumps(event)


def test_other_items_are_dropped_and_counted_once(app, server, sdk):
    source = """
        import sentry_sdk.crons, sentry_sdk.logger
        configure(CONFIG)
        init(**{"enable_logs": True} if IS_2 else {})
        web.logger.disabled = True
        for _ in range(3):
            sentry_sdk.logger.error(name)
            sentry_sdk.crons.capture_checkin(monitor_slug=name, status="ok")
            hand_over(name, {"text": name})
            sentry_sdk.flush(30)
        visit()
    """
    run(app, server, source)
    assert totals(app) == reported(server) == {"log_item": 3, "monitor": 3, "default": 3, "session": 1}
    assert len(items(server, "event")) == 1


def test_data_in_place_of_an_id_a_time_or_a_reason_does_not_leave(app, server, sdk):
    source = """
        configure(CONFIG); init()
        good = {"trace_id": "ab" * 16, "span_id": "cd" * 8, "start_timestamp": 1e9, "end_timestamp": 2e9}
        batch = [good | {key: name} for key in (*good, "parent_span_id", "status", "is_segment")]
        hand_over("span", {"items": batch}, item_count=len(batch))
        hand_over("span", name, item_count=2)
        hand_over("client_report", {"discarded_events": [{"reason": name, "category": name, "quantity": 1}]})
        sentry_sdk.get_client().transport.record_lost_event(name, name)
        trace = {"trace_id": name, "span_id": name}
        sentry_sdk.capture_event({"event_id": name, "message": name, "contexts": {"trace": trace}})
    """
    run(app, server, source)
    assert (len(spans(server)), len(items(server, "event"))) == (3, 1)
    assert (totals(app), reported(server)) == ({"span": 6}, {"span": 6, "default": 2})


@pytest.mark.parametrize("hook", ["None", "lambda event, hint: before_send(event, hint) | {'logger': name}"])
def test_an_error_that_before_send_did_not_return_is_dropped(app, server, sdk, hook):
    run(app, server, f"configure(CONFIG); init(before_send={hook}); visit(); visit()")
    assert spans(server)
    assert items(server, "event") == []
    assert totals(app)["error"] == reported(server)["error"] == 2
    assert sum("before_send did not return" in message for message in app.messages) == 1


def test_a_wrapper_can_remove_from_an_error_but_not_add_to_it(app, server, sdk):
    source = """
        def wrapper(event, hint):
            event = before_send(event, hint)
            event["user"] = {"id": name}
            event["logger"] = event["event_id"] = event["tags"]["who"] = event["sdk"]["name"] = name
            event["fingerprint"].append(name)
            del event["exception"]["values"][0]["value"]
            hint["attachments"].append(sentry_sdk.attachments.Attachment(name.encode(), name))
            return event
        configure(CONFIG); init(before_send=wrapper); visit(); visit()
    """
    run(app, server, source)
    event, _ = items(server, "event")
    assert (event["event_id"], event["user"]) == (app.records[0]["id"], {"ip_address": "0.0.0.0"})
    assert event["fingerprint"] == [app.records[0]["fingerprint"]]
    assert event["exception"]["values"][0]["type"] == "LookupError"
    assert b"no patient" not in server.received


@pytest.mark.parametrize(
    "start",
    [
        "pass",
        "configure(CONFIG).close()",
        "configure(CONFIG | {'remote': False})",
        "configure(CONFIG); os.environ['DO_NOT_TRACK'] = '1'",
    ],
)
def test_nothing_from_a_time_without_consent_leaves(app, server, sdk, start):
    source = f"""
        {start}
        init(); visit(); sentry_sdk.flush(30)
        os.environ.pop("DO_NOT_TRACK", None)
        configure(CONFIG)
        sentry_sdk.capture_exception(KeyError(name))
    """
    run(app, server, source)
    (request,) = server.requests
    assert request.event["exception"]["values"][0]["type"] == "KeyError"


def test_what_is_queued_when_consent_ends_stays(app, server, sdk):
    arrived, answer = threading.Event(), threading.Event()
    server.script = [lambda request: (arrived.set(), answer.wait(60), Reply())[-1]]
    source = """
        configure(CONFIG); init()
        sentry_sdk.capture_exception(KeyError(name))
        sentry_sdk.capture_exception(ValueError(name))
        input()
        os.environ["DO_NOT_TRACK"] = "1"
        print(flush=True)
        sentry_sdk.flush(60)
    """
    process = app.start(START + textwrap.dedent(source), SECRET, server.dsn)
    wait_for(arrived.is_set, 60)
    print(file=process.stdin, flush=True)
    process.stdout.readline()
    answer.set()
    finish(process)
    assert [event["exception"]["values"][0]["type"] for event in server.events] == ["KeyError"]
    assert totals(app) == {"error": 1}


def test_the_sdk_is_imported_only_for_the_transport(app):
    app.run("""
        from telemetry_plugins.sentry import before_send
        assert "sentry_sdk" not in sys.modules
        from telemetry_plugins.sentry import SafeTransport
        assert "sentry_sdk" in sys.modules
    """)
