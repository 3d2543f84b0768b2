import shutil
import subprocess
import sys

import pytest

from support import ROOT
from support.server import Reply
from support.tools import make_venv, pip

WIDE = {"COLUMNS": "240"}


def check_output(text):
    assert text.count("sk-live-4f9a1c77e2b05d38") == 1
    assert text.count("UploadError") == 2
    assert "0 of the 3 private values" in text


def test_the_demo_can_send_to_a_given_dsn(app, server):
    done = app.cli("demo", "--dsn", server.dsn, env=WIDE)
    assert len(server.events) == 2
    assert all(event["event_id"] in done.stdout for event in server.events)
    assert b"example" not in server.received
    server.answer = Reply(403)
    assert "not delivered" in app.cli("demo", "--dsn", server.dsn, status=1).stderr


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_when_installed_outside_the_checkout(app, source):
    copy = app.root / "source"
    ignore = shutil.ignore_patterns(".*", "__pycache__", "tests")
    shutil.copytree(ROOT, copy, ignore=ignore)
    if source == "wheel":
        pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", app.root, copy)
        (requirement,) = app.root.glob("*.whl")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "test"]):
            subprocess.run(["git", *command], cwd=copy, check=True)
        requirement = f"git+{copy.as_uri()}"
    python = make_venv(app.root / "venv")
    pip(python, "install", "--no-compile", requirement)
    shutil.rmtree(copy)
    check_output(app.python("demo", python=python.with_name("telemetry"), env=WIDE).stdout)
    assert len(list((app.root / "venv").glob("lib/*/site-packages/telemetry_*/py.typed"))) == 2
