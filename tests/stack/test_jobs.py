"""The `celery` and `rq` plugins, with real workers on a real Redis. One failure is one event."""

from collections import Counter
from types import SimpleNamespace

import pytest

from support import wait_for
from support.app import PRELUDE, App, finish
from support.broker import redis_url
from support.server import Server

SECRET = "zq81walrus"

TASKS = """
import celery, logging
configure(CONFIG)
jobs = celery.Celery(broker=os.environ["BROKER"])
jobs.conf.worker_lost_wait = 0.1

class Unpicklable(Exception):
    def __init__(self, *, lock):
        self.lock = lock

@jobs.task
def fine(name):
    log.info("another task's step")

@jobs.task(name="accounts.look-up")
def look_up(name):
    log.info(f"looking for {name}")
    raise LookupError(f"no user {name}")

@jobs.task(name="sync." + os.environ["TENANT"])
def sync(name):
    raise Unpicklable(lock=threading.Lock())

@jobs.task
def logs_first(name):
    try:
        int(name)
    except ValueError:
        logging.exception("not a number")
        raise

@jobs.task(autoretry_for=[OSError], max_retries=2, default_retry_delay=0)
def flaky(name):
    raise OSError(name)

@jobs.task(throws=(KeyError,))
def expected(name):
    raise KeyError(name)

@jobs.task(time_limit=0.3)
def slow(name):
    time.sleep(60)

@jobs.task(time_limit=0.3)
def slower(name):
    time.sleep(60)

@jobs.task
def killed(name):
    os.kill(os.getpid(), signal.SIGKILL)

@jobs.task(acks_late=True, reject_on_worker_lost=True)
def requeued(name):
    if not os.path.exists("died"):
        open("died", "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    log.warning("second delivery")
"""

SEND = """
import celery
jobs = celery.Celery(broker=os.environ["BROKER"])
secret = os.environ["TENANT"]
names = "logs_first flaky expected slow slower killed requeued".split()
first = [secret, *["tasks.fine"] * 15, "accounts.look-up", f"sync.{secret}"]
for name in first + [f"tasks.{name}" for name in names]:
    jobs.send_task(name, [secret], task_id=f"{secret}-{name}", shadow=secret)
"""


def outcome(app, server, output):
    by_task = {event.get("transaction"): event for event in server.events}
    return SimpleNamespace(app=app, server=server, by_task=by_task, output=output)


def error_of(event):
    return event["exception"]["values"][-1]


def levels_of(app, name):
    return [record["level"] for record in app.records if record.get("task", {}).get("name") == name]


@pytest.fixture(scope="module")
def celery_run(tmp_path_factory):
    app = App(tmp_path_factory.mktemp("celery"))
    with Server() as server, redis_url(app.root) as url, open(app.root / "output", "w") as output:
        app.send_to(server.dsn, enable=["sentry", "celery"], packages=["tasks"])
        app.env |= {"BROKER": url, "TENANT": SECRET}
        app.write("tasks.py", PRELUDE + TASKS)
        options = "--concurrency", 5, "--without-mingle", "--without-gossip"
        worker = app.spawn(
            "-m", "celery", "-A", "tasks:jobs", "worker", *options, stdout=output, stderr=output
        )
        try:
            app.run(SEND)
            wait_for(lambda: server.occurrences >= 9 and b"second delivery" in b"".join(app.lines), 90)
        finally:
            worker.terminate()
            finish(worker, None)
        return outcome(app, server, (app.root / "output").read_text())


def test_each_celery_failure_is_one_event_and_one_issue(celery_run):
    events = celery_run.server.events
    assert {name: error_of(event)["type"] for name, event in celery_run.by_task.items()} == {
        "accounts.look-up": "LookupError",
        "tasks.sync": "Unpicklable",
        "tasks.logs_first": "ValueError",
        "tasks.flaky": "OSError",
        "tasks.slow": "TimeLimitExceeded",
        "tasks.slower": "TimeLimitExceeded",
        "tasks.killed": "WorkerLostError",
        "tasks.requeued": "WorkerLostError",
        None: "KeyError",  # the task that is not registered
    }
    assert celery_run.server.occurrences == len({event["fingerprint"][0] for event in events}) == 9
    assert sum(r["level"] == "error" and "same_as" not in r for r in celery_run.app.records) == 9


def test_no_argument_id_or_name_from_the_broker_leaves(celery_run):
    assert SECRET.encode() not in celery_run.server.received
    assert b"no user <*>" in celery_run.server.received
    sent = celery_run.by_task["tasks.sync"]
    (kept,) = (record for record in celery_run.app.records if record["id"] == sent["event_id"])
    assert kept["task"] == {"name": f"sync.{SECRET}", "id": f"{SECRET}-sync.{SECRET}", "retries": 0}


def test_a_task_has_only_its_own_breadcrumbs(celery_run):
    event = celery_run.by_task["accounts.look-up"]
    assert [crumb["message"] for crumb in event["breadcrumbs"]["values"]] == ["looking for <*>"]
    assert error_of(event)["mechanism"]["handled"] is False
    assert event["transaction_info"] == {"source": "task"}
    assert "breadcrumbs" not in celery_run.by_task["tasks.killed"]


def test_a_retry_or_an_expected_error_is_a_warning(celery_run):
    assert levels_of(celery_run.app, "tasks.flaky") == ["warning", "warning", "error"]
    assert levels_of(celery_run.app, "tasks.expected") == ["warning"]
    assert celery_run.by_task["tasks.flaky"]["tags"]["task.retries"] == "2"


def test_celerys_own_output_stays(celery_run):
    for words in ("raised unexpected", "Hard time limit", "Task handler raised error", "exited with"):
        assert words in celery_run.output
    assert "Signal handler" not in celery_run.output


def test_an_eager_task_gives_its_caller_back_and_close_undoes_the_plugin(app):
    app.config["enable"] = ["celery"]
    app.run("""
        import celery
        from celery.signals import task_failure, task_prerun
        configure(CONFIG)
        telemetry = configure(CONFIG)
        jobs = celery.Celery("named", broker="memory://")
        @jobs.task
        def inner(): raise KeyError
        class Outer(celery.Task):
            name = "outer"
            def run(self):
                inner.apply()
                log.error("in the outer task")
        jobs.register_task(Outer()).apply(retries=4111111111111111)
        log.error("in no task")
        telemetry.close()
        assert not (task_prerun.receivers or task_failure.receivers)
    """)
    sent = [(record["safe"]["task"], record["safe"]["retries"]) for record in app.records]
    assert sent == [("__main__.inner", 0), ("__main__.Outer", 999), (None, None)]


BROKEN_HANDLING = """
import celery
from celery.backends.base import DisabledBackend
configure(CONFIG)
jobs = celery.Celery(broker=os.environ["BROKER"])

def refuse(*args, **kwargs):
    raise ConnectionError

@jobs.task(on_failure=refuse)
def bad_handler():
    raise KeyError

@jobs.task(backend=type("Down", (DisabledBackend,), {"mark_as_failure": refuse})(jobs))
def failure_not_stored():
    raise KeyError

@jobs.task(backend=type("Down", (DisabledBackend,), {"mark_as_done": refuse})(jobs))
def result_not_stored():
    pass

@jobs.task
def last():
    log.error("all have run")
"""


def test_a_failure_is_recorded_when_celerys_handling_of_it_fails_too(app):
    names = ["tasks.bad_handler", "tasks.failure_not_stored", "tasks.result_not_stored", "tasks.last"]
    app.config["enable"] = ["celery"]
    app.write("tasks.py", PRELUDE + BROKEN_HANDLING)
    with redis_url(app.root) as app.env["BROKER"]:
        options = "--pool", "threads", "--concurrency", 1, "--without-mingle", "--without-gossip"
        worker = app.spawn("-m", "celery", "-A", "tasks:jobs", "worker", *options)
        try:
            app.run("import tasks\nfor name in sys.argv[1:]: tasks.jobs.send_task(name)", *names)
            wait_for(lambda: b"all have run" in b"".join(app.lines), 90)
        finally:
            worker.terminate()
            finish(worker, None)
    assert [record["task"]["name"] for record in app.records] == names
    for record in app.records[:2]:
        assert record["exception"]["type"] == "ConnectionError"
        assert record["exception"]["context"]["type"] == "KeyError"


def test_an_eager_failure_that_propagates_is_left_to_the_caller(app):
    app.config["enable"] = ["celery"]
    app.run("""
        import celery
        configure(CONFIG)
        @celery.Celery(broker="memory://").task
        def fails(): raise KeyError
        try:
            fails.apply(throw=True)
        except KeyError:
            log.warning("caught")
    """)
    assert app.messages == ["caught"]


JOBS = """
import os, rq, signal
from telemetry_core import log

def fine(name):
    log.info("another job's step")

def look_up(name):
    log.info(f"looking for {name}")
    raise LookupError(f"no user {name}")

def flaky(name):
    raise OSError(name)

def killed(name):
    os.kill(os.getpid(), signal.SIGKILL)

def again(name):
    return rq.Retry(2)

def exits(name):
    os._exit(3)

class Mailer:
    def send(self):
        raise ConnectionError
"""

ENQUEUE = """
import redis, rq, shop.jobs
queue, secret = rq.Queue(connection=redis.Redis.from_url(os.environ["BROKER"])), sys.argv[1]
for name in ("fine", "look_up", "again", secret, *sys.argv[2:]):
    queue.enqueue(f"shop.jobs.{name}", secret, job_id=f"{secret}-{name}")
queue.enqueue("shop.jobs.flaky", secret, retry=rq.Retry(2))
queue.enqueue(shop.jobs.Mailer().send)
"""


@pytest.mark.parametrize(("kind", "deaths"), [("Worker", ["killed", "exits"]), ("SimpleWorker", [])])
def test_each_rq_failure_is_one_event_and_one_issue(app, server, kind, deaths):
    app.send_to(server.dsn, enable=["sentry", "rq"], packages=["shop"])
    app.write("shop/__init__.py", "")
    app.write("shop/jobs.py", JOBS)
    with redis_url(app.root) as app.env["BROKER"]:
        app.run(ENQUEUE, SECRET, *deaths)
        done = app.run(f"""
            import redis, rq
            before = rq.Worker.perform_job
            telemetry = configure(CONFIG)
            rq.{kind}(["default"], connection=redis.Redis.from_url(os.environ["BROKER"])).work(burst=True)
            assert telemetry.flush(30)
            telemetry.close()
            assert rq.Worker.perform_job is before
        """)
    run = outcome(app, server, done.stdout + done.stderr)
    names = [None, *(f"shop.jobs.{name}" for name in ("look_up", "again", "flaky", "Mailer.send", *deaths))]
    assert Counter(event.get("transaction") for event in server.events) == Counter(names)
    assert len({event["fingerprint"][0] for event in server.events}) == len(names)
    assert SECRET.encode() not in server.received
    event = run.by_task["shop.jobs.look_up"]
    assert (error_of(event)["value"], event["tags"]["task.retries"]) == ("no user <*>", "0")
    assert [crumb["message"] for crumb in event["breadcrumbs"]["values"]] == ["looking for <*>"]
    assert levels_of(app, "shop.jobs.flaky") == ["warning", "warning", "error"]
    assert run.by_task["shop.jobs.again"]["tags"]["task.retries"] == "2"
    assert levels_of(app, f"shop.jobs.{SECRET}") == ["error"]
    assert f"LookupError: no user {SECRET}" in run.output


def test_the_task_reaches_opentelemetry(app, server):
    app.config |= {"enable": ["otel"], "plugins": {"otel": {"endpoint": server.url}}}
    source = """
        from telemetry_core.event import Task
        def thumbnail(): ...
        def annotate(event):
            event.task = Task(sys.argv[1], "__main__.thumbnail", sys.argv[1], 2)
        configure(CONFIG)
        with log.unit_of_work(annotate):
            log.error("failed")
    """
    app.run(source, SECRET)
    assert b"__main__.thumbnail" in server.received and b"telemetry_core.task.retries" in server.received
    assert SECRET.encode() not in server.received
