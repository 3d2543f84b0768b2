"""Log format version 1: how an event becomes a line."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from typing import Any

from msgspec import Struct

from .._capture import SECOND, Chain, Event, ExceptionInfo, Site, timestamp_of
from .._system.encoding import Fragment, from_json, to_json

FORMAT_VERSION = 1

LINE_START = b'{"v":1,"id":"'
_DAY_OFFSET = len(LINE_START) + 32 + len(b'","timestamp":"')
_SAFE_KEY = b',"safe":{'
_LEVEL_OFFSET = _DAY_OFFSET + len(b'2026-12-31T23:59:59.999999Z","level":"')


def day_of(line: bytes) -> str:
    """The UTC date of a line, whose first three keys have fixed places."""
    return line[_DAY_OFFSET : _DAY_OFFSET + 10].decode()


def is_lasting(record: dict[str, Any]) -> bool:
    """Whether a record is among the last to go: an error, or one whose id may have been sent."""
    return record.get("level") in ("error", "critical") or "safe" in record


def lasting_lines(lines: bytes) -> list[bytes]:
    """Those of some whole lines that are lasting, each with a newline."""
    if _SAFE_KEY not in lines and not re.search(rb'Z","level":"[ec]', lines):  # as in most of a flood
        return []
    return [line + b"\n" for line in lines.split(b"\n") if _is_lasting_line(line)]


def _is_lasting_line(line: bytes) -> bool:
    """Like `is_lasting`, but parses a line only if it must."""
    if line.startswith((b'error"', b'critical"'), _LEVEL_OFFSET):
        return True
    if _SAFE_KEY not in line:
        return False
    try:
        return line.startswith(LINE_START) and is_lasting(from_json(line))  # it may be a field's name
    except ValueError:
        return False


class _Exception(Struct, omit_defaults=True, gc=False):
    type: str
    message: str
    frames: Fragment
    facts: dict[str, Any] | None = None
    notes: tuple[str, ...] = ()
    frames_cut: int = 0
    links_cut: int = 0
    cause: _Exception | None = None
    context: _Exception | None = None
    members: list[_Exception] | None = None


class Line(Struct, omit_defaults=True, gc=False):
    v: int
    id: str
    timestamp: str
    level: str
    message: str
    session_id: str
    cwd: str
    version: str | None
    pid: int
    fields: dict[str, Any] | None = None
    logger: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    request: dict[str, str | None] | None = None
    task: dict[str, str | int | None] | None = None
    handled: bool | None = None
    same_as: str | None = None
    boundary: str | None = None
    http: Any = None
    exception: _Exception | None = None
    fingerprint: str | None = None
    safe: Struct | None = None


class Encoder:
    def __init__(self, session_id: str, version: str | None) -> None:
        self.session_id = session_id
        self.version = version
        self.pid = os.getpid()

    def line(self, event: Event) -> bytes:
        line = Line(
            FORMAT_VERSION,
            event.id,
            event.timestamp,
            event.level,
            event.message,
            self.session_id,
            event.cwd,
            self.version,
            self.pid,
            event.fields or None,
            event.logger,
        )
        if event.trace is not None:
            line.trace_id, line.span_id = event.trace
        if (request := event.request) is not None:
            line.request = {"method": request.method, "route": request.route, "path": request.path}
        if (task := event.task) is not None:
            line.task = {"name": task.name, "id": task.id, "retries": task.retries}
        if event.earlier_run is not None:
            line.session_id, line.version, line.pid = event.earlier_run
        if (chain := event.chain) is not None:
            line.handled, line.same_as, line.boundary = event.handled, event.same_as, event.boundary
            line.exception = _exception(chain.tree, line) if chain.tree else _row(chain, 0)
        if event.safe_form is not None:
            line.fingerprint, line.safe = event.safe_form.fingerprint, event.safe_form.content
        return to_json(line) + b"\n"


class PlainForms:
    """What `Encoder.line` gives for the routine messages of one second and one directory, with holes.

    `%` fills in the id, the microseconds, the message, and the fields with their key.
    """

    def __init__(self, run: Encoder, time: int, cwd: str) -> None:
        self.start, self.cwd = time - time % SECOND, cwd
        second = timestamp_of(time).partition(".")[0]
        self.day = second[:10]
        shared = to_json({"session_id": run.session_id, "cwd": cwd, "version": run.version, "pid": run.pid})
        ending = shared[1:-1].replace(b"%", b"%%") + b"%b}\n"
        self.by_level = {
            level: LINE_START
            + f'%b","timestamp":"{second}.%06dZ","level":"{level}","message":%b,'.encode()
            + ending
            for level in ("debug", "info")
        }


def _row(chain: Chain, index: int) -> _Exception:
    """What `_exception` would give for a chain that has no tree."""
    site, link = chain.shape.sites[index], chain.shape.links[index]
    exception = _Exception(site.type, chain.messages[index], _frames(site))
    if link == "cause":
        exception.cause = _row(chain, index + 1)
    elif link == "context":
        exception.context = _row(chain, index + 1)
    return exception


def _exception(info: ExceptionInfo, line: Line) -> _Exception:
    site, facts = info.site, dict(info.facts) if info.facts else None
    if facts and line.http is None:
        line.http = facts.pop("http", None)
    return _Exception(
        site.type,
        info.message,
        _frames_with_variables(info) if info.variables else _frames(site),
        facts,
        info.notes,
        site.frames_cut,
        info.links_cut,
        _exception(info.cause, line) if info.cause else None,
        _exception(info.context, line) if info.context else None,
        [_exception(member, line) for member in info.members] if info.members else None,
    )


@lru_cache(maxsize=512)
def _frames(site: Site) -> Fragment:
    return Fragment(to_json(_places(site)))


def _frames_with_variables(info: ExceptionInfo) -> Fragment:
    frames = _places(info.site)
    for variable in info.variables:
        frames[variable.frame].setdefault("variables", {})[variable.name] = variable.value
    return Fragment(to_json(frames))


def _places(site: Site) -> list[dict[str, Any]]:
    return [{"path": frame.path, "function": frame.function, "line": frame.line} for frame in site.frames]
