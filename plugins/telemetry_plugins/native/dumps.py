"""Format version 1 of a crash file: a line of JSON about the run, and then what faulthandler wrote."""

from __future__ import annotations

import json
import os
import re
import sys
from contextlib import suppress

from msgspec import convert
from msgspec.structs import replace

from telemetry_core.config import Config
from telemetry_core.event import STARTED
from telemetry_core.sinks import NativeCrash

_HEADING = re.compile(r"^(?:Fatal Python error|Windows fatal exception): (.*)$", re.MULTILINE)
_FRAME = re.compile(r'^  File "(.*)", line (\d{1,9}|\?\?\?) in (.*)$', re.MULTILINE)
# Backslashes are not escaped, so this takes only what could stand for a character beyond ASCII.
_ESCAPE = re.compile(r"\\(x[89a-f][0-9a-f]|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})")
_SIGNALS = {
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
    "Illegal instruction": "SIGILL",
    "Segmentation fault": "SIGSEGV",
    # Windows has exceptions instead.
    "access violation": "SIGSEGV",
    "stack overflow": "SIGSEGV",
    "page error": "SIGBUS",
    "float divide by zero": "SIGFPE",
    "float overflow": "SIGFPE",
    "int divide by zero": "SIGFPE",
    "integer overflow": "SIGFPE",
}


def first_line(config: Config) -> bytes:
    cwd = ""
    with suppress(OSError):  # it has been deleted
        cwd = os.getcwd()
    run = {
        "id": os.urandom(16).hex(),
        "session_id": config.session_id,
        "version": config.version,
        "environment": config.environment,
        "python": ".".join(map(str, sys.version_info[:3])),
        "remote": config.remote if config.may_ever_send else False,
        "pid": os.getpid(),
        "cwd": cwd,
        "started": STARTED,
        "import_roots": [os.path.join(cwd, root) for root in sys.path if isinstance(root, str)],
    }
    return json.dumps(run).encode() + b"\n"


def has_dump(data: bytes) -> bool:
    return bool(data.partition(b"\n")[2])


def read(data: bytes, written: float) -> NativeCrash | None:
    """None if the run did not crash. Raises ValueError if the file is damaged."""
    if not has_dump(data):
        return None
    run, _, rest = data.partition(b"\n")
    dump = rest.decode(errors="replace").replace("\r\n", "\n")
    # The program has survived all dumps but the last.
    *_, last = None, *_HEADING.finditer(dump)
    frames = [
        (_unescaped(path), int(line) if line.isdigit() else 0, _unescaped(function))
        for path, line, function in _FRAME.findall(dump, last.end() if last else 0)
    ]
    signal = _SIGNALS.get(last[1]) if last else None
    crash = convert(json.loads(run), NativeCrash)
    return replace(crash, ended=written, signal=signal, frames=tuple(frames[::-1]), dump=dump)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1][1:], 16)), text)
