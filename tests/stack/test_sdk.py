"""The `sentry_sdk` plugin: its hold on the SDK's clients, and the way of errors, messages and the scope."""

import json

import pytest

from support.sdk import SECRET, START, breadcrumbs, items, run, title, titles
from support.server import Reply, Server

LOGGING = """
from sentry_sdk.integrations.logging import LoggingIntegration
WITH_LOGGING = [LoggingIntegration(level=logging.INFO, event_level=logging.ERROR)]
"""

pytestmark = pytest.mark.usefixtures("sdk")


@pytest.fixture(autouse=True)
def _the_one_line(app):
    app.config["enable"] = ["sentry_sdk"]


@pytest.fixture
def other():
    with Server() as running:
        yield running


def test_it_holds_every_client_whatever_its_age_and_its_transport(app, server, other):
    source = f"""
        class Own(sentry_sdk.Transport):
            def capture_envelope(self, envelope):
                print(envelope.serialize())

        init(transport=Own, spotlight={other.url!r})
        spare = sentry_sdk.Client(DSN, auto_enabling_integrations=False)
        configure(CONFIG)
        sentry_sdk.capture_message(f"earlier client of {{name}}")
        spare.capture_event({{"message": f"spare client of {{name}}"}})
        init(transport=Own, spotlight={other.url!r})
        sentry_sdk.capture_message(f"later client of {{name}}")
        sentry_sdk.get_client().transport = sentry_sdk.HttpTransport(sentry_sdk.get_client().options)
        sentry_sdk.capture_message(f"new transport of {{name}}")
    """
    done = run(app, server, source, env={"SENTRY_SPOTLIGHT": other.url})
    kinds = ("earlier client", "spare client", "later client", "new transport")
    assert titles(server) == [f"{kind} of <*>" for kind in kinds]
    assert (done.stdout, other.requests) == ("", [])


def test_a_client_that_came_first_keeps_its_release_but_not_what_it_has_guessed(app, server):
    source = """
        os.environ["SENTRY_ENVIRONMENT"] = name
        init()
        configure(CONFIG)
        sentry_sdk.capture_message("first")
    """
    run(app, server, source)
    (event,) = items(server, "event")
    assert (event["release"], event["environment"], breadcrumbs(event)) == ("shop@7", "production", [])


def test_the_sdk_is_not_imported_before_the_app_does_and_is_spared_needless_work(app, server):
    source = """
        def look(event, hint):
            print(__import__("json").dumps(event))
            return event
        init(before_send=look)
        try:
            raise KeyError(name)
        except KeyError:
            sentry_sdk.capture_exception()
    """
    start = "configure(CONFIG); assert 'sentry_sdk' not in sys.modules" + START
    seen = json.loads(run(app, server, source, start=start).stdout)
    (frame,) = seen["exception"]["values"][0]["stacktrace"]["frames"]
    assert not any(map(frame.get, ("vars", "context_line", "pre_context")))
    assert "modules" not in seen
    assert titles(server) == ["KeyError"]


@pytest.mark.parametrize("change", ["sentry_sdk.VERSION = '4.0.0'", "del sentry_sdk.Scope.fingerprint"])
def test_an_sdk_that_we_cannot_take_hold_of_sends_nothing_and_we_say_so(app, server, other, change):
    app.send_to(server.dsn, enable=["sentry", "sentry_sdk"])
    source = f"""
        init({other.dsn!r}, spotlight={other.url!r})
        {change}
        configure(CONFIG)
        for _ in range(2):
            sentry_sdk.start_session()
            sentry_sdk.set_user({{"id": name}})
            with getattr(sentry_sdk, "start_transaction", sentry_sdk.start_span)(name=name):
                sentry_sdk.capture_exception(KeyError(name))
            sentry_sdk.crons.capture_checkin(monitor_slug=name, status="ok")
            sentry_sdk.end_session()
            sentry_sdk.flush()
            init({other.dsn!r}, spotlight={other.url!r}, traces_sample_rate=1)
        logging.error("no till for %s", name)
    """
    done = run(app, server, source)
    assert done.stderr.count("is not supported") == 1
    assert (titles(server), other.requests) == (["no till for <*>"], [])


def test_its_calls_and_ours_take_one_way(app, server):
    source = """
        configure(CONFIG); init()
        try:
            raise ValueError(f"no account {name}")
        except ValueError:
            print(sentry_sdk.capture_exception())
        print(sentry_sdk.capture_message(f"odd request from {name}", "debug"))
        print(sentry_sdk.capture_event({"message": f"by hand for {name}", "level": "fatal", "logger": name}))
        print(log.error(f"no till for {name}"))
    """
    ids = run(app, server, source).stdout.split()
    events = {event["event_id"]: (event["level"], title(event)) for event in items(server, "event")}
    assert [events.pop(each) for each in ids] == [
        ("error", "ValueError: no account <*>"),
        ("debug", "odd request from <*>"),
        ("fatal", "by hand for <*>"),
        ("error", "no till for <*>"),
    ]
    assert events == {}
    assert [record["id"] for record in app.records if SECRET in record["message"]] == ids
    assert {event["release"] for event in items(server, "event")} == {"shop@7"}


def test_each_clients_events_go_to_its_own_dsn(app, server, other):
    source = f"""
        configure(CONFIG); init()
        sentry_sdk.capture_message("first")
        init({other.dsn!r})
        sentry_sdk.capture_message("second")
        init()
        log.error("third")
    """
    run(app, server, source)
    assert (titles(server), titles(other)) == (["first", "third"], ["second"])


def test_the_sentry_plugins_dsn_outranks_the_clients(app, server, other):
    app.send_to(server.dsn, enable=["sentry", "sentry_sdk"])
    source = f"""
        configure(CONFIG); init({other.dsn!r})
        sentry_sdk.capture_exception(KeyError(name))
        sentry_sdk.crons.capture_checkin(monitor_slug="nightly", status="ok")
    """
    run(app, server, source)
    assert (titles(server), len(items(server, "check_in")), other.requests) == (["KeyError"], 1, [])


@pytest.mark.parametrize("order", ["configure(CONFIG); {}", "{}; configure(CONFIG)"])
def test_what_both_notice_is_one_event_with_the_sdks_id(app, server, order):
    source = f"""
        {order.format("init(integrations=WITH_LOGGING)")}
        sentry_sdk.set_tag("plan", Safe("pro"))
        logging.error("no user %s", name)
        error = OSError(name)
        first = log.error(error)
        assert sentry_sdk.capture_exception(error) == first
        error = ValueError(name)
        print(first, sentry_sdk.capture_exception(error))
        log.error(error)
        thread = threading.Thread(target=lambda: [][len(name)])
        thread.start(); thread.join()
        raise KeyError(name)
    """
    ids = run(app, server, LOGGING, source, status=1).stdout.split()
    events = {title(event).partition(":")[0]: event for event in items(server, "event")}
    assert sorted(events) == ["IndexError", "KeyError", "OSError", "ValueError", "no user <*>"]
    assert len(titles(server)) == 5
    assert [events[kind]["event_id"] for kind in ("OSError", "ValueError")] == ids
    assert events["KeyError"]["exception"]["values"][0]["mechanism"]["handled"] is False
    assert {event["tags"].get("plan") for event in events.values()} == {"pro"}
    firsts = [record["id"] for record in app.records if "safe" in record and "same_as" not in record]
    assert sorted(firsts) == sorted(event["event_id"] for event in events.values())


def test_the_apps_filters_and_sampling_apply_also_to_what_we_notice(app, server):
    source = """
        def before_send(event, hint):
            is_noise = "noise" in str(event.get("logentry")) or hint.get("exc_info", [0])[0] is OSError
            return None if is_noise else event

        configure(CONFIG)
        init(sample_rate=0.0)
        sentry_sdk.capture_exception(IndexError(name))
        init(before_send=before_send, ignore_errors=[KeyError], integrations=WITH_LOGGING)
        for error in KeyError(name), OSError(name), ValueError(name):
            sentry_sdk.capture_exception(error)
        logging.error("noise from %s", name)
        module = sentry_sdk.integrations.logging
        (module.ignore_logger if IS_2 else module.ignore_logger_for_events)("chatty")
        logging.getLogger("chatty").error("chatter from %s", name)
        raise KeyError(name)
    """
    run(app, server, LOGGING, source, status=1)
    assert titles(server) == ["ValueError"]
    assert {f"noise from {SECRET}", f"chatter from {SECRET}"} <= set(app.messages)


def test_the_apps_filters_apply_to_a_failure_that_is_logged_before_the_sdk_captures_it(app, server):
    source = """
        from sentry_sdk.integrations.logging import LoggingIntegration
        configure(CONFIG)
        init(ignore_errors=[KeyError], integrations=[LoggingIntegration(event_level=None)],
             before_send=lambda event, hint: None if hint["exc_info"][0] is OSError else event)
        for kind in KeyError, OSError, ValueError:
            try:
                raise kind(name)
            except kind:
                logging.exception("no job for %s", name)
                sentry_sdk.capture_exception()
    """
    run(app, server, source)
    assert titles(server) == ["ValueError"]
    assert items(server, "event")[0]["logentry"] == {"formatted": "no job for <*>"}
    assert app.messages.count(f"no job for {SECRET}") == 3


def test_a_storm_is_folded(app, server):
    source = """
        configure(CONFIG); init()
        for number in range(200):
            sentry_sdk.capture_message(f"no row {number} for {name}")
    """
    run(app, server, source)
    assert len(server.events) < server.occurrences == 200


def test_its_errors_outlast_an_outage_and_check_ins_and_sessions_do_not(app, server):
    server.answer = Reply(503)
    source = """
        configure(CONFIG); init()
        sentry_sdk.start_session()
        sentry_sdk.crons.capture_checkin(monitor_slug="nightly", status="ok")
        sentry_sdk.capture_exception(KeyError(name))
    """
    run(app, server, source)
    assert server.received.count(b'"monitor_slug"') == 1
    server.answer = Reply()
    run(app, server, "telemetry = configure(CONFIG); init(); telemetry.flush(30)")
    assert (titles(server), items(server, "check_in"), items(server, "session")) == (["KeyError"], [], [])


def test_its_errors_wait_for_the_users_answer(app, server):
    source = """
        telemetry = configure(CONFIG | {"remote": "ask"}); init()
        sentry_sdk.crons.capture_checkin(monitor_slug="nightly", status="ok")
        sentry_sdk.capture_exception(KeyError(name))
        sentry_sdk.flush()
        assert len(telemetry.consent.waiting()) == 1
        telemetry.consent.grant()
    """
    run(app, server, source)
    assert (titles(server), items(server, "check_in")) == (["KeyError"], [])


@pytest.mark.parametrize("hook", ["None", "lambda event, hint: event"])
def test_the_scope_is_kept_whole_and_its_attested_part_leaves(app, server, hook):
    app.config["safe_fields"] = ["plan", "cart.currency"]
    source = f"""
        configure(CONFIG); init(before_send={hook})
        sentry_sdk.set_tag("plan", "pro")
        sentry_sdk.set_tag("region", Safe("eu"))
        sentry_sdk.set_tag("clinic", name + "-tag")
        sentry_sdk.set_tag(name, Safe("under a private key"))
        sentry_sdk.set_extra("note", name + "-extra")
        sentry_sdk.set_user({{"email": name + "-user", "ip_address": "203.0.113.9"}})
        sentry_sdk.set_context("cart", {{"owner": name + "-cart", "size": Safe(3), "currency": "EUR"}})
        sentry_sdk.add_breadcrumb(message=name + "-crumb", category=name, data={{"a": name, "page": Safe(2)}})
        sentry_sdk.get_isolation_scope().add_attachment(bytes=name.encode(), filename=name)
        with sentry_sdk.new_scope() as scope:
            scope.set_tag("step", Safe("pay"))
            sentry_sdk.capture_exception(KeyError(name))
        log.error("ours")
    """
    run(app, server, source)
    theirs, ours = items(server, "event")
    attested = {"plan": "pro", "region": "eu", "cart.size": 3, "cart.currency": "EUR"}
    assert (theirs["extra"], ours["extra"]) == (attested | {"step": "pay"}, attested)
    assert (theirs["tags"]["plan"], theirs["user"]) == ("pro", {"ip_address": "0.0.0.0"})
    assert theirs["breadcrumbs"]["values"][0]["data"] == {"page": 2}
    for part in ("tag", "extra", "user", "cart", "crumb"):
        assert f"{SECRET}-{part}" in json.dumps(app.records[0]["fields"])


def test_breadcrumbs_leave_as_templates_and_requests_as_method_and_status(app, server, other):
    other.answer = Reply(404)
    source = f"""
        import http.client
        configure(CONFIG); init(integrations=WITH_LOGGING)
        logging.getLogger().setLevel(logging.INFO)
        sentry_sdk.add_breadcrumb(message=f"opened the file of {{name}}")
        sentry_sdk.add_breadcrumb({{"message": name, "category": "query", "type": "http"}})
        logging.info("read %s", name)
        log.info(f"parsed {{name}}")
        for method in "PUT", name:
            connection = http.client.HTTPConnection("localhost", {other.port})
            connection.request(method, f"/files/{{name}}?key={{name}}")
            connection.getresponse().read()
        sentry_sdk.capture_exception(KeyError(name))
    """
    run(app, server, LOGGING, source)
    (event,) = items(server, "event")
    assert breadcrumbs(event) == [
        "opened the file of <*>",
        "<name>",
        "read <*>",
        "parsed <*>",
        "PUT 404",
        "_OTHER 501",
    ]


def test_our_own_requests_are_no_breadcrumbs_and_carry_no_baggage(app, server):
    source = """
        telemetry = configure(CONFIG); init(release=None, traces_sample_rate=1)
        with getattr(sentry_sdk, "start_transaction", sentry_sdk.start_span)(name=name):
            sentry_sdk.capture_message("first")
            telemetry.flush(30)
            sentry_sdk.capture_message("second")
    """
    run(app, server, source, env={"SENTRY_RELEASE": SECRET})
    assert [breadcrumbs(event) for event in items(server, "event")] == [[], []]
    assert b"baggage" not in server.received


def test_a_breadcrumb_from_a_time_without_consent_stays(app, server):
    source = """
        configure(CONFIG); init()
        os.environ["DO_NOT_TRACK"] = "1"
        sentry_sdk.add_breadcrumb(message="without")
        del os.environ["DO_NOT_TRACK"]
        sentry_sdk.add_breadcrumb(message="with")
        sentry_sdk.capture_exception(KeyError(name))
    """
    run(app, server, source)
    assert [breadcrumbs(event) for event in items(server, "event")] == [["with"]]


def test_the_apps_fingerprint_groups_if_it_is_program_text_or_attested(app, server):
    source = """
        def before_send(event, hint):
            if hint["exc_info"][1].args == ("by hook",):
                event["fingerprint"] = ["billing"]
            return event

        configure(CONFIG); init(before_send=before_send)
        for kind in KeyError, OSError:
            with sentry_sdk.new_scope() as scope:
                scope.fingerprint = ["database", "down"]
                sentry_sdk.capture_exception(kind())
            sentry_sdk.capture_exception(kind(), fingerprint=[Safe(os.name)])
            sentry_sdk.capture_exception(kind("by hook"))
            for part in name, name.upper():
                with sentry_sdk.new_scope() as scope:
                    scope.fingerprint = ["customer", part]
                    sentry_sdk.capture_exception(kind())
    """
    run(app, server, source)
    sent = {event["event_id"]: event["fingerprint"][0] for event in items(server, "event")}
    prints = [sent[record["id"]] for record in app.records]
    first, second = prints[:5], prints[5:]
    assert first[:3] == second[:3]
    assert len(set(first[:4])) == 4
    assert first[3] == first[4] != second[3] == second[4]


def test_what_goes_to_another_dsn_than_the_current_clients_carries_no_baggage(app, server):
    app.send_to(server.dsn, enable=["sentry", "sentry_sdk"])
    source = """
        configure(CONFIG)
        init(DSN.replace("127.0.0.1", "localhost"), release=None, traces_sample_rate=1)
        with getattr(sentry_sdk, "start_transaction", sentry_sdk.start_span)(name=name):
            sentry_sdk.crons.capture_checkin(monitor_slug="nightly", status="ok")
            sentry_sdk.capture_message("first")
            sentry_sdk.flush()
    """
    run(app, server, source, env={"SENTRY_RELEASE": SECRET})
    assert (titles(server), len(items(server, "check_in"))) == (["first"], 1)
    assert b"baggage" not in server.received


def test_a_commit_that_was_guessed_in_another_directory_stays(app, server):
    source = """
        import subprocess
        subprocess.run(["git", "init", "-q", "theirs"], check=True)
        os.chdir("theirs")
        author = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        subprocess.run(["git", *author, "commit", "-q", "--allow-empty", "-m", name], check=True)
        init(release=None)
        print(sentry_sdk.get_client().options["release"])
        os.chdir("..")
        configure(CONFIG)
        sentry_sdk.capture_message("first")
    """
    commit = run(app, server, source).stdout.strip()
    assert (len(commit), titles(server)) == (40, ["first"])
    assert commit.encode() not in server.received


@pytest.mark.parametrize("hook", ["None", "put_in_a_table"])
def test_odd_values_neither_raise_nor_cost_the_event(app, server, hook):
    source = f"""
        class Table:  # as of pandas
            def __bool__(self): raise ValueError("ambiguous")
            def __eq__(self, other): return self

        def put_in_a_table(event, hint):
            event["extra"]["rows"] = event["breadcrumbs"]["values"][0]["message"] = Table()
            return event

        configure(CONFIG); init(before_send={hook})
        sentry_sdk.add_breadcrumb(message="signed in", scope="read", original=name)
        sentry_sdk.add_breadcrumb(message=Table())
        sentry_sdk.set_extra("rows", 3)
        sentry_sdk.set_context("table", Table())
        sentry_sdk.capture_event({{"message": "by hand", "logentry": name}})
    """
    run(app, server, source)
    assert titles(server) == ["by hand"]
