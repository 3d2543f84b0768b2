"""Real uWSGI, which forks in C and runs none of Python's fork hooks."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from support import wait_for
from support.app import PRELUDE
from support.server import free_port

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uWSGI is installed only there")

SERVICE = """
telemetry = configure(CONFIG)
log.info("starting")
log.error("no cache")
{then}
def app(environ, start):
    log.info("paying")
    time.sleep(0.2)  # so that the other workers get requests too
    log.error("no till")
    start("200 OK", [])
    return [str(os.getpid()).encode()]
"""
ALONE = 'assert len(os.listdir("/proc/self/task")) == 1'


@contextmanager
def serving(app, server, options, then=""):
    app.send_to(server.dsn, packages=["service"])
    app.write("service.py", PRELUDE + SERVICE.format(then=then))
    address = f"127.0.0.1:{free_port()}"
    command = ["--http-socket", address, "--module", "service:app", "--need-app", "--die-on-term"]
    with open(app.root / "output", "w") as output:
        uwsgi = app.spawn(
            Path(sys.executable).with_name("uwsgi"), *command, *options.split(), stdout=output, stderr=output
        )
    try:
        yield lambda _=None: int(httpx.get(f"http://{address}", timeout=30, trust_env=False).text)
    finally:
        uwsgi.send_signal(signal.SIGTERM)
        uwsgi.wait(60)


@pytest.mark.parametrize(
    ("options", "then", "loads"),
    [
        ("", ALONE, 1),
        ("--threads 3", "import uwsgi; del uwsgi.post_fork_hook; assert telemetry.flush(30)", 1),
        ("--max-requests 2 --min-worker-lifetime 0", ALONE, 1),
        ("--py-call-uwsgi-fork-hooks", "", 1),
        ("--lazy-apps", "", 3),
    ],
    ids=["preforked", "unannounced", "recycled", "with hooks", "lazy"],
)
def test_every_line_is_logged_once_and_every_error_arrives(app, server, options, then, loads):
    with serving(app, server, f"--master --processes 3 --enable-threads {options}", then) as pay:
        wait_for(lambda: server.occurrences == loads)  # with no request to prompt it
        with ThreadPoolExecutor(9) as clients:
            workers = list(clients.map(pay, range(9)))
        wait_for(lambda: server.occurrences == loads + 9)
    records = app.records
    assert sorted(app.messages) == sorted(["starting", "no cache"] * loads + ["paying", "no till"] * 9)
    assert len({record["id"] for record in records}) == len(records)
    assert sorted(record["pid"] for record in records if record["message"] == "no till") == sorted(workers)
    assert len(set(workers)) > 3 or "max-requests" not in options
    assert "telemetry-core:" not in (app.root / "output").read_text()


def test_one_process_without_a_master_sends(app, server):
    with serving(app, server, "--enable-threads") as pay:
        wait_for(lambda: server.occurrences == 1)
        pay()
        wait_for(lambda: server.occurrences == 2)


def test_the_crash_of_a_master_that_never_loads_the_app_is_sent_by_its_next_try(app, server):
    options, then = "--master --processes 2 --enable-threads", "raise KeyError('setting')"
    with serving(app, server, options, then):
        wait_for(lambda: "GAME OVER" in (app.root / "output").read_text())
    with serving(app, server, options, then):
        wait_for(lambda: server.occurrences >= 2)
    assert b"KeyError" in server.received
