"""What a child process leaves behind is sent while its parent lives."""

import signal
import subprocess
import sys

import pytest

from support import wait_for
from support.app import finish
from support.server import HANG, free_port, is_listening
from support.tools import program


def test_forked_jobs_and_their_repeats_arrive_and_then_the_thread_ends(app, server):
    app.send_to(server.dsn, max_repeats_per_minute=2)
    parent = app.start("""
        configure(CONFIG)
        for end in (lambda: os._exit(0), lambda: os.kill(os.getpid(), signal.SIGKILL)):
            if os.fork() == 0:
                [log.error("job failed") for _ in range(20)]
                end()
            os.wait()
        input()
        while threading.active_count() > 1:
            time.sleep(0.01)
    """)
    wait_for(lambda: server.occurrences == 40)
    print(file=parent.stdin, flush=True)
    assert finish(parent).stderr == ""
    assert (len(app.records), len({event["event_id"] for event in server.events})) == (40, 6)


def test_the_errors_of_rq_jobs_arrive_while_the_worker_lives(app, server):
    rq, redis = pytest.importorskip("rq"), pytest.importorskip("redis")
    port = free_port()
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=app.root, stdout=subprocess.DEVNULL) as broker:
        try:
            wait_for(lambda: is_listening(port))
            app.write("jobs.py", "def fail(n): raise KeyError(n)")
            app.send_to(server.dsn)
            with redis.Redis("127.0.0.1", port) as connection:
                for n in range(3):
                    rq.Queue(connection=connection).enqueue("jobs.fail", n)
            worker = app.start(f"""
                import redis, rq
                configure(CONFIG)
                rq.Worker(["default"], connection=redis.Redis("127.0.0.1", {port})).work()
            """)
            wait_for(lambda: server.occurrences == 3)
            assert worker.poll() is None
            assert sum("safe" in record for record in app.records) == 3
        finally:
            broker.kill()


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_what_a_killed_worker_leaves_arrives_while_the_parent_lives(app, server, method):
    app.send_to(server.dsn)
    source = """
        import multiprocessing
        def job():
            configure(CONFIG)
            [log.error("job failed") for _ in range(30)]
            os.kill(os.getpid(), signal.SIGKILL)
        if __name__ == "__main__":
            configure(CONFIG)
            (worker := multiprocessing.get_context(sys.argv[1]).Process(target=job)).start()
            worker.join()
            sys.stdin.read()
    """
    parent = app.start(source, method)
    wait_for(lambda: server.occurrences == 30)
    assert finish(parent).stderr == ""


@pytest.mark.skipif(sys.platform != "linux", reason="asks /proc")
def test_no_thread_of_ours_runs_before_the_first_fork_or_during_any(app, server):
    app.send_to(server.dsn)
    done = app.run("""
        threads = []
        # Hooks run in reverse, so this one runs after the library's. Python's warning counts the same way.
        os.register_at_fork(before=lambda: threads.append(len(os.listdir("/proc/self/task"))))
        configure(CONFIG)
        assert len(os.listdir("/proc/self/task")) == 1
        for n in range(50):
            if os.fork() == 0:
                os._exit(0)
        print(set(threads))
    """)
    assert done.stdout == "{1}\n"


def test_a_fork_loads_no_urllib3_for_a_child_that_gevent_will_patch(app, server):
    pytest.importorskip("gevent")
    app.send_to(server.dsn)
    app.run("""
        import gevent.monkey
        configure(CONFIG)
        if os.fork() == 0:
            os._exit("urllib3" in sys.modules)
        assert os.wait()[1] == 0
    """)


def test_a_claim_does_not_outlive_its_holder_through_a_child(app, server):
    server.script = [HANG]
    app.send_to(server.dsn)
    parent = app.start("""
        telemetry = configure(CONFIG)
        log.error("x")
        input()
        telemetry.close(0)  # its thread is still in the request, and holds the claim
        if os.fork() == 0:
            sys.stdin.read()
        os.kill(os.getpid(), signal.SIGKILL)
    """)
    wait_for(lambda: server.requests)
    print(file=parent.stdin, flush=True)
    assert parent.wait() == -signal.SIGKILL
    app.run("assert configure(CONFIG).flush(10)", name="next.py")
    finish(parent, None)
    assert server.occurrences == 1


@pytest.mark.parametrize("detach", [False, True])
def test_a_daemons_own_files_are_not_written_locked_unlocked_or_closed(app, detach):
    pytest.importorskip("daemon")
    app.config["disable"] = ["jsonl"]
    done = app.run(f"""
        import daemon, fcntl
        entered, leave, got = threading.Event(), threading.Event(), set()
        class Slow:
            name = destination = "slow"
            def send(self, events):
                entered.set()
                leave.wait()
                got.add(events[0].id)
            @hookimpl
            def telemetry_remote_sinks(self): return [self]
        telemetry = configure(CONFIG, plugins=[Slow()])
        logged = {{log.error("before")}}
        entered.wait()
        streams = dict(stdout=sys.stdout, stderr=sys.stderr)
        with daemon.DaemonContext(detach_process={detach}, working_directory=".", **streams):
            files = [open(f"own{{n}}", "wb") for n in range(8)]
            [fcntl.flock(file, fcntl.LOCK_EX) for file in files]
            leave.set()
            logged.add(log.error("after"))
            assert telemetry.flush(30) and got == logged
            telemetry.close()
            for file in files:
                assert os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))
                assert os.path.getsize(file.name) == 0
                try:
                    fcntl.flock(open(file.name), fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    print("locked", flush=True)
    """)
    assert done.stdout == "locked\n" * 8, done.stderr


def test_exit_sends_what_a_child_left_and_what_a_handler_logs_first(app, server):
    """Python 3.12.0 to 3.12.2 need a thread of another kind for this."""
    app.send_to(server.dsn)
    late = "import atexit; atexit.register(lambda: log.error('late')); configure(CONFIG)"
    assert (app.run(late).stderr, server.occurrences) == ("", 1)
    app.write("child.py", "import main; main.log.error('left'); main.os._exit(0)")
    source = """
        configure(CONFIG)
        if __name__ == "__main__":
            __import__("subprocess").run([sys.executable, "child.py"], check=True)
    """
    assert (app.run(source).stderr, server.occurrences) == ("", 2)
    server.answer = HANG
    assert "1 event waits" in app.run(late).stderr and len(app.outbox) == 1
