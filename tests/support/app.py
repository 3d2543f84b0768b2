"""A throw-away program, run in real processes."""

import json
import os
import subprocess
import sys
import textwrap

PRELUDE = """\
import os, signal, sys, threading, time
from telemetry_core import Safe, boundary, configure, log
from telemetry_core.hooks import hookimpl
CONFIG = __import__("json").loads(os.environ["TEST_CONFIG"])
"""


def clean_environment():
    unwanted = ("DO_NOT_TRACK", "SENTRY_", "OTEL_", "TELEMETRY_", "PYTHON", "HTTP_", "HTTPS_", "NO_PROXY")
    return {key: value for key, value in os.environ.items() if not key.upper().startswith(unwanted)}


class App:
    def __init__(self, root):
        self.root = root
        self.directory = root / "state"
        self.config = {"app": "app", "directory": str(self.directory)}
        self.env = clean_environment() | {"XDG_STATE_HOME": str(root / "xdg")}
        self._started = []

    def send_to(self, dsn, **settings):
        self.config |= {"enable": ["sentry"], "plugins": {"sentry": {"dsn": dsn}}} | settings

    def write(self, name, source):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source), encoding="utf-8")
        return path

    def write_config(self, name="telemetry.toml"):
        return self.write(name, "\n".join(f"{key} = {_toml(value)}" for key, value in self.config.items()))

    def start(self, source, *args, name="main.py", **options):
        """Run `source` after PRELUDE, which gives it the facade and this app's `CONFIG`."""
        return self.spawn(self.write(name, PRELUDE + textwrap.dedent(source)), *args, **options)

    def spawn(self, *args, env=None, python=sys.executable, prefix=(), **options):
        process = subprocess.Popen(
            [*prefix, python, *map(str, args)],
            cwd=self.root,
            env=self.env | {"TEST_CONFIG": json.dumps(self.config)} | (env or {}),
            encoding="utf-8",
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options,
        )
        self._started.append(process)
        return process

    def run(self, source, *args, status=0, **options):
        return finish(self.start(source, *args, **options), status)

    def python(self, *args, status=0, **options):
        return finish(self.spawn(*args, **options), status)

    def cli(self, *args, **options):
        return self.python("-m", "telemetry_core", *args, **options)

    def stop(self):
        for process in self._started:
            if process.poll() is None:
                process.kill()
                process.wait()

    @property
    def lines(self):
        files = sorted(self.directory.glob("logs/*.jsonl"), key=lambda p: (p.name[:10], len(p.name), p.name))
        return [line for file in files for line in file.read_bytes().splitlines()]

    @property
    def records(self):
        """Fails on any line that is not strict JSON in UTF-8."""
        return [json.loads(line.decode(), parse_constant=_refuse) for line in self.lines]

    @property
    def messages(self):
        return [record["message"] for record in self.records]

    @property
    def outbox(self):
        return sorted(self.directory.glob("outbox/**/*.json"))


def finish(process, status=0):
    stdout, stderr = process.communicate(timeout=120)
    assert status is None or process.returncode == status, f"status {process.returncode}\n{stdout}\n{stderr}"
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def _refuse(constant):
    raise ValueError(f"{constant} is not JSON")


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)
