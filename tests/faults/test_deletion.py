"""When the directory is deleted: logged = sent + counted."""

import shutil

import pytest

from support import wait_for
from support.app import finish
from support.server import Reply
from telemetry_core import configure, log

WAITING = """
    telemetry = configure(CONFIG)
    [log.error("x") for _ in range(25)]
    print(flush=True)
    sys.stdin.read()
    print(telemetry.close().sinks["sentry"].dropped)
"""


def start_refused(app, server, count):
    """Processes that have each queued 10 events and folded 15, and will not try to send again."""
    server.answer = Reply(401)
    app.send_to(server.dsn)
    processes = [app.start(WAITING, name=f"p{n}.py") for n in range(count)]
    [process.stdout.readline() for process in processes]
    wait_for(lambda: sum("was refused" in message for message in app.messages) == count)
    return processes


@pytest.mark.parametrize("count", [1, 2])
def test_queued_and_folded_events_are_counted_once(app, server, count):
    processes = start_refused(app, server, count)
    shutil.rmtree(app.directory)
    assert sum(int(finish(process).stdout) for process in processes) == 25 * count


def test_what_another_process_has_sent_is_not_counted(app, server):
    (process,) = start_refused(app, server, 1)
    server.answer = Reply()
    app.run("assert configure(CONFIG).flush(30)")
    shutil.rmtree(app.directory)
    assert (int(finish(process).stdout), server.occurrences) == (0, 25)


def test_an_event_that_is_on_its_way_is_not_counted(app, server):
    answers = []
    server.script = [lambda request: answers.append(None) or wait_for(lambda: answers[-1])]
    app.send_to(server.dsn)
    telemetry = configure(app.config)
    [log.error("x") for _ in range(25)]
    wait_for(lambda: answers)
    shutil.rmtree(app.directory)
    assert not telemetry.flush(0)
    [log.error("x") for _ in range(5)]
    answers.append(Reply())
    telemetry.flush(30)
    assert (server.occurrences, telemetry.stats()["sentry"].dropped) == (6, 24)


def test_a_long_storm_keeps_the_ledger_small_and_right(app, server):
    server.answer = Reply(401)
    app.send_to(server.dsn, outbox={"max_events": 100}, disable=["jsonl"])
    telemetry = configure(app.config)
    [log.error("x") for _ in range(6000)]
    (ledger,) = app.directory.rglob("ledger.v1")
    assert ledger.stat().st_size < 201_000
    shutil.rmtree(app.directory)
    assert telemetry.close().sinks["sentry"].dropped == 6000
