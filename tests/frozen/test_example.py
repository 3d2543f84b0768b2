"""examples/shipped_cli.py, frozen and crashed as on a customer's machine."""

import shutil
import signal
import subprocess

from support import ROOT
from support.freezing import freeze


def test_a_crash_waits_for_consent_and_has_one_id_here_and_there(app, server):
    script = shutil.copy(ROOT / "examples/shipped_cli.py", app.root / "receipts.py")
    program = freeze(script)
    script.unlink()

    def run(*args, status=0):
        env = app.env | {"RECEIPTS_DSN": server.dsn}
        done = subprocess.run(
            [program, *args], cwd=app.root, env=env, input="", capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stdout

    assert run("total", app.write("good.csv", "amount\n1\n2.5\n")) == "3.5\n"
    run("total", app.write("jane.csv", "amount\nJane Doe\n"), status=1)
    run("scan", status=-signal.SIGSEGV)
    assert "SIGSEGV" in run("diagnostics", "consent", "show") and not server.requests
    run("diagnostics", "consent", "grant")

    crash, segfault = sorted(server.events, key=lambda event: event["timestamp"])
    assert crash["exception"]["values"][-1]["value"] == "could not convert string to float: <*>"
    assert (crash["release"], segfault["tags"]["signal"]) == ("receipts@1.0.0", "SIGSEGV")
    assert "scan" in [
        frame["function"] for frame in segfault["exception"]["values"][-1]["stacktrace"]["frames"]
    ]
    assert b"jane" not in server.received.lower()
    assert "Jane Doe" in run("diagnostics", "show", crash["event_id"])
    assert "SIGSEGV" in run("diagnostics", "show", segfault["event_id"])
