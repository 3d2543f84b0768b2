"""However a process ends, no line is lost, doubled or invalid."""

import json
import signal

import pytest

from support.app import finish
from telemetry_core import configure

NUMBERS = [str(n) for n in range(120)]


@pytest.mark.parametrize(
    ("ending", "status"),
    [("pass", 0), ("sys.exit(4)", 4), ("1 / 0", 1), ("signal.raise_signal(signal.SIGINT)", -signal.SIGINT)],
)
def test_an_orderly_end_writes_everything(app, ending, status):
    app.config["plugins"] = {"jsonl": {"max_entries": 50}}
    app.run(f"configure(CONFIG)\nfor n in range(120): log.info(str(n))\n{ending}", status=status)
    assert app.messages == NUMBERS + ["uncaught exception"] * (status == 1)
    assert list(app.directory.glob("journals/*")) == []


def test_exit_handlers_that_run_after_ours_and_late_finalizers_are_still_heard(app, server):
    app.send_to(server.dsn)
    script = """
        import atexit, json, os
        atexit.register(lambda: (log.info("handler"), log.error("handler failed")))
        from telemetry_core import configure, log
        class Late:
            def __del__(self, error=log.error):
                error("finalizer")
        late = Late()
        configure(json.loads(os.environ["TEST_CONFIG"]))
    """
    assert app.python(app.write("late.py", script)).stderr == ""
    assert app.messages == ["handler", "handler failed", "finalizer"]
    assert [event["logentry"]["formatted"] for event in server.events] == ["handler failed"]
    assert len(app.outbox) == 1


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM),
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
        ("os._exit(5)", 5),
        ("import ctypes; ctypes.string_at(0)", -signal.SIGSEGV),
    ],
)
def test_a_sudden_end_has_written_the_error_and_the_next_start_restores_the_rest(app, ending, status):
    app.run(
        f"""
        import resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        handlers = lambda: [signal.getsignal(number) for number in signal.valid_signals()]
        before = handlers()
        configure(CONFIG | {{"plugins": {{"jsonl": {{"flush_interval": 1000, "max_entries": 50}}}}}})
        for n in range(120):
            (log.error if n == 110 else log.info)(str(n))
        assert handlers() == before
        {ending}
        """,
        status=status,
    )
    assert app.messages == NUMBERS[:111]
    for _ in range(2):
        app.run("configure(CONFIG)")
        assert app.messages == NUMBERS
    assert list(app.directory.glob("journals/*")) == []


def test_a_running_processs_journal_is_left_alone(app):
    app.config["plugins"] = {"jsonl": {"flush_interval": 1000}}
    running = app.start("configure(CONFIG); log.info('buffered'); print(flush=True); sys.stdin.read()")
    running.stdout.readline()
    configure(app.config).close()
    assert app.messages == []
    finish(running)
    assert app.messages == ["buffered"]


def test_random_kills_lose_and_double_nothing(app):
    """Each writer counts its finished calls in shared memory, and is killed at a random moment."""
    done = app.run("""
        import mmap, random, struct
        configure(CONFIG).close()
        chance, counter = random.Random(4), mmap.mmap(-1, 8)
        for writer in range(100):
            counter[:] = bytes(8)
            if (pid := os.fork()) == 0:
                configure(CONFIG | {"plugins": {"jsonl": {"max_entries": 7}}})
                for n in range(1, 10**9):
                    log.info("x" * chance.randrange(3000), writer=writer, n=n)
                    counter[:] = struct.pack("Q", n)
            while counter[:] == bytes(8):
                time.sleep(0.001)
            time.sleep(chance.random() / 500)
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            print(*struct.unpack("Q", counter))
        configure(CONFIG)
    """)
    seen = {}
    for line in app.lines:
        if line.endswith(b"}}"):  # a kill can tear a line, which is then written again whole
            fields = json.loads(line)["fields"]
            seen.setdefault(fields["writer"], []).append(fields["n"])
    for writer, finished in enumerate(map(int, done.stdout.split())):
        assert seen[writer] in (list(range(1, finished + 1)), list(range(1, finished + 2)))
    assert len(seen) == 100


@pytest.mark.parametrize("written", [0, 1, 150, 400, -1, None])
def test_a_kill_in_the_middle_of_a_write_is_repaired(app, written):
    app.run(
        f"""
        configure(CONFIG)
        log.error("0")
        log.info("1"), log.info("2")
        def die(fd, data, write=os.write):
            write(fd, data[:{written}])
            os._exit(0)
        os.write = die
        log.error("3")
        """
    )
    app.run("configure(CONFIG); log.info('4')")
    whole = [json.loads(line)["message"] for line in app.lines if line.endswith(b"}")]
    assert whole == list("01234")
    assert len(app.lines) - len(whole) == (written in (1, 150, 400))


def test_an_error_in_the_last_finalizer_still_gets_its_safe_form(app):
    done = app.run("""
        configure(CONFIG)
        log.error("first")
        class Late:
            def __del__(self): log.error("late")
        late = Late()
    """)
    assert (done.stderr, [record["safe"]["message"] for record in app.records]) == ("", ["first", "late"])
