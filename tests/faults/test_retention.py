"""Errors go last at the size limit, and old logs expire whatever a run logs."""

import asyncio
import signal
import time

import pytest

from support.app import finish
from telemetry_core import configure, log
from telemetry_core.store import LogReader


@pytest.fixture(autouse=True)
def _small_log(app):
    app.config["plugins"] = {"jsonl": {"retention": {"max_megabytes": 1}}}


def flood(lines=400, **fields):
    for _ in range(lines):
        log.info("flood", body="x" * 3500, **fields)


def size(app):
    return sum(file.stat().st_size for file in app.directory.glob("logs/*"))


def others(records):
    return [record["message"] for record in records if record["message"] != "flood"]


def test_errors_and_whatever_has_a_safe_form_outlive_a_flood(app):
    with configure(app.config | {"remote_level": "warning", "ignore_errors": ["KeyError"]}):
        log.info("routine")
        log.warning("sent")
        log.error("kept local", exc=KeyError())
        event_id = log.critical("fatal")
        flood(1000, about={"level": "error", "safe": {"a": 1}})
    assert others(LogReader(app.directory)) == ["sent", "kept local", "fatal"]
    assert 400_000 < size(app) < 1_200_000
    (thinned,) = app.directory.glob("logs/*.errors.jsonl")
    assert thinned.stat().st_mode & 0o777 == 0o600
    assert "fatal" in app.cli("show", event_id, "--dir", app.directory).stdout


def test_a_flood_of_errors_keeps_the_limit_and_the_newest(app):
    with configure(app.config):
        for n in range(800):
            log.error("failed", n=n, body="x" * 3000)
    numbers = [record["fields"]["n"] for record in LogReader(app.directory)]
    assert numbers == list(range(numbers[0], 800))
    assert 500_000 < size(app) < 1_020_000


def test_writers_that_thin_side_by_side_lose_and_double_no_error(app):
    app.config["plugins"]["jsonl"]["retention"]["max_megabytes"] = 2
    script = """
        configure(CONFIG)
        for n in range(4000):
            log.info("flood", body="x" * 1000) if n % 100 else print(log.error("failed"))
    """
    writers = [app.start(script, name=f"writer{n}.py") for n in range(4)]
    logged = [event_id for writer in writers for event_id in finish(writer).stdout.split()]
    reader = LogReader(app.directory)
    assert sorted(record["id"] for record in reader if record["level"] == "error") == sorted(logged)
    assert reader.torn == 0 and size(app) < 3_000_000


@pytest.mark.parametrize("start", [lambda r: r.last(0), lambda r: r.last(5), list])
def test_a_follower_that_falls_behind_gets_each_error_once(app, start):
    async def follow(reader):
        records = []
        async for record in reader.follow():
            records.append(record)
            if record["message"] == "end":
                break
        return records

    with configure(app.config):
        log.error("in an earlier file")
        flood(100)
        log.error("seen")
        start(reader := LogReader(app.directory))
        log.error("in the same file")
        flood()
        log.error("in a later file")
        flood()
        log.error("end")
    assert others(asyncio.run(follow(reader))) == ["in the same file", "in a later file", "end"]


def test_a_reader_finds_a_file_that_was_thinned_after_it_began(app):
    with configure(app.config):
        flood(120)
        log.error("in the second file")
        next(records := iter(LogReader(app.directory)))
        flood()
    assert others(records) == ["in the second file"]


@pytest.mark.parametrize("moment", ["event == 'os.rename'", "event == 'os.remove' and path.endswith('l')"])
def test_a_kill_while_thinning_loses_and_doubles_nothing(app, moment):
    script = f"""
        configure(CONFIG)
        log.error("first")
        def kill(event, arguments):
            path = str(arguments and arguments[0])
            if {moment}:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(kill)
        for _ in range(1000):
            log.info("flood", body="x" * 3500)
    """
    app.run(script, status=-signal.SIGKILL)
    assert others(LogReader(app.directory)) == ["first"]
    with configure(app.config):
        flood()
    assert others(LogReader(app.directory)) == others(app.records) == ["first"]
    assert {file.suffix for file in app.directory.glob("logs/*")} == {".jsonl"}


def test_a_journal_whose_mark_leads_into_a_thinned_file_doubles_nothing(app):
    script = """
        from telemetry_plugins.jsonl.journal import Journal
        configure(CONFIG)
        log.info("routine")
        Journal.clear = lambda self: os.kill(os.getpid(), signal.SIGKILL)
        log.error("written")
    """
    with configure(app.config):  # it recovers journals only at its start and its end
        app.run(script, status=-signal.SIGKILL)
        flood()
        assert list(app.directory.glob("logs/*.errors.jsonl"))
    assert others(LogReader(app.directory)) == ["written"]


def old_logs(app):
    day = time.strftime("%Y-%m-%d", time.gmtime(time.time() - 32 * 86_400))
    names = f"{day}.errors.jsonl", f"{day}.1.jsonl"
    return [app.write(f"state/logs/{name}", '{"v":1,"id":"0"}\n') for name in names]


def test_old_logs_expire_at_the_start_and_the_end_of_a_run_that_logs_nothing(app):
    old = old_logs(app)
    with configure(app.config):
        assert not any(file.exists() for file in old)
        old_logs(app)
    assert not any(file.exists() for file in old)


def test_looking_at_old_logs_does_not_expire_them(app):
    old = old_logs(app)
    app.cli("doctor", "--config", app.write_config(), status=None)
    assert all(file.exists() for file in old)
