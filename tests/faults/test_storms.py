"""Sent plus counted equals logged."""

import signal

from support import wait_for
from support.app import finish
from support.server import HANG, Reply
from telemetry_core import configure, log
from telemetry_core._remote import folding

STORM = """
    telemetry = configure(CONFIG)
    def storm():
        for n in range(2500):
            log.error(f"request {n} failed")
    threads = [threading.Thread(target=storm) for _ in range(4)]
    [thread.start() for thread in threads]
    log.error("something rare")
    [thread.join() for thread in threads]
"""


def counts(server):
    return sorted(event["contexts"].get("repeats", {"count": 1})["count"] for event in server.events)


def test_a_storm_is_folded_a_rare_error_arrives_and_the_log_keeps_everything(app, server):
    app.send_to(server.dsn)
    done = app.run(STORM + "    print(telemetry.close(30).sinks['sentry'])")
    assert done.stdout == "SinkStats(written=0, sent=11, folded=9990, pending=0, dropped=0)\n"
    assert len(app.records) == sum(counts(server)) == 10_001
    assert len(server.events) <= 15
    assert b"something rare" in server.received


def test_the_count_survives_a_kill(app, server):
    server.answer = HANG
    app.send_to(server.dsn)
    app.run(STORM + "    os.kill(os.getpid(), signal.SIGKILL)", status=-signal.SIGKILL)
    server.answer = Reply()
    app.run("assert configure(CONFIG).flush(30)")
    assert sum(counts(server)) == 10_001


def test_no_count_is_lost_while_another_process_keeps_sealing(app, server):
    app.send_to(server.dsn)
    running = app.start(STORM + "    assert telemetry.flush(60)")
    telemetry = configure(app.config)
    while running.poll() is None:
        telemetry.flush(0.01)
    finish(running)
    assert sum(counts(server)) == 10_001


def test_the_count_leaves_by_itself_when_the_minute_is_over(app, server, monkeypatch):
    monkeypatch.setattr(folding, "WINDOW", 0.5)
    app.send_to(server.dsn, max_repeats_per_minute=1)
    telemetry = configure(app.config)
    for round_number in (1, 2):
        for _ in range(50):
            log.error("failed")
        wait_for(lambda total=50 * round_number: sum(counts(server)) == total)
    assert telemetry.stats()["sentry"].sent >= 2


def test_repeats_that_the_disk_refuses_are_counted_from_threads_and_signal_handlers(app, server):
    app.send_to(server.dsn, directory=str(app.write("a-file", "") / "state"), disable=["jsonl"])
    done = app.run("""
        telemetry, logged = configure(CONFIG), []
        def fail(*args):
            logged.append(log.error("failed"))
        fail()
        sys.setswitchinterval(1e-5)
        signal.signal(signal.SIGALRM, lambda *args: (fail(), signal.setitimer(0, 0.005)))
        signal.setitimer(0, 0.005)
        threads = [threading.Thread(target=lambda: [fail() for _ in range(300)]) for _ in range(3)]
        [thread.start() for thread in threads]
        while any(thread.is_alive() for thread in threads):
            fail()
            telemetry.flush(0)
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        telemetry.flush(30)
        print(len(logged))
    """)
    assert server.occurrences == int(done.stdout)
