"""What sentry-sdk sends besides errors: spans, check-ins and sessions. Each test reads the bytes received."""

import json
import textwrap
import threading
from functools import partial

import pytest

import support.sdk
from support import wait_for
from support.app import finish
from support.bugsink import bugsink
from support.sdk import SECRET, items, normalized, reported, spans, titles, totals, transactions
from support.server import Reply

TRACE = "ab" * 16

START = """
sys.modules.update(eventlet=None, gevent=None)  # which sentry-sdk 2 would spend a second to import
import flask, sentry_sdk
from sentry_sdk.crons import capture_checkin, monitor
from sentry_sdk.envelope import Envelope, Item, PayloadRef
from sentry_sdk.integrations.flask import FlaskIntegration
name, IS_2 = os.environ["NAME"], sentry_sdk.VERSION[0] == "2"

def init(**options):
    usual = dict(traces_sample_rate=1, release="shop@7", server_name=name, shutdown_timeout=30,
                 auto_enabling_integrations=False, integrations=[FlaskIntegration(*["url"] * IS_2)])
    sentry_sdk.init(os.environ["DSN"], **usual | options)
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


run = partial(support.sdk.run, start=START)


@pytest.fixture(autouse=True)
def _the_one_line(app):
    app.config["enable"] = ["sentry_sdk"]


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
    assert [error["transaction"]] == transactions(server) == ["/patients/<who>"]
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
    assert (overwritten["release"], overwritten["environment"]) == ("f" * 40, "canary")


def test_without_the_plugin_the_same_program_leaks(app, server, sdk):
    app.run(START + "init(); visit()", env={"NAME": SECRET, "DSN": server.dsn})
    assert SECRET in json.dumps(spans(server))


def test_nothing_gives_the_server_a_reason_to_locate_the_sender(app, server, sdk):
    run(app, server, "configure(CONFIG); init(); visit()")
    assert spans(server)
    for event in items(server, "event") + items(server, "transaction"):
        assert normalized(event)["user"] == {"ip_address": "0.0.0.0", "sentry_user": "ip:0.0.0.0"}
    for batch in items(server, "span"):
        assert all(span["attributes"]["user.geo.region"]["value"] == "withheld" for span in batch["items"])


def test_a_transactions_name_leaves_as_far_as_it_is_program_text(app, server, sdk):
    source = """
        configure(CONFIG); init()
        start = sentry_sdk.start_transaction if IS_2 else sentry_sdk.start_span
        with start(name="nightly import"):
            sentry_sdk.capture_message("first")
        with start(name=f"import for {name}"):
            sentry_sdk.capture_message("second")
        for source in "custom", "url", "route", "task", "component":
            with start(name=name):
                sentry_sdk.get_current_scope().set_transaction_name(name, source)
                sentry_sdk.capture_message("third")

        @sentry_sdk.trace
        def settle():
            pass

        with start(name="settling"):
            settle()
    """
    run(app, server, source)
    names = ["nightly import", "import for <*>"]
    assert transactions(server) == [*names, "default", "default", "<*>", "default", "default", "settling"]
    assert [event.get("transaction") for event in items(server, "event")] == [
        *names,
        None,
        None,
        "<*>",
        None,
        None,
    ]


@pytest.fixture(scope="module")
def sentry(tmp_path_factory):
    with bugsink(tmp_path_factory.mktemp("bugsink")) as running:
        yield running


def test_a_strict_server_stores_the_error(app, sentry, sdk):
    app.run(
        START + "t = configure(CONFIG); init(); visit(); t.flush(60)", env={"NAME": SECRET, "DSN": sentry.dsn}
    )
    _, event = sentry.stored()[app.records[0]["id"]]
    assert event["user"] == {"ip_address": "0.0.0.0"}
    assert SECRET not in json.dumps(event)


def test_other_items_are_dropped_and_counted_once(app, server, sdk):
    source = """
        import sentry_sdk.crons, sentry_sdk.logger
        configure(CONFIG)
        init(**{"enable_logs": True} if IS_2 else {})
        for _ in range(3):
            sentry_sdk.logger.error(name)
            sentry_sdk.crons.capture_checkin(monitor_slug=name, status="ok")
            hand_over(name, {"text": name})
            sentry_sdk.flush(30)
        sentry_sdk.get_isolation_scope().add_attachment(bytes=name.encode(), filename=name)
        sentry_sdk.capture_exception(KeyError(name))
    """
    run(app, server, source)
    assert totals(app) == reported(server) == {"log_item": 3, "monitor": 3, "default": 3, "attachment": 1}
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
    assert totals(app) == {"span": 6, "internal": 1}
    assert reported(server) == {"span": 6, "internal": 1, "default": 1}


def test_a_flush_waits_for_what_another_thread_is_handing_over(app, server, sdk):
    source = """
        configure(CONFIG); init(shutdown_timeout=60)
        is_read = threading.Event()

        class Slow(dict):
            def __getitem__(self, key):
                is_read.set()
                time.sleep(0.3)
                return super().__getitem__(key)

        good = {"trace_id": "ab" * 16, "span_id": "cd" * 8, "start_timestamp": 1e9, "end_timestamp": 2e9}
        threading.Thread(target=hand_over, args=("span", Slow(items=[good])), daemon=True).start()
        is_read.wait()
    """
    run(app, server, source)
    assert len(spans(server)) == 1


def test_an_error_that_no_client_has_captured_is_dropped(app, server, sdk):
    run(app, server, "configure(CONFIG); init(); hand_over('event', {'message': name}); visit()")
    assert titles(server) == ["LookupError: no patient <*>"]
    assert totals(app)["error"] == 1


def test_check_ins_keep_their_schedule_and_need_a_slug_that_is_program_text_or_attested(app, server, sdk):
    source = """
        configure(CONFIG); init()
        plan = {"schedule": {"type": "crontab", "value": "0 3 * * mon"}, "timezone": "UTC", "max_runtime": 5}

        @monitor(monitor_slug="billing", monitor_config=plan | {"owner": name})
        def bill():
            raise KeyError(name)

        with boundary("job"):
            bill()
        with monitor(monitor_slug=Safe(os.name)):
            pass
        with monitor(monitor_slug="sync-" + name):
            pass
        capture_checkin("odd", status=name)
        capture_checkin("odd", status="ok", check_in_id=name)
        capture_checkin("odd", status="ok", monitor_config={"schedule": {"type": "crontab", "value": name}})
        capture_checkin("bare", status="ok", duration=name, monitor_config=plan | {"timezone": name})
    """
    done = run(app, server, source)
    started, failed, *_ = sent = items(server, "check_in")
    assert [(each["monitor_slug"], each["status"]) for each in sent] == [
        ("billing", "in_progress"),
        ("billing", "error"),
        ("posix", "in_progress"),
        ("posix", "ok"),
        ("bare", "ok"),
    ]
    assert (started["check_in_id"], started["release"]) == (failed["check_in_id"], "shop@7")
    schedule = {"type": "crontab", "value": "0 3 * * mon"}
    assert started["monitor_config"] == {"schedule": schedule, "timezone": "UTC", "max_runtime": 5}
    assert totals(app) == {"monitor": 5}
    assert done.stderr.count("slug is not a literal") == 1


def test_sessions_count_errors_and_crashes_without_the_user(app, server, sdk):
    source = """
        configure(CONFIG); init()
        visit()
        sentry_sdk.start_session()
        sentry_sdk.set_user({"id": name, "ip_address": "203.0.113.9"})
        sentry_sdk.capture_exception(KeyError(name))
        sentry_sdk.end_session()
        sentry_sdk.start_session()
        raise KeyError(name)
    """
    run(app, server, source, status=1)
    handled, crashed = items(server, "session")
    assert (handled["status"], handled["errors"]) == ("exited", 1)
    assert crashed["status"] in ("crashed", "unhandled")
    (requests,) = items(server, "sessions")
    (minute,) = requests["aggregates"]
    assert sum(minute.get(key, 0) for key in ("crashed", "unhandled")) == 1
    assert requests["attrs"] == handled["attrs"] == {"release": "shop@7", "environment": "production"}
    assert b"203.0.113.9" not in server.received


def test_a_limit_on_check_ins_holds_back_neither_errors_nor_sessions(app, server, sdk):
    server.answer = Reply(headers={"X-Sentry-Rate-Limits": "600:monitor:key"})
    source = """
        configure(CONFIG); init()
        for _ in range(2):
            capture_checkin("nightly", status="ok")
            sentry_sdk.flush(30)
        sentry_sdk.start_session()
        sentry_sdk.capture_exception(KeyError(name))
    """
    run(app, server, source)
    assert [len(items(server, kind)) for kind in ("check_in", "event", "session")] == [1, 1, 1]


@pytest.mark.parametrize(
    "start",
    [
        "import telemetry_plugins.sentry; telemetry_plugins.sentry.SafeTransport",
        "configure(CONFIG).close()",
        "configure(CONFIG | {'remote': False})",
        "configure(CONFIG); os.environ['DO_NOT_TRACK'] = '1'",
    ],
)
def test_nothing_from_a_time_without_consent_leaves(app, server, sdk, start):
    source = f"""
        {start}
        init(); visit(); capture_checkin('nightly', status='ok'); sentry_sdk.flush(30)
        os.environ.pop("DO_NOT_TRACK", None)
        configure(CONFIG)
        sentry_sdk.capture_exception(KeyError(name))
    """
    run(app, server, source)
    (request,) = server.requests
    assert request.event["exception"]["values"][0]["type"] == "KeyError"


@pytest.mark.parametrize(
    "meanwhile",
    ["os.environ['DO_NOT_TRACK'] = '1'", "now = time.monotonic; time.monotonic = lambda: now() + 60"],
    ids=["consent ends", "it grows old"],
)
def test_a_check_in_that_is_queued_may_have_to_stay(app, server, sdk, meanwhile):
    arrived, answer = threading.Event(), threading.Event()
    server.script = [lambda request: (arrived.set(), answer.wait(60), Reply())[-1]]
    source = f"""
        configure(CONFIG); init()
        capture_checkin("first", status="ok")
        capture_checkin("second", status="ok")
        input()
        {meanwhile}
        print(flush=True)
        sentry_sdk.flush(60)
    """
    process = app.start(START + textwrap.dedent(source), env={"NAME": SECRET, "DSN": server.dsn})
    wait_for(arrived.is_set, 60)
    print(file=process.stdin, flush=True)
    process.stdout.readline()
    answer.set()
    finish(process)
    assert [check_in["monitor_slug"] for check_in in items(server, "check_in")] == ["first"]
    assert totals(app) == {"monitor": 1}
