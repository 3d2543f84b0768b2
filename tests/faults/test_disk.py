"""A full, vanishing or read-only disk, and retention."""

import json
import shutil
import subprocess
import time

import pytest

from telemetry_core import configure, log

FULL_THEN_FREED = """
    import glob, tracemalloc
    telemetry = configure(CONFIG)
    log.error("line", n=0)
    fill()
    tracemalloc.start()
    for n in range(1, 6000):
        (log.info if n % 100 else log.error)("line", n=n, padding="x" * 1000)
    assert tracemalloc.get_traced_memory()[0] < 1_000_000
    assert not telemetry.flush(0)
    free()
    log.info("line", n=6000)
    assert telemetry.flush()
    print(telemetry.stats()["jsonl"].dropped)
"""


def check_nothing_went_uncounted(records, done):
    numbers = [record["fields"]["n"] for record in records if record["message"] == "line"]
    dropped = int(done.stdout.splitlines()[0])
    assert (len(numbers), numbers[-1]) == (6001 - dropped, 6000)
    assert numbers == sorted(set(numbers))
    # An error's line is longer, so a message may still fit in the batch after one that did not.
    assert all(n % 100 == 0 for n in set(range(numbers[-2])) - set(numbers))
    assert 0 < dropped < 5900
    assert [r["fields"]["count"] for r in records if r["message"] == "events were dropped"] == [dropped]
    assert done.stderr.splitlines()[1:] == [f"telemetry-core: {dropped} events did not reach sink 'jsonl'"]


def test_a_file_size_limit_that_is_lifted_again(app):
    limits = """
    import resource
    fill = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, resource.RLIM_INFINITY))
    free = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    """
    done = app.run(limits + FULL_THEN_FREED)
    check_nothing_went_uncounted(app.records, done)


def test_a_real_disk_that_fills_up_and_is_freed(app):
    app.directory.mkdir()
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=2m none "$0" && exec "$@"', app.directory]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("this machine does not allow mounting a small file system")
    filler = """
    ballast = CONFIG["directory"] + "/ballast"
    def fill():
        with open(ballast, "wb", buffering=0) as file:
            file.write(bytes(10**7))
    free = lambda: os.unlink(ballast)
    """
    show = "    print(open(glob.glob(CONFIG['directory'] + '/logs/*')[0]).read(), end='')"
    done = app.run(filler + FULL_THEN_FREED + show, prefix=mount)
    assert "No space left" in done.stderr
    check_nothing_went_uncounted([json.loads(line) for line in done.stdout.splitlines()[1:]], done)


def test_a_directory_that_is_deleted_while_running_comes_back(app, server):
    app.send_to(server.dsn)
    app.run(
        """
        import shutil
        telemetry = configure(CONFIG)
        log.error("gone")
        telemetry.flush(30)
        log.info("buffered")
        shutil.rmtree(CONFIG["directory"])
        log.error("after")
        telemetry.flush(30)
        log.info("journalled again")
        os._exit(0)
        """
    )
    app.run("configure(CONFIG)")
    assert app.messages == ["buffered", "after", "journalled again"]
    assert len(server.events) == 2


def test_a_read_only_directory_is_reported_and_errors_are_still_sent(app, server):
    app.send_to(server.dsn)
    app.directory.mkdir(mode=0o500)
    done = app.run("""
        telemetry = configure(CONFIG)
        if os.geteuid() == 0:  # root would ignore the permissions
            telemetry.prepare()  # only root may read this Python
            os.seteuid(65534)
        for _ in range(25):
            log.error("failed")
        print(telemetry.close(30).ok)
    """)
    assert done.stdout == "False\n"
    assert done.stderr.count("PermissionError") == 2  # the log, and the outbox
    assert "events did not reach sink 'jsonl'" in done.stderr
    assert sorted(e["contexts"].get("repeats", {"count": 1})["count"] for e in server.events) == [1] * 10 + [
        15
    ]


def test_running_out_of_descriptors_loses_nothing_and_has_no_lasting_effect(app, server):
    app.send_to(server.dsn)
    app.run("""
        import resource
        telemetry = configure(CONFIG)
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        files = []
        try:
            while True:
                files.append(open(os.devnull))
        except OSError:
            log.exception("no descriptors")
        [file.close() for file in files]
        log.error("recovered")
        assert telemetry.flush(30)
    """)
    assert [r["message"] for r in app.records if "safe" in r] == ["no descriptors", "recovered"]
    assert len(server.events) == 2
    assert b"recovered" in server.received


def test_where_no_journal_can_be_mapped_lines_are_written_through(app):
    app.write("state/journals", "a file is in the way")
    app.run("configure(CONFIG); log.info('kept'); os._exit(0)")
    assert app.messages == ["kept"]


def day(ago):
    return time.strftime("%Y-%m-%d", time.gmtime(time.time() - ago * 86_400))


def old_log(app, name, size=100):
    return app.write(f"state/logs/{name}", '{"v":1,"id":"'.ljust(size - 1, "0") + "\n")


def test_logs_older_than_thirty_days_are_deleted_but_only_ours(app):
    expired = [old_log(app, f"{day(32)}.jsonl"), old_log(app, f"{day(400)}.3.jsonl")]
    kept = [
        old_log(app, f"{day(29)}.jsonl"),
        old_log(app, f"{day(40)}.jsonl.bak"),
        old_log(app, "notes.jsonl"),
        app.write(f"state/logs/{day(41)}.jsonl", '{"written": "by someone else"}\n'),
    ]
    with configure(app.config):
        log.info("x")
    assert [file.exists() for file in expired + kept] == [False] * 2 + [True] * 4


def test_the_size_limit_deletes_the_oldest_first(app):
    old = old_log(app, f"{day(1)}.jsonl")
    with configure(app.config | {"plugins": {"jsonl": {"retention": {"max_megabytes": 1}}}}):
        for n in range(6000):
            log.info("x" * 500, n=n)
    numbers = [record["fields"]["n"] for record in app.records]
    assert numbers == list(range(numbers[0], 6000))
    assert 500_000 < sum(file.stat().st_size for file in app.directory.glob("logs/*")) < 1_050_000
    assert not old.exists()
