"""Log calls at awkward moments."""

import collections

import pytest

from telemetry_core import configure, log
from telemetry_core.hooks import hookimpl


def test_logging_from_a_signal_handler_that_interrupts_log_calls(app, server):
    app.send_to(server.dsn)
    done = app.run("""
        CONFIG["plugins"]["jsonl"] = {"max_entries": 50}
        configure(CONFIG)
        ids = []
        def handler(*_):
            ids.append((log.info if len(ids) % 2 else log.error)("handler"))
            signal.setitimer(signal.ITIMER_REAL, 0.0003)
        signal.signal(signal.SIGALRM, handler)
        handler()
        while len(ids) < 30_000:
            ids.append((log.info if len(ids) % 100 else log.error)("main"))
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        print(*ids)
    """)
    assert sorted(record["id"] for record in app.records) == sorted(done.stdout.split())
    assert app.messages.count("handler") > 20
    assert done.stderr == ""


def test_an_error_from_a_handler_that_interrupts_a_sink_is_written_before_the_call_returns(app):
    app.run("""
        class Interrupted:
            def write(self, event):
                signal.raise_signal(signal.SIGTERM)
            @hookimpl
            def telemetry_local_sinks(self):
                return [self]
        signal.signal(signal.SIGTERM, lambda *_: (log.error("terminated"), os._exit(0)))
        configure(CONFIG, plugins=[Interrupted()])
        log.info("working")
    """)
    assert app.messages == ["terminated"]
    app.run("configure(CONFIG)")
    assert sorted(app.messages) == ["terminated", "working"]


def test_a_keyboard_interrupt_in_the_middle_of_a_call(app):
    done = app.run("""
        import random
        configure(CONFIG | {"plugins": {"jsonl": {"max_entries": 3}}})
        log.error("warm", n=-1)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        chance, finished, n = random.Random(1), [], 0
        for _ in range(1500):
            try:
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, 3e-4))
                while True:
                    n += 1
                    (log.info if n % 9 else log.error)("line", n=n)
                    finished.append(n)
            except KeyboardInterrupt:
                pass
        other = threading.Thread(target=log.info, args=("last",), kwargs={"n": 0})  # is any lock left held?
        other.start(), other.join()
        print(*finished)
    """)
    counts = collections.Counter(record["fields"]["n"] for record in app.records)
    assert set(counts.values()) == {1}
    assert {0, *map(int, done.stdout.split())} <= set(counts)
    assert done.stderr == ""


def test_logging_from_finalizers_that_the_collector_runs_at_any_moment(app):
    app.run("""
        import gc
        configure(CONFIG)
        class Cycle:
            def __init__(self):
                self.me = self
            def __del__(self):
                log.error("finalized")
        gc.set_threshold(5)
        for n in range(1000):
            Cycle()
            log.warning("main", items=[[n]] * (n % 7))
        gc.collect()
    """)
    assert collections.Counter(app.messages) == {"main": 1000, "finalized": 1000}


class Talkative:
    def __init__(self, times):
        self.times, self.inside, self.seen = times, False, []

    def write(self, event):
        assert not self.inside
        self.inside = True
        self.seen.append(event.message)
        for _ in range(self.times(event)):
            log.error("from a sink")
        self.inside = False

    @hookimpl
    def telemetry_local_sinks(self):
        return [self]


def test_a_sink_may_log_and_is_not_re_entered(app):
    sink = Talkative(lambda event: event.message == "first")
    with configure(app.config, plugins=[sink]):
        log.info("first")
        log.info("second")
    assert sink.seen == ["first", "from a sink", "second"]
    assert sorted(app.messages) == sorted(sink.seen)


@pytest.mark.parametrize(("sinks", "times"), [(1, 1), (1, 2), (2, 1)])
def test_sinks_that_log_on_every_write_do_not_loop(app, sinks, times):
    plugins = [Talkative(lambda event: times) for _ in range(sinks)]
    with configure(app.config, plugins=plugins):
        log.info("first")
        settled = len(plugins[0].seen)
        log.info("second")
    assert plugins[0].seen[settled:] == ["second"]
    assert {"first", "second"} <= set(app.messages)


def test_logging_from_a_repr_a_str_and_a_hook(app):
    class Chatty(Exception):
        def __str__(self):
            log.error(self)
            return "chatty"

    class Hook:
        @hookimpl
        def telemetry_facts(self, exception):
            if isinstance(exception, KeyError):
                log.error(KeyError("in a hook"))

    class Value:
        def __repr__(self):
            log.info("in repr", me=self)
            return "chatty"

    with configure(app.config, plugins=[Hook()]):
        log.info("field", value=Value())
        log.error("exception", exc=Chatty())
        log.error("hook", exc=KeyError())
    by_message = {record["message"]: record for record in app.records}
    assert by_message["field"]["fields"] == {"value": "chatty"}
    assert by_message["exception"]["exception"]["message"] == "chatty"
    assert {"in repr", "'in a hook'", "hook"} <= set(by_message)
    assert len(app.records) < 30


def test_a_sink_that_waits_for_a_thread_that_logs_does_not_deadlock(app):
    app.run("""
        class Waiting:
            def write(self, event):
                if event.message == "outer":
                    thread = threading.Thread(target=log.info, args=("inner",))
                    thread.start(), thread.join()
            @hookimpl
            def telemetry_local_sinks(self):
                return [self]
        configure(CONFIG, plugins=[Waiting()])
        log.info("outer")
    """)
    assert app.messages == ["outer", "inner"]
