"""No harm to the host, and no loss through its habits."""

import asyncio
import sys

from support import wait_for
from support.server import Reply, free_port
from telemetry_core import configure, log
from telemetry_core.testing import capture


def test_finalizers_that_the_collector_runs_on_the_sender_thread_are_the_hosts(app):
    done = app.run("""
        import gc, logging
        class Cycle:
            def __init__(self):
                self.me = self
            def __del__(self):
                logging.error("finalizer")
        class Collecting:
            name = destination = "sink"
            def send(self, events):
                gc.collect()
                print(events[0].message)
            @hookimpl
            def telemetry_remote_sinks(self):
                return [self]
        telemetry = configure(CONFIG, plugins=[Collecting()])
        gc.disable()
        Cycle()
        log.error("first")
        assert telemetry.flush(30)
    """)
    assert done.stdout.split() == app.messages == ["first", "finalizer"]


def test_a_crash_inside_a_with_block_is_recorded(app):
    app.run("with configure(CONFIG): raise RuntimeError('crash')", status=1)
    assert [(record["level"], record["handled"]) for record in app.records] == [("critical", False)]


def test_a_crash_after_an_interactive_console_is_recorded_and_a_typo_in_it_is_not(app):
    process = app.start("import code; configure(CONFIG); code.interact(); raise RuntimeError('crash')")
    process.communicate("typo\n")
    assert [record["exception"]["message"] for record in app.records] == ["crash"]


def test_a_closed_socket_does_not_kill_a_host_that_restored_sigpipe(app):
    app.run("""
        import socket
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        class Broken:
            name = destination = "sink"
            def send(self, events):
                ours, theirs = socket.socketpair()
                theirs.close()
                ours.send(b"x")
            @hookimpl
            def telemetry_remote_sinks(self):
                return [self]
        configure(CONFIG, plugins=[Broken()])
        log.error("x")
    """)
    assert app.records[-1]["exception"]["type"] == "BrokenPipeError"


def test_what_a_signal_handler_raises_reaches_the_host(app):
    done = app.run("""
        import logging
        def expire(*_):
            raise TimeoutError("the job's time is up")
        signal.signal(signal.SIGALRM, expire)
        configure(CONFIG | {"plugins": {"jsonl": {"max_entries": 50}}})
        log.error("warm"), log.info("warm")
        for attempt in range(200):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0005 + attempt / 100_000)
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    log.info("working", items=[object()])
                time.sleep(0.01)
                print("swallowed")
            except TimeoutError:
                pass
    """)
    assert (done.stdout, done.stderr) == ("", "")


def test_a_broken_stderr_does_not_change_the_exit_status(app):
    with open("/dev/full", "w") as full:
        app.run("log.error('printed at exit')", stderr=full)


def test_workers_that_cannot_write_still_send_and_report(app, server):
    app.send_to(server.dsn, directory=str(app.write("a-file", "") / "state"))
    done = app.run("""
        import multiprocessing
        telemetry = configure(CONFIG)
        log.error("parent")
        for _ in range(3):
            worker = multiprocessing.get_context("fork").Process(target=log.error, args=("worker",))
            worker.start(), worker.join()
    """)
    assert server.occurrences == 4
    assert done.stderr.count("did not reach sink 'jsonl'") == 4


def test_a_handler_that_looks_for_the_caller_finds_the_same_one(app):
    done = app.run("""
        import logging
        class Intercept(logging.Handler):
            def emit(self, record):
                frame = sys._getframe(1)
                while frame.f_code.co_filename == logging.__file__:
                    frame = frame.f_back
                print(frame.f_code.co_name)
        logging.root.addHandler(Intercept())
        configure(CONFIG)
        logging.error("x")
    """)
    assert done.stdout == "<module>\n"


def test_one_context_object_can_be_shared_by_tasks():
    shared = log.context(part="db")

    async def request(user):
        with log.context(user=user):
            with shared:
                await asyncio.sleep(0)
            log.info(user)

    async def both():
        await asyncio.gather(request("ann"), request("bob"))

    with capture("app") as seen:
        asyncio.run(both())
    assert [event.fields for event in seen.events] == [{"user": "ann"}, {"user": "bob"}]


def test_a_stray_file_in_the_outbox_is_no_event(app, server):
    app.send_to(server.dsn)
    telemetry = configure(app.config)
    log.error("x")
    assert telemetry.flush(30)
    (lock,) = app.directory.glob("outbox/*/*/lock")
    lock.with_name("._1.v1.json").touch()
    assert telemetry.flush(30)
    wait_for(lambda: not telemetry._pipeline.senders[0].worker._running.locked())


def test_flush_tells_of_a_drop_once(app, server):
    server.script = [Reply(400)]
    app.send_to(server.dsn)
    telemetry = configure(app.config)
    log.error("x")
    assert [telemetry.flush(30), telemetry.flush(30)] == [False, True]


def test_a_fork_during_an_outage_finds_no_thread_and_sending_goes_on_afterwards(app):
    app.send_to(f"http://key@127.0.0.1:{free_port()}/1")
    done = app.run(
        """
        os.register_at_fork(before=lambda: print(len(sys._current_frames())))  # runs after ours
        telemetry = configure(CONFIG)
        log.error("x")
        telemetry.flush(0.2)
        if os.fork() == 0:
            os._exit(0)
        print(telemetry._pipeline.senders[0].worker._running.locked())
        """,
        env={"PYTHONWARNINGS": "always", "PYTHONUNBUFFERED": "1"},
    )
    assert done.stdout == "1\nTrue\n"
    # These two count threads only after the fork, when the sender has already been started again.
    assert done.stderr.startswith("telemetry-core: 1 event waits") or sys.version_info[:2] in (
        (3, 12),
        (3, 13),
    )
