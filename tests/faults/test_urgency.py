"""What matters most leaves first and is kept longest, and whatever stays behind is told."""

import json
import threading

import pytest

from support import wait_for
from support.app import finish
from support.server import DISCONNECT, Reply, Server, free_port

REPEATS = "configure(CONFIG)\nfor _ in range(30): log.error('bad row')\n"
CRASH = "log.error('rare')\nraise KeyError('the crash')\n"
WAITS = "for sink 'sentry', to be sent by the next run"


def offline(app, **settings):
    port = free_port()
    app.send_to(f"http://key@127.0.0.1:{port}/1", **{"max_repeats_per_minute": 0} | settings)
    return port


def kinds(server):
    return [
        "rare" if event.get("logentry", {}).get("formatted") == "rare" else event["level"]
        for event in server.events
    ]


def queued(app):
    return [json.loads(file.read_bytes()) for file in app.outbox]


@pytest.mark.parametrize("sender", ["the same process", "another process"])
def test_urgent_events_overtake_a_round_that_is_under_way(app, sender):
    port = offline(app)
    app.run(REPEATS)
    for _ in range(3):  # each run's first event was urgent in its day
        app.run("configure(CONFIG); log.error('bad row')")
    asked, go_on = threading.Event(), threading.Event()

    def hold_the_third(request):
        asked.set()
        go_on.wait(60)
        return Reply()

    with Server(port) as server:
        server.script = [Reply(), Reply(), hold_the_third]
        ending = CRASH if sender == "the same process" else "assert telemetry.flush(60)"
        process = app.start(f"telemetry = configure(CONFIG)\ninput()\n{ending}")
        assert asked.wait(60)
        process.stdin.write("\n")
        process.stdin.flush()
        crashing = process if ending == CRASH else app.start(f"configure(CONFIG)\n{CRASH}", name="other.py")
        wait_for(lambda: len(app.outbox) == 33)
        crash_time = app.outbox[-1].name.split("-")[0]
        wait_for(lambda: crash_time in app.outbox[-1].with_name("urgent.v1").read_text())
        go_on.set()
        finish(crashing, 1)
        process.wait(60)
    assert kinds(server)[3:5] == ["fatal", "rare"]


def test_a_crash_that_an_earlier_run_left_goes_first(app):
    port = offline(app)
    app.run(REPEATS + CRASH, status=1)
    with Server(port) as server:
        app.run("assert configure(CONFIG).flush(60)")
    assert kinds(server)[0] == "fatal" and "rare" in kinds(server)[1:3] and len(server.events) == 32


def test_a_crash_that_failed_through_an_outage_waits_for_one_success_only(app):
    port = offline(app)
    app.run(REPEATS + "raise KeyError", status=1)
    crash = app.outbox[-1]
    crash.rename(crash.with_name("-".join(crash.name.split("-")[:4]) + "-9-0-0.v1.json"))
    with Server(port) as server:
        app.run("assert configure(CONFIG).flush(60)")
    assert kinds(server).index("fatal") == 1


def test_a_crash_that_breaks_the_connection_does_not_block_the_rest(app):
    port = offline(app)
    app.run(REPEATS + "raise KeyError", status=1)
    with Server(port) as server:
        server.answer = lambda request: DISCONNECT if request.event["level"] == "fatal" else Reply()
        app.start("configure(CONFIG).flush(60)")
        wait_for(lambda: len(server.events) == 30)
    assert len(server.requests) < 45


def test_a_crash_is_not_folded_into_the_storm_of_its_bug(app, server):
    app.send_to(server.dsn, max_repeats_per_minute=1)
    source = """
        class OneBug:
            @hookimpl
            def telemetry_before_send(self, event):
                return event.grouped_by("one")
        configure(CONFIG, plugins=[OneBug()])
        for _ in range(5): log.error("bad row")
        raise KeyError
    """
    app.run(source, status=1)
    assert (sorted(kinds(server)), server.occurrences) == (["error", "error", "fatal"], 6)


def test_a_full_outbox_gives_up_repeats_first(app):
    offline(app, outbox={"max_events": 10})
    app.run("configure(CONFIG)\n" + CRASH, status=1)
    app.run(REPEATS)
    assert [event["message"] for event in queued(app)][:3] == ["rare", "uncaught exception", "bad row"]
    assert len(app.outbox) == 10


@pytest.mark.parametrize(
    "source", ["configure(CONFIG); log.error('x')", "with configure(CONFIG): log.error('x')"]
)
def test_exit_says_what_waits_but_not_again_soon(app, source):
    offline(app)
    assert f"1 event waits {WAITS}" in app.run(source).stderr
    assert app.run(source).stderr == ""
    state = app.outbox[0].with_name("state.v1")
    state.write_text(json.dumps({"said_at": json.loads(state.read_text())["said_at"] - 3601}))
    assert f"3 events wait {WAITS}" in app.run(source).stderr


def test_exit_says_nothing_of_what_waits_for_consent(app):
    offline(app, remote="ask")
    assert (app.run(REPEATS).stderr, len(app.outbox)) == ("", 30)


@pytest.mark.parametrize(
    "child",
    [
        "os.wait() if os.fork() else sys.exit(work())",
        "p = multiprocessing.get_context('spawn').Process(target=work, args=[True]); p.start(); p.join()",
    ],
)
def test_a_worker_leaves_the_saying_to_its_parent(app, child):
    offline(app)
    source = f"""
        import multiprocessing
        def work(is_spawned=False):
            if is_spawned:
                configure(CONFIG)
            log.error("x")
        if __name__ == "__main__":
            configure(CONFIG)
            {child}
            print("the worker has ended", file=sys.stderr)
    """
    assert f"the worker has ended\ntelemetry-core: 1 event waits {WAITS}" in app.run(source).stderr


@pytest.mark.parametrize(
    ("source", "env"),
    [
        ("configure(CONFIG)", {"DO_NOT_TRACK": "1"}),
        ("configure(CONFIG | {'remote': False})", {}),
    ],
)
def test_what_a_refusal_deletes_is_counted_once_in_the_log_only(app, source, env):
    offline(app, max_repeats_per_minute=10)
    app.run(REPEATS + "os._exit(0)")
    assert [app.run(source, env=env).stderr for _ in range(2)] == ["", ""]
    assert [record["fields"] for record in app.records if "deleted" in record["message"]] == [{"count": 30}]
    assert app.outbox == []
