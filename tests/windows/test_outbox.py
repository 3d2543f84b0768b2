"""Delivery to a receiver on loopback."""

import json
import ssl

import trustme

from support import wait_for
from support.server import Reply, Server, free_port

TOGETHER = """
    telemetry = configure(CONFIG)
    print("ready", flush=True); input()
"""


def test_events_outlast_an_outage_and_a_kill_and_keep_their_order(app):
    port = free_port()
    app.send_to(f"http://key@127.0.0.1:{port}/1", remote="ask", max_repeats_per_minute=0)
    source = """
        now = time.time_ns()
        time.time_ns = lambda: now  # Windows' clock can stand for 16 ms. Wine's does not
        telemetry = configure(CONFIG)
        for n in range(20): log.error("failed", n=Safe(n))
        telemetry.consent.grant()
        assert not telemetry.flush(timeout=0.5)
        os.kill(os.getpid(), 9)
    """
    assert app.run(source, status=9).stderr == ""
    queued = [json.loads(file.read_bytes())["id"] for file in app.outbox]
    assert queued == [record["id"] for record in app.records if record["level"] == "error"]
    (state,) = app.directory.glob("outbox/*/*/state.v1")
    assert "refused" in state.read_text().lower()
    with Server(port) as server:
        app.cli("flush", "--config", app.write_config())
    assert sorted(event["extra"]["n"] for event in server.events) == list(range(20))
    assert app.outbox == []


def test_processes_share_an_outbox_and_a_failing_server_and_each_event_arrives_once(app, server):
    app.send_to(server.dsn, max_repeats_per_minute=0)
    server.script = [Reply(503), Reply(), Reply(500)]
    source = """
    for n in range(30): log.error("failed")
    assert telemetry.flush(timeout=60)
    """
    app.run_together(TOGETHER + source, 3)
    logged = sorted(record["id"] for record in app.records if record["level"] == "error")
    assert sorted(event["event_id"] for event in server.events) == logged and len(logged) == 90


def test_storms_are_counted_exactly_while_others_seal_them(app, server):
    app.send_to(server.dsn)
    source = """
    for n in range(100):
        log.error("a storm")
        if n % 10 == 0: telemetry.flush(timeout=0)
    assert telemetry.flush(timeout=60)
    """
    app.run_together(TOGETHER + source, 3)
    assert server.occurrences == 300 > len(server.events)


def test_a_repeat_that_comes_in_the_middle_of_sealing_is_counted(app, server):
    app.send_to(server.dsn, max_repeats_per_minute=1)
    app.run("""
        telemetry = configure(CONFIG)
        def fail(): log.error("a storm")
        for _ in range(3): fail()
        from telemetry_core._remote.folding import _add_one
        def as_another_process(event, args):
            if event == "os.rename" and args[0].endswith(f"-{os.getpid()}.v1.tally") and not added:
                added.append(_add_one(args[0]))
        added = []
        sys.addaudithook(as_another_process)
        assert telemetry.flush(timeout=60) and added == [True]
    """)
    assert server.occurrences == 4


def test_a_parent_sends_the_storm_of_a_killed_worker(app, server):
    app.send_to(server.dsn)
    parent = app.start("""
        import multiprocessing
        def work():
            configure(CONFIG)
            for _ in range(50): log.error("a storm")
            os.kill(os.getpid(), 9)
        if __name__ == "__main__":
            configure(CONFIG)
            multiprocessing.Process(target=work).start()
            input()
    """)
    wait_for(lambda: server.occurrences == 50)
    assert parent.poll() is None


def test_a_file_that_a_scanner_has_open_is_still_removed_and_replaced(app):
    source = """
        from telemetry_core._remote.outbox import write_whole
        from telemetry_core._system.files import remove
        def scan(kind):
            file, tries = open("file"), []
            def close_at_the_second_try(event, args):
                if event == kind and (tries.append(1) or len(tries) == 2): file.close()
            sys.addaudithook(close_at_the_second_try)
        write_whole("file", b"old")
        scan("os.rename")
        write_whole("file", b"new")
        scan("os.remove")
        assert remove("file")
        with open("held", "w"): assert not remove("held")
    """
    app.run(source)


def test_tls_is_verified(app):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(app.root / "ca.pem")
    with Server(tls=context) as server:
        app.send_to(server.dsn)
        app.run('configure(CONFIG); log.error("failed")')
        assert (server.requests, len(app.outbox)) == ([], 1)
        app.cli("flush", "--config", app.write_config(), env={"REQUESTS_CA_BUNDLE": "ca.pem"})
    assert len(server.events) == 1
