"""An event leaves the outbox only when it is accepted, or rejected for good."""

import json
import signal
import ssl
import time

import pytest
import trustme

from support import wait_for
from support.app import finish
from support.server import DISCONNECT, HANG, Reply, Server, free_port
from telemetry_core import configure, log
from telemetry_plugins.sentry.sink import rate_limit


def dsn(port):
    return f"http://key@127.0.0.1:{port}/1"


def ids(server):
    return sorted(event["event_id"] for event in server.events)


def start(app, server, **settings):
    app.send_to(server.dsn, **{"max_repeats_per_minute": 0} | settings)
    return configure(app.config)


def errors(count):
    return sorted(log.error("failed") for _ in range(count))


@pytest.mark.parametrize("kill", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("next_run", ["program", "telemetry flush"])
def test_what_a_killed_process_logged_is_sent_later_under_the_same_id(app, server, kill, next_run):
    server.answer = HANG
    app.send_to(server.dsn, max_repeats_per_minute=0)
    source = f"configure(CONFIG); [log.error('x') for _ in range(20)]; os.kill(os.getpid(), {kill})"
    app.run(source, status=-kill)
    assert len(app.outbox) == 20
    server.answer = Reply()
    if next_run == "program":
        app.run("configure(CONFIG).flush(30)")
    else:
        assert (
            app.cli("flush", "--config", app.write_config()).stdout
            == "sentry: 20 sent, 0 pending, 0 dropped\n"
        )
    # The killed process's last request may have arrived too, which makes one of them come twice.
    assert set(ids(server)) == {record["id"] for record in app.records}
    assert app.outbox == []


@pytest.mark.parametrize(
    "fault", [Reply(500), Reply(503), Reply(429, {"Retry-After": "0.2"}), DISCONNECT], ids=str
)
def test_a_passing_fault_only_delays_events_and_the_sender_recovers_unasked(app, server, fault):
    server.script = [fault] * 3
    telemetry = start(app, server)
    logged = errors(30)
    wait_for(lambda: ids(server) == logged)
    assert telemetry.flush(30)
    stats = telemetry.stats()["sentry"]
    assert (stats.sent, stats.pending, stats.dropped) == (30, 0, 0)


@pytest.mark.parametrize("outage", ["offline", "500"])
def test_an_outage_uses_up_no_attempts(app, outage, capsys):
    port = free_port()
    app.send_to(dsn(port))
    logged = errors(2)
    with Server(port if outage == "500" else 0) as broken:
        broken.answer = Reply(500)
        for _ in range(15):
            telemetry = configure(app.config)
            tried = app.outbox
            telemetry.flush(0)
            wait_for(lambda tried=tried: app.outbox != tried)
            assert telemetry.close().sinks["sentry"].pending == 2
    with Server(port) as server:
        assert configure(app.config).flush(30)
    assert ids(server) == logged
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("status", [401, 403])
def test_refused_credentials_pause_the_sink_and_keep_its_events(app, server, status, capsys):
    server.answer = Reply(status)
    telemetry = start(app, server)
    logged = errors(5)
    assert not telemetry.flush(30)
    logged += errors(5)
    assert telemetry.close().sinks["sentry"].pending == 10
    assert len(server.requests) == 1
    assert capsys.readouterr().err.count("Check its credentials") == 1
    server.answer = Reply()
    assert start(app, server).flush(30)
    assert ids(server) == sorted(logged)


@pytest.mark.parametrize("status", [400, 413])
def test_a_rejected_event_is_dropped_and_counted(app, server, status, capsys):
    server.script = [Reply(status)]
    telemetry = start(app, server)
    errors(3)
    telemetry.flush(30)
    stats = telemetry.close().sinks["sentry"]
    assert (stats.sent, stats.dropped, len(server.requests)) == (2, 1, 3)
    assert "1 event did not reach sink 'sentry'" in capsys.readouterr().err
    assert app.records[-1]["fields"] == {"sink": "sentry", "count": 1}


def test_events_that_the_server_keeps_failing_on_never_block_the_rest_and_are_dropped(app, server):
    server.answer = lambda request: Reply(500 if request.event["level"] == "fatal" else 200)
    telemetry = start(app, server)
    poison = [log.critical("poison") for _ in range(4)]
    while telemetry.stats()["sentry"].dropped < 4:
        good = log.error("fine")
        wait_for(lambda good=good: telemetry.flush(0) is None or good in ids(server))
    failed = [request.event["event_id"] for request in server.requests if request.status == 500]
    assert all(failed.count(event_id) >= 10 for event_id in poison)
    wait_for(lambda: app.outbox == [])


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("86400:transaction;span:organization", None),
        ("60.5:error:key", 60.5),
        ("86400:transaction:org, 60::key, 30:default;span:key:reason", 60),
        ("nonsense, -5:error, nan:error, inf:error", None),
        ("", None),
    ],
)
def test_the_rate_limit_header_is_read_by_category(header, expected):
    assert rate_limit(header) == expected


@pytest.mark.parametrize(("status", "pending"), [(200, 1), (429, 2)])
def test_a_rate_limit_holds_across_runs(app, server, status, pending):
    server.script = [Reply(status, {"X-Sentry-Rate-Limits": "600:error:key"})]
    app.send_to(server.dsn)
    for _ in range(2):
        app.run("telemetry = configure(CONFIG); log.error('x'); telemetry.flush(30)")
    assert (len(server.requests), len(app.outbox)) == (1, pending)


def test_redirects_are_not_followed(app, server):
    with Server() as elsewhere:
        server.script = [Reply(307, {"Location": elsewhere.url})]
        telemetry = start(app, server)
        logged = errors(1)
        assert telemetry.flush(30)
    assert (ids(server), elsewhere.requests) == (logged, [])


def test_tls_is_verified(app):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(app.root / "ca.pem")
    with Server(tls=context) as server:
        app.send_to(server.dsn)
        app.run("configure(CONFIG); log.error('x')")
        assert server.requests == []
        assert "CERTIFICATE_VERIFY_FAILED" in app.records[-1]["exception"]["message"]
        app.run("assert configure(CONFIG).flush(30)", env={"SSL_CERT_FILE": str(app.root / "ca.pem")})
    assert len(server.events) == 1


def test_proxy_variables_work(app, server):
    with Server() as proxy:
        app.send_to(server.dsn)
        env = {"HTTP_PROXY": proxy.url.replace("://", "://user:p%40ss@")}
        source = "telemetry = configure(CONFIG); log.error('x'); assert telemetry.flush(30)"
        app.run(source, env=env)
        app.run(source, env=env | {"NO_PROXY": "127.0.0.1"})
        app.send_to(server.dsn.replace("http:", "https:"))
        proxy.answer = Reply(502)
        app.run("configure(CONFIG); log.error('x')", env={"HTTPS_PROXY": proxy.url})
    plain, tunnel, *_ = proxy.requests
    assert (plain.path, plain.headers["proxy-authorization"]) == (
        f"{server.url}/api/1/envelope/",
        "Basic dXNlcjpwQHNz",
    )
    assert (tunnel.method, tunnel.path) == ("CONNECT", f"127.0.0.1:{server.port}")
    assert len(server.requests) == 1


# How long exit waits is read from the sleeps that it asks for, not from a clock.
COUNT_EXIT_WAIT = """
    import atexit
    def count(seconds, sleep=time.sleep):
        os.write(1, b"%f " % seconds)
        sleep(seconds)
    telemetry = configure(CONFIG)
    atexit.register(setattr, time, "sleep", count)
"""


def waited(done):
    return sum(map(float, done.stdout.split()))


def test_exit_waits_two_seconds_at_most_for_a_hung_server_and_barely_the_next_time(app, server):
    server.answer = HANG
    app.send_to(server.dsn)
    assert 0 < waited(app.run(COUNT_EXIT_WAIT + "    log.error('x')")) <= 2.01
    assert waited(app.run(COUNT_EXIT_WAIT + "    log.error('x')")) < 0.6
    assert len(app.outbox) == 2
    server.requests.clear()
    app.start("configure(CONFIG); input()", name="sibling.py")
    wait_for(lambda: server.requests)
    assert waited(app.run(COUNT_EXIT_WAIT)) < 0.6


def test_exit_does_not_wait_when_nothing_is_pending_or_the_server_is_known_to_be_down(app):
    app.send_to(dsn(free_port()))
    assert waited(app.run(COUNT_EXIT_WAIT)) == 0
    assert waited(app.run(COUNT_EXIT_WAIT + "    log.error('x'); telemetry.flush(0.5); log.error('y')")) == 0


def test_where_no_thread_can_be_started_nothing_is_lost(app, server):
    app.send_to(server.dsn)
    done = app.run("""
        def refuse(*arguments):
            raise RuntimeError("can't create new thread at interpreter shutdown")
        configure(CONFIG)
        from telemetry_core._system.threads import threads
        threads.start_new_thread = threads.start_joinable_thread = refuse
        log.error("late")
        log.info("later")
        os._exit(0)
    """)
    assert (app.messages, len(app.outbox), done.stderr) == (["late", "later"], 1, "")


def test_our_threads_and_exit_handlers_import_nothing(app):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(app.root / "ca.pem")
    with Server(tls=context) as server:
        server.script = [Reply(503, {"Retry-After": "Thu, 01 Jan 2026 00:00:00 GMT"}), Reply(400)]
        app.send_to(server.dsn)
        done = app.run(
            """
            telemetry = configure(CONFIG)
            main, prepared = threading.get_ident(), False
            def audit(event, args):
                if event == "import" and (prepared or threading.get_ident() != main):
                    print(args[0])
            sys.addaudithook(audit)
            for _ in range(15):
                with boundary("b"):
                    int("x")
                prepared = True
            log.info("buffered")
            telemetry.flush(30)
            """,
            env={"SSL_CERT_FILE": str(app.root / "ca.pem")},
        )
    assert len(server.events) == 10
    # Built in, and wanted by the standard library's own exit handler.
    assert set(done.stdout.split()) <= {"gc"}


@pytest.mark.parametrize(("settings", "env"), [({"remote": False}, {}), ({}, {"DO_NOT_TRACK": "true"})])
def test_when_consent_is_withdrawn_what_waits_is_never_sent(app, settings, env):
    port = free_port()
    app.send_to(dsn(port))
    app.run("configure(CONFIG); [log.error('x') for _ in range(15)]; os._exit(0)")
    with Server(port) as server:
        app.run(f"configure(CONFIG | {settings})", env=env)
        app.run("assert configure(CONFIG).flush(30)")
    assert server.requests == []


def test_withdrawing_consent_in_a_running_program_makes_no_last_try(app, server):
    app.send_to(server.dsn)
    source = """
        configure(CONFIG | {"max_repeats_per_minute": 1})
        [log.error("x") for _ in range(5)]
        while list(__import__("pathlib").Path(CONFIG["directory"]).glob("outbox/*/*/*.json")):
            time.sleep(0.01)
        sys.setswitchinterval(1e-6)  # gives a sender that was woken its chance
        configure(CONFIG | {"remote": False})
    """
    for _ in range(5):
        app.run(source)
    assert len(server.requests) == 5


def test_what_was_logged_without_consent_is_no_breadcrumb_once_it_is_given(app, server):
    app.send_to(server.dsn)
    app.run("""
        configure(CONFIG | {"remote": False})
        log.info("off")
        configure(CONFIG)
        log.info("on")
        log.error("x")
    """)
    assert [crumb["message"] for crumb in server.events[0]["breadcrumbs"]["values"]] == ["on"]


def test_events_that_went_with_a_deleted_directory_are_counted(app, server):
    server.answer = Reply(503)
    app.send_to(server.dsn)
    done = app.run("""
        telemetry = configure(CONFIG)
        [log.error(KeyError(n)) for n in range(4)]
        assert not telemetry.flush(1.5)
        __import__("shutil").rmtree(CONFIG["directory"])
        print(telemetry.flush(), telemetry.stats()["sentry"].dropped)
    """)
    assert (done.stdout, "its directory was deleted" in done.stderr) == ("False 4\n", True)


def test_one_event_that_is_rejected_takes_no_other_of_its_batch_with_it(app):
    done = app.run("""
        from telemetry_core.sinks import Rejected
        class Picky:
            name, destination, max_batch, is_up, got = "picky", "d", 100, False, []
            def send(self, events):
                if not self.is_up:
                    raise ConnectionError
                if len(events) > 8 or any(event.fields["n"] == 13 for event in events):
                    raise Rejected
                self.got += [event.fields["n"] for event in events]
            @hookimpl
            def telemetry_remote_sinks(self): return [self]
        telemetry = configure(CONFIG | {"max_repeats_per_minute": 0}, plugins=[sink := Picky()])
        [log.error("x", n=Safe(n)) for n in range(50)]
        sink.is_up = True
        telemetry.flush(30)
        print(set(range(50)) - set(sink.got), len(sink.got), telemetry.stats()["picky"].dropped)
    """)
    assert done.stdout == "{13} 49 1\n"


def test_events_queued_for_one_dsn_or_app_never_go_to_another(app, server):
    server.answer = Reply(401)
    app.send_to(server.dsn)
    app.run("configure(CONFIG); log.error('x')")
    server.answer = Reply()
    app.run("assert configure(CONFIG | {'app': 'other'}).flush(30)")
    app.send_to(server.dsn.replace("/1", "/2").replace("//2", "//1"))
    app.run("assert configure(CONFIG).flush(30)")
    assert (server.events, len(app.outbox)) == ([], 1)
    assert not any(b"key@" in file.read_bytes() for file in app.directory.rglob("*") if file.is_file())


@pytest.mark.parametrize("limit", [{"max_events": 40}, {"max_megabytes": 0.06}])
def test_the_outbox_is_bounded_and_gives_up_the_oldest_repeats(app, limit):
    app.send_to(dsn(free_port()), outbox=limit, max_repeats_per_minute=0)
    telemetry = configure(app.config)
    logged = [log.error("failed") for _ in range(200)]
    stats = telemetry.close().sinks["sentry"]
    assert 20 < stats.pending <= 40
    assert stats.pending + stats.dropped == 200
    assert [json.loads(file.read_bytes())["id"] for file in app.outbox] == [
        logged[0],
        *logged[1 - stats.pending :],
    ]


def test_expired_and_damaged_events_are_dropped_and_counted(app, server):
    server.answer = Reply(401)
    with start(app, server):
        errors(3)
    expired, damaged, _ = app.outbox
    long_ago = time.time_ns() - 8 * 86_400 * 10**9
    expired.rename(expired.with_name(f"{long_ago}-{expired.name.partition('-')[2]}"))
    damaged.write_bytes(bytes(damaged.stat().st_size))
    server.answer = Reply()
    telemetry = start(app, server)
    assert not telemetry.flush(30)
    assert (len(server.events), telemetry.stats()["sentry"].dropped) == (1, 2)


def test_many_processes_share_one_outbox_and_send_each_event_once(app, server):
    app.send_to(server.dsn, max_repeats_per_minute=0)
    source = "telemetry = configure(CONFIG); [log.error('x') for _ in range(100)]; assert telemetry.flush(60)"
    [finish(process) for process in [app.start(source, name=f"p{n}.py") for n in range(6)]]
    assert ids(server) == sorted(record["id"] for record in app.records)
    assert len(server.events) == 600


def test_what_a_sink_logs_while_sending_stays_local(app):
    done = app.run("""
        class Noisy:
            name = destination = "noisy"
            def send(self, events):
                print(log.error("sending") and len(events))
            @hookimpl
            def telemetry_remote_sinks(self):
                return [self]
        telemetry = configure(CONFIG, plugins=[Noisy()])
        log.error("real")
        assert telemetry.flush(30)
    """)
    assert (done.stdout, app.messages) == ("1\n", ["real", "sending"])
