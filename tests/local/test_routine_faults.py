"""Faults and interruptions while a message joins its batch."""

import pytest

BETWEEN_BATCHES = """
    from telemetry_plugins.jsonl import journal

    telemetry = configure(CONFIG | {"plugins": {"jsonl": {"max_entries": 2, "flush_interval": 600}}})
    log.info("one")
    log.info("two")

    def fail_once(fault):
        def has_room(path):
            journal.has_room = real
            raise fault

        real, journal.has_room = journal.has_room, has_room
"""


@pytest.mark.parametrize("fault", ["RuntimeError", "ValueError", "MemoryError"])
def test_a_fault_at_the_start_of_a_batch_is_reported_and_doubles_nothing(app, fault):
    result = app.run(BETWEEN_BATCHES + f"    fail_once({fault}('refused'))\n    log.info('three')\n")
    assert app.messages.count("three") == 1
    assert f"sink 'jsonl' failed: {fault}: refused" in result.stderr


def test_a_batch_whose_start_was_interrupted_is_still_flushed(app):
    source = """
    fail_once(KeyboardInterrupt)
    try:
        log.info("three")
    except KeyboardInterrupt:
        print(telemetry.flush(), flush=True)
    os._exit(0)
    """
    assert app.run(BETWEEN_BATCHES + source).stdout == "True\n"
    assert app.messages == ["one", "two", "three"]


def test_a_message_needs_no_caller_and_no_working_directory(app):
    app.run("""
        import atexit

        configure(CONFIG | {"plugins": {"jsonl": {"flush_interval": 600}}})
        atexit.register(log.info, "without a caller")
        log.info("one")
        if sys.platform != "win32":
            os.mkdir("gone")
            os.chdir("gone")
            os.rmdir("../gone")
        log.info("two")
        os.chdir(CONFIG["directory"])
    """)
    assert app.messages == ["one", "two", "without a caller"]


def test_no_message_is_doubled_when_the_stack_is_nearly_full(app):
    result = app.run("""
        configure(CONFIG | {"plugins": {"jsonl": {"max_entries": 2, "flush_interval": 600}}})

        def log_with_room(room, number):
            depth, frame = 0, sys._getframe()
            while frame := frame.f_back:
                depth += 1
            sys.setrecursionlimit(depth + 4 + room)
            try:
                return log.info(f"step {room} {number}")
            except RecursionError:
                return None
            finally:
                sys.setrecursionlimit(1000)

        for room in range(25):
            for number in range(4):
                log.info("with room")
                for more in range(number):
                    if log_with_room(room, 10 * number + more):
                        print(f"step {room} {10 * number + more}")
    """)
    steps = [message for message in app.messages if message.startswith("step")]
    assert len(steps) == len(set(steps))
    assert set(steps) >= set(result.stdout.splitlines()) >= {"step 24 10"}


def test_each_message_has_its_own_time_directory_and_day(app):
    app.config["plugins"] = {"jsonl": {"flush_interval": 600, "retention": {"max_days": 100_000}}}
    moments = {
        -1_000_001: "2026-12-31T23:59:58.999999Z",
        -1_000_000: "2026-12-31T23:59:59.000000Z",
        -999_958: "2026-12-31T23:59:59.000042Z",
        0: "2027-01-01T00:00:00.000000Z",
        7: "2027-01-01T00:00:00.000007Z",
        -1: "2026-12-31T23:59:59.999999Z",
    }
    (app.root / "100%s %b").mkdir()
    source = """
        from telemetry_core._capture import event as stamps

        configure(CONFIG | {"version": "1%d"})
        home = os.getcwd()
        for moment in map(int, sys.argv[1:]):
            stamps.time_ns = lambda: (1_798_761_600_000_000 + moment) * 1000
            for place in (".", "100%s %b"):
                os.chdir(os.path.join(home, place))
                log.info("%s done", moment=moment, place=place)
    """
    app.run(source, *moments)
    assert len(app.records) == 2 * len(moments)
    for record in app.records:
        assert (record["message"], record["version"]) == ("%s done", "1%d")
        assert record["timestamp"] == moments[record["fields"]["moment"]]
        assert (app.root / record["fields"]["place"]).samefile(record["cwd"])
    assert [len(file.read_bytes().splitlines()) for file in sorted(app.directory.glob("logs/*"))] == [8, 4]


def test_messages_that_fill_the_journal_before_the_batch_is_full_all_outlive_a_kill(app):
    source = """
        configure(CONFIG | {"plugins": {"jsonl": {"flush_interval": 600, "max_entries": 500}}})
        for n in range(450):
            log.info("x" * 900, n=n, text="y" * 900)
        os._exit(0)
    """
    app.run(source)
    assert 0 < len(app.lines) < 450
    app.run("configure(CONFIG)")
    assert [record["fields"]["n"] for record in app.records] == list(range(450))


@pytest.mark.parametrize("steps", [1, 19, 20, 21, 40, 41, 100])
def test_an_error_has_the_latest_twenty_breadcrumbs_and_a_task_leaves_none_to_its_parent(app, steps):
    source = """
        from contextvars import copy_context

        configure(CONFIG | {"safe_fields": ["n"]})
        for n in range(2 * int(sys.argv[1])):
            log.info("step", n=n)
            copy_context().run(log.info, "in a task", n=-1)
            if (n + 1) % int(sys.argv[1]) == 0:
                log.error("failed")
    """
    app.run(source, steps)
    trails = [record["safe"]["breadcrumbs"] for record in app.records if "safe" in record]
    found = [[crumb["fields"]["n"] for crumb in trail] for trail in trails]
    assert found == [list(range(steps))[-20:], list(range(2 * steps))[-20:]]


INTERRUPTED = """
    telemetry = configure(CONFIG | {"plugins": {"jsonl": {"flush_interval": 600}}})
    log.info("0")

    def ctrl_c(frame, event, function):
        if event == "c_return" and frame.f_code.co_name == "write" and function.__name__ == sys.argv[1]:
            raise KeyboardInterrupt

    try:
        sys.setprofile(ctrl_c)
        log.info("1")
    except KeyboardInterrupt:
        print("interrupted", flush=True)
    log.info("2")
    log.info("3")

    def write_and_die(fd, data, write=os.write):
        write(fd, data)
        os._exit(0)

    os.write = write_and_die
    telemetry.flush()
"""


@pytest.mark.parametrize("after", ["append", "write"])
def test_a_ctrl_c_between_the_batch_and_the_journal_and_then_a_kill_double_nothing(app, after):
    assert app.run(INTERRUPTED, after).stdout == "interrupted\n"
    app.run("configure(CONFIG)")
    assert app.messages == ["0", "1", "2", "3"]


def test_the_trail_does_not_keep_the_module_that_logged_alive(app):
    done = app.run("""
        import gc, importlib.util, weakref

        class Loader:
            def create_module(self, spec): pass
            def exec_module(self, module):
                self.module = module
                exec("from telemetry_core import log; log.info('loaded')", vars(module))

        configure(CONFIG | {"plugins": {"jsonl": {"flush_interval": 600}}})
        log.info("starts the timer")
        spec = importlib.util.spec_from_loader("plugin", Loader())
        spec.loader.exec_module(importlib.util.module_from_spec(spec))
        module = weakref.ref(spec.loader.module)
        del spec
        gc.collect()
        print(module())
    """)
    assert (done.stdout, app.messages[-1]) == ("None\n", "loaded")
