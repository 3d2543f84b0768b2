import threading

import pytest

from support import wait_for
from telemetry_core import Safe, configure, log
from telemetry_core.errors import AssemblyFailed
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import Buffer, FlushPolicy, SafeEvent


class Sinks:
    def __init__(self, *local, remote=()):
        self.local, self.remote = local, remote

    @hookimpl
    def telemetry_local_sinks(self, config):
        return self.local

    @hookimpl
    def telemetry_remote_sinks(self):
        return self.remote


class Memory:
    name, destination = "memory", "here"

    def __init__(self):
        self.events, self.closed = [], 0

    def write(self, event):
        self.events.append(event)

    def send(self, events):
        self.events += events

    def close(self):
        self.closed += 1

    @property
    def messages(self):
        return [event.message for event in self.events]


def plugin(**hooks):
    return type("Plugin", (), {name: staticmethod(hookimpl(hook)) for name, hook in hooks.items()})()


def test_a_raising_sink_harms_nobody_and_is_reported_once(app):
    done = app.run("""
        class Broken:
            def write(self, event):
                raise RuntimeError("kaput")
            @hookimpl
            def telemetry_local_sinks(self):
                return [self]
        telemetry = configure(CONFIG, plugins=[Broken()])
        for i in range(3):
            log.error("real")
        print(telemetry.stats()["Broken"].dropped)
    """)
    assert app.messages == ["real", "sink 'Broken' failed", "real", "real", "events were dropped"]
    assert app.records[1]["exception"]["message"] == "kaput"
    assert done.stderr.count("kaput") == 1
    assert done.stdout == "3\n"


async def asynchronous(config):
    return []


class AsyncSink:
    async def write(self, event):
        pass


@pytest.mark.parametrize(
    ("bad", "expected"),
    [
        (plugin(telemetry_local_sink=lambda config: []), "Did you mean 'telemetry_local_sinks'"),
        (plugin(telemetry_local_sinks=asynchronous), "not async"),
        (plugin(telemetry_local_sinks=lambda cfg: []), "cfg"),
        (plugin(telemetry_local_sinks=lambda: Memory()), "must return a list"),
        (plugin(telemetry_start=lambda: 1 / 0), "ZeroDivisionError"),
        (type("Bare", (), {"telemetry_local_sinks": lambda self: []})(), "lacks the @hookimpl"),
        (Sinks(AsyncSink()), "must not be async"),
        (Sinks(remote=[AsyncSink()]), "lacks 'send'"),
        (Sinks(remote=[Memory(), Memory()]), "same destination"),
        (Memory(), "implements no hook"),
        (Sinks, "Pass an instance"),
    ],
)
def test_a_wrong_plugin_is_refused_and_the_running_pipeline_carries_on(app, bad, expected):
    with configure(app.config):
        with pytest.raises(AssemblyFailed, match=expected):
            configure(app.config, plugins=[bad])
        log.info("still here")
    assert app.messages == ["still here"]


def install(app, name, value, source):
    app.write("extra-1.dist-info/METADATA", "Name: extra\nVersion: 1\n")
    app.write("extra-1.dist-info/entry_points.txt", f"[telemetry_core]\n{name} = {value}\n")
    app.write(f"{value}.py", source)


def test_a_plugin_that_cannot_load_keeps_its_cause_and_says_what_to_install(app):
    install(app, "extra", "extra_plugin", "import missing_dependency")
    done = app.run("""
        log.error("queued")
        try:
            configure(CONFIG | {"enable": ["extra"]})
        except Exception as error:
            print(error.code, type(error.__cause__).__name__, error)
        configure(CONFIG)
    """)
    assert done.stdout.startswith("assembly_failed ModuleNotFoundError")
    assert "Install the package that provides 'missing_dependency'" in done.stdout
    assert app.messages == ["queued"]


def test_a_package_cannot_enable_itself_by_taking_a_built_in_name(app):
    install(app, "jsonl", "impostor", "raise SystemExit('loaded')")
    app.run("configure(CONFIG); log.info('ours')")
    assert app.messages == ["ours"]


def test_a_second_configure_closes_the_first_and_loses_nothing(app):
    stop, ids = threading.Event(), []

    def work():
        while not stop.is_set():
            ids.append(log.info("line"))

    sinks = [Memory() for _ in range(6)]
    configure(app.config, plugins=[Sinks(sinks[0])])
    threads = [threading.Thread(target=work) for _ in range(3)]
    [thread.start() for thread in threads]
    for sink in sinks[1:]:
        telemetry = configure(app.config, plugins=[Sinks(sink)])
    stop.set()
    [thread.join() for thread in threads]
    assert telemetry.close().ok
    assert [sink.closed for sink in sinks] == [1] * 6
    assert (
        sorted(r["id"] for r in app.records) == sorted(e.id for s in sinks for e in s.events) == sorted(ids)
    )


def test_a_sink_that_is_handed_over_again_stays_open(app):
    shared = Sinks(Memory())
    configure(app.config, plugins=[shared])
    configure(app.config, plugins=[shared])
    assert shared.local[0].closed == 0


def test_close_never_raises_and_reports_what_failed(app):
    sink = Memory()
    outcomes = []
    sink.close = outcomes.pop
    report = configure(app.config, plugins=[Sinks(sink)]).close()
    assert not report.ok
    assert (report.error.code, report.error.failures) == (
        "lifecycle_failed",
        [("closing sink 'memory'", "IndexError")],
    )
    outcomes.append("closed")
    assert report.error.retry().ok


def test_the_buffer_flushes_by_count_by_level_by_time_and_at_close(app):
    batches = []

    def start(**policy):
        sink = Buffer(lambda events: batches.append([e.message for e in events]), FlushPolicy(**policy))
        return configure(app.config, plugins=[Sinks(sink)])

    with start(max_entries=2, flush_interval=1000):
        [log.info(text) for text in "abc"]
        log.error("d")
        log.info("e")
        assert batches == [["a", "b"], ["c", "d"]]
    with start(flush_interval=0.01):
        log.info("idle")
        wait_for(lambda: batches[2:] == [["e"], ["idle"]])


def test_the_buffer_keeps_a_failed_batch_up_to_its_capacity(app):
    stored, broken = [], True

    def write(events):
        if broken:
            raise OSError("down")
        stored.extend(event.message for event in events)

    with configure(app.config, plugins=[Sinks(Buffer(write, capacity=2))]) as telemetry:
        [log.info(text) for text in "abc"]
        assert not telemetry.flush()
        stats = telemetry.stats()["buffer"]
        assert (stats.written, stats.pending, stats.dropped) == (0, 2, 1)
        broken = False
    assert stored == ["a", "b", "events were dropped"]


def test_a_remote_sink_is_handed_safe_events_only(app):
    sink = Memory()
    with configure(app.config | {"safe_fields": ["n", "path"]}, plugins=[Sinks(remote=[sink])]) as telemetry:
        log.warning("below remote_level")
        log.error("hunter2", exc=KeyError("hunter2"), n=1, other="hunter2", path=app.root)
        assert telemetry.flush(10)
    (event,) = sink.events
    assert type(event) is SafeEvent
    assert (event.message, event.exception.type, event.fields) == (None, "KeyError", {"n": 1})


class BrokenSplitter:
    def __getattr__(self, name):
        raise RuntimeError("broken")


@pytest.mark.parametrize(
    ("settings", "plugins"),
    [({"disable": ["splitter"]}, []), ({}, [plugin(telemetry_splitter=lambda: BrokenSplitter())])],
)
def test_a_missing_or_broken_splitter_reveals_less(app, settings, plugins):
    with configure(app.config | settings, plugins=plugins):
        log.error(Safe("attested"), exc=type("hunter2", (KeyError,), {})("x"), n=Safe(1))
    (safe,) = [record["safe"] for record in app.records if "safe" in record]
    assert (safe["message"], safe["fields"]) == (None, {})
    assert safe["exception"] == {"type": "KeyError", "message": None, "frames": []}


def test_a_mask_sees_the_error_of_a_plugin_that_fails(app):
    hooks = plugin(
        telemetry_facts=lambda exception: {"n": int(str(exception))},
        telemetry_mask=lambda text: text.replace("jane", "***"),
    )
    with configure(app.config, plugins=[hooks]):
        log.error("failed", exc=ValueError("for jane"))
    fault, _ = app.records
    assert fault["exception"]["message"].endswith("'for ***'")


def test_a_mask_is_not_called_while_a_failed_sink_is_reported(app):
    class Failing:
        def write(self, event):
            raise OSError("the sink's own words")

    seen = []
    hooks = plugin(
        telemetry_local_sinks=lambda: [Failing()], telemetry_mask=lambda text: seen.append(text) or text
    )
    with configure(app.config, plugins=[hooks]):
        log.info("control")
    assert seen == ["control"]
    assert app.records[1]["exception"]["message"] == "the sink's own words"


def test_hooks_add_a_trace_and_facts_and_mask_text(app):
    hooks = plugin(
        telemetry_trace=lambda: ("a" * 32, "b" * 16),
        telemetry_facts=lambda exception: {"query": "SELECT hunter2", "state": Safe("42P01")},
        telemetry_mask=lambda text: text.replace("hunter2", "***"),
    )
    with configure(app.config, plugins=[plugin(telemetry_facts=lambda: 1 / 0), hooks]):
        log.error("pw hunter2", exc=ValueError("hunter2"), deep={"a": ["hunter2"]})
    record = app.records[-1]
    assert b"hunter2" not in app.lines[-1]
    assert record["exception"]["facts"] == {"query": "SELECT ***", "state": "42P01"}
    assert record["safe"]["exception"]["facts"] == {"state": "42P01"}
    assert record["trace_id"] == record["safe"]["trace_id"] == "a" * 32
