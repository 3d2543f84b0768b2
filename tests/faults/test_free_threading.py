"""What changes without the GIL: threads run at once, and inherit their creator's context variables."""

import sys
import sysconfig

import pytest

needs_no_gil = pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="there is a GIL")
needs_inheritance = pytest.mark.skipif(sys.version_info < (3, 14), reason="no thread inherits a context")
INHERIT = {"PYTHON_THREAD_INHERIT_CONTEXT": "1"}


@needs_no_gil
def test_nothing_that_the_pipeline_imports_turns_the_gil_on(app, server):
    app.send_to(server.dsn)
    done = app.run("""
        telemetry = configure(CONFIG)
        log.error("failed", exc=ValueError())
        print(telemetry.flush(30), sys._is_gil_enabled())
    """)
    assert (done.stdout, done.stderr) == ("True False\n", "")


def test_every_event_that_a_stuck_sink_misses_is_counted(app):
    done = app.run("""
        entered, leave = threading.Event(), threading.Event()
        class Stuck:
            name = "stuck"
            def write(self, event):
                entered.set()
                leave.wait()
            @hookimpl
            def telemetry_local_sinks(self):
                return [self]
        def work():
            for _ in range(50_000):
                log.info("line")
        telemetry = configure(CONFIG, plugins=[Stuck()])
        threading.Thread(target=log.info, args=("first",), daemon=True).start()
        entered.wait()
        for _ in range(10_000):  # as many as may wait
            log.info("line")
        threads = [threading.Thread(target=work) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        print(telemetry.stats()["stuck"].dropped, flush=True)
        os._exit(0)
    """)
    assert done.stdout == "200000\n"


@needs_inheritance
def test_our_threads_do_not_take_on_the_fields_of_the_call_that_woke_them(app):
    source = """
        class Noisy:
            name = destination = "noisy"
            def send(self, events):
                log.warning("sending")
            @hookimpl
            def telemetry_remote_sinks(self):
                return [self]
        telemetry = configure(CONFIG, plugins=[Noisy()])
        with log.context(user="jane"):
            log.error("failed")
            assert telemetry.flush(30)
    """
    app.run(source, env=INHERIT)
    assert {r["message"]: r.get("fields") for r in app.records} == {
        "failed": {"user": "jane"},
        "sending": None,
    }


@needs_inheritance
def test_errors_are_sent_from_a_pool_whose_thread_a_sink_happened_to_start(app):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        pool, sent = ThreadPoolExecutor(1), []
        class Pooled:
            name = destination = "pooled"
            def send(self, events):
                pool.submit(sent.extend, events).result()
            @hookimpl
            def telemetry_remote_sinks(self):
                return [self]
        telemetry = configure(CONFIG, plugins=[Pooled()])
        log.error("on the main thread")
        assert telemetry.flush(30)
        pool.submit(log.error, "in the pool").result()
        print(telemetry.flush(30), len(sent))
    """
    assert app.run(source, env=INHERIT).stdout == "True 2\n"


@needs_no_gil
def test_what_a_sink_logs_stays_local_while_another_thread_collects_garbage(app):
    done = app.run("""
        import gc
        collecting, logged = threading.Event(), threading.Event()
        class Cycle:
            def __init__(self):
                self.me = self
            def __del__(self):
                collecting.set()
                logged.wait()
        class Noisy:
            name = destination = "noisy"
            def send(self, events):
                print(*[event.message for event in events])
                if not logged.is_set():
                    collecting.wait()
                    log.error("sending")
                    logged.set()
            @hookimpl
            def telemetry_remote_sinks(self):
                return [self]
        telemetry = configure(CONFIG, plugins=[Noisy()])
        gc.disable()
        log.error("real")
        Cycle()
        gc.collect()
        assert telemetry.flush(30)
    """)
    assert (done.stdout, app.messages) == ("real\n", ["real", "sending"])
