"""Forks, workers and many writers."""

import collections

import pytest

from support import wait_for
from support.app import finish
from support.server import Server, free_port


def test_a_fork_with_a_full_buffer_doubles_nothing_and_warns_of_no_thread(app):
    done = app.run(
        """
        from telemetry_core.sinks import Buffer
        class Custom:
            @hookimpl
            def telemetry_local_sinks(self):
                return [Buffer(lambda events: os.write(1, "".join(e.message + " " for e in events).encode()))]
        configure(CONFIG, plugins=[Custom()])
        log.info("before")
        if os.fork() == 0:
            log.info("child")
            os._exit(0)
        os.wait()
        log.info("parent")
        """,
        env={"PYTHONWARNINGS": "always"},
    )
    assert app.messages == done.stdout.split() == ["before", "child", "parent"]
    assert len({record["id"] for record in app.records}) == 3
    assert app.records[0]["pid"] == app.records[2]["pid"] != app.records[1]["pid"]
    assert done.stderr == ""


def test_a_fork_while_other_threads_are_inside_the_sinks(app):
    # Without the GIL, the threads can outgrow the default allowance, and the first children's lines would go.
    app.config["plugins"] = {"jsonl": {"max_entries": 50, "retention": {"max_megabytes": 100_000}}}
    app.run("""
        configure(CONFIG)
        def work():
            while running:
                log.info("thread")
        running = True
        threads = [threading.Thread(target=work) for _ in range(2)]
        [t.start() for t in threads]
        for n in range(20):
            if (pid := os.fork()) == 0:
                log.error("child")
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0
        running = False
    """)
    records = app.records
    assert sum(record["message"] == "child" for record in records) == 20
    assert len({record["id"] for record in records}) == len(records)


def test_a_fork_while_a_stuck_sink_holds_the_lock(app):
    app.run("""
        entered, leave, parent = threading.Event(), threading.Event(), os.getpid()
        class Stuck:
            def write(self, event):
                if event.message == "stuck":
                    entered.set()
                    leave.wait()
            @hookimpl
            def telemetry_local_sinks(self):
                return [self]
        configure(CONFIG, plugins=[Stuck()])
        threading.Thread(target=log.info, args=("stuck",)).start()
        entered.wait()
        if os.fork() == 0:
            log.info("child")
            os._exit(0)
        os.wait()
        log.info("deferred")
        log.error("urgent")
        leave.set()
    """)
    assert sorted(app.messages) == ["child", "deferred", "stuck", "urgent"]


WORKERS = """
    import multiprocessing

    def start_worker():
        if sys.argv[1] != "fork":
            configure(CONFIG)

    def job(n):
        log.info("job", n=n)
        log.error("job failed", n=n)
        log.info("job over", n=n)

    def process(n, ready=None):
        start_worker()
        job(n)
        if ready:
            ready.send(True)
            time.sleep(100)

    if __name__ == "__main__":
        telemetry = configure(CONFIG)
        log.info("parent", n=-1)
        context = multiprocessing.get_context(sys.argv[1])
        with context.Pool(2, initializer=start_worker) as pool:  # leaving the block terminates the workers
            pool.map(job, range(4))
        ours, theirs = context.Pipe()
        finishing = context.Process(target=process, args=(4,))
        terminated = context.Process(target=process, args=(5, theirs))
        finishing.start(), terminated.start()
        ours.recv()
        terminated.terminate()
        finishing.join(), terminated.join()
        print(flush=True)
        sys.stdin.read()
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_lose_nothing_and_the_parent_sends_what_they_leave(app, method):
    port = free_port()
    app.send_to(f"http://key@127.0.0.1:{port}/1")
    parent = app.start(WORKERS, method)
    parent.stdout.readline()
    wait_for(lambda: len(app.outbox) == 6)
    with Server(port) as server:
        wait_for(lambda: not app.outbox and server.occurrences == 6)
        finish(parent)
    expected = [("parent", -1)] + [(text, n) for n in range(6) for text in ("job", "job failed", "job over")]
    records = [record for record in app.records if "logger" not in record]
    assert sorted((record["message"], record["fields"]["n"]) for record in records) == sorted(expected)
    assert sorted(e["event_id"] for e in server.events) == sorted(r["id"] for r in records if "safe" in r)
    assert {event["logentry"]["formatted"] for event in server.events} == {"job failed"}
    assert list(app.directory.glob("journals/*")) == []


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_without_a_pipeline_prints_its_errors(app, method):
    done = app.run(
        """
        import multiprocessing
        def job():
            log.error("nobody listens")
        if __name__ == "__main__":
            multiprocessing.get_context(sys.argv[1]).Process(target=job).start()
        """,
        method,
    )
    assert done.stderr.count("nobody listens") == 1


def test_eight_processes_of_sixteen_threads_with_long_lines_across_a_roll_and_midnight(app):
    app.config["plugins"] = {
        "jsonl": {"max_entries": 50, "retention": {"max_file_megabytes": 5, "max_days": 100_000}}
    }
    source = """
        import itertools
        from telemetry_core._capture import event as core
        ticks = itertools.count(-80)
        core.time_ns = lambda: 1_798_761_600 * 10**9 + next(ticks) * 1000  # 2027-01-01, less 80 microseconds
        configure(CONFIG)
        print(flush=True)
        sys.stdin.readline()
        def work(thread):
            for n in range(10):
                log.info("x" * (100_000 if n % 3 == 0 else 10), writer=f"{os.getpid()}-{thread}", n=n)
        for thread in range(16):
            threading.Thread(target=work, args=(thread,)).start()
    """
    writers = [app.start(source, name=f"writer{n}.py") for n in range(8)]
    [writer.stdout.readline() for writer in writers]
    [print(file=writer.stdin, flush=True) for writer in writers]
    assert [finish(writer).stderr for writer in writers] == [""] * 8
    seen = collections.defaultdict(list)
    for record in app.records:
        seen[record["fields"]["writer"]].append(record["fields"]["n"])
    assert list(seen.values()) == [list(range(10))] * 128
    files = list(app.directory.glob("logs/*"))
    assert {"2026-12-31.jsonl", "2026-12-31.1.jsonl", "2027-01-01.1.jsonl"} <= {file.name for file in files}
    for file in files:
        assert file.stat().st_size < 5_400_000
        assert all(
            f'"timestamp":"{file.name[:10]}'.encode() in line for line in file.read_bytes().splitlines()
        )


def test_a_suspended_writer_that_holds_the_file_lock_does_not_stop_the_others(app):
    app.run("""
        import fcntl, glob
        configure(CONFIG)
        log.error("first")
        holder = open(glob.glob(CONFIG["directory"] + "/logs/*")[0])
        fcntl.flock(holder, fcntl.LOCK_EX)
        for _ in range(500):
            log.error("next")
    """)
    assert len(app.records) == 501


@pytest.mark.parametrize("inside", ["_build_shared", "_review", "installation_id", "_find_imported"])
def test_a_child_logs_errors_though_another_thread_was_amid_one_at_the_fork(app, server, inside):
    app.send_to(server.dsn, installation_id=True, packages=["__main__"])
    source = """
        import faulthandler

        class Reviewer:
            @hookimpl
            def telemetry_before_send(self, event):
                return event

        def pause(frame, event, _):
            if event == "call" and frame.f_code.co_name == sys.argv[1] and not there.is_set():
                there.set()
                forked.wait(30)

        def fail(profile):
            sys.setprofile(profile)
            log.error("failed")

        configure(CONFIG, plugins=[Reviewer()]).prepare()
        there, forked = threading.Event(), threading.Event()
        threading.Thread(target=fail, args=(pause,)).start()
        assert there.wait(30)
        if (pid := os.fork()) == 0:
            faulthandler.dump_traceback_later(20, exit=True)
            fail(None)
            os._exit(0)
        forked.set()
        print(os.waitpid(pid, 0)[1])
    """
    assert app.run(source, inside).stdout == "0\n"
    assert app.messages == ["failed", "failed"]


@pytest.mark.parametrize(
    "first",
    ["pass", "telemetry.flush()", "telemetry.stats()", "configure(CONFIG)", "os.fork() or os._exit(0)"],
)
def test_a_fork_that_runs_no_hook_is_noticed_once_by_many_threads(app, first):
    # So that no thread runs at the fork. One that waits on a lock can break the interpreter in the child.
    app.config["plugins"] = {"jsonl": {"max_entries": 1}}
    done = app.run(f"""
        import ctypes
        class Counting:
            def write(self, event): pass
            def after_fork(self):
                time.sleep(0.05)  # the other threads arrive meanwhile
                os.write(1, b"%d " % os.getpid())
            @hookimpl
            def telemetry_local_sinks(self): return [self]
        telemetry = configure(CONFIG, plugins=[Counting()])
        log.info("before")
        if (child := ctypes.PyDLL(None).fork()) == 0:
            {first}
            threads = [threading.Thread(target=log.info, args=["child"]) for _ in range(4)]
            [thread.start() for thread in threads], [thread.join() for thread in threads]
            os._exit(0)
        assert os.wait()[1] == 0
        log.info("parent")
        print(child, file=sys.stderr)
    """)
    assert sorted(app.messages) == ["before", *["child"] * 4, "parent"]
    assert len({record["id"] for record in app.records}) == 6
    assert done.stdout.split().count(done.stderr.split()[-1]) == 1


@pytest.mark.parametrize(("last", "logged"), [("pass", []), ("log.info('child')", ["child"])])
def test_a_child_of_a_fork_that_runs_no_hook_leaves_its_parents_lines_alone(app, last, logged):
    app.run(f"""
        import ctypes
        configure(CONFIG)
        log.info("buffered")
        time.sleep(0.1)
        if ctypes.PyDLL(None).fork() == 0:
            {last}
        else:
            os.wait()
            log.info("parent")
    """)
    assert sorted(app.messages) == ["buffered", *logged, "parent"]
    assert len({record["id"] for record in app.records}) == len(app.records)
