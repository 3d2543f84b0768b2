"""Log format version 1: how an event becomes a line, and how the files are named."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct

from .._capture import Event, ExceptionInfo, Site
from .._system.encoding import Fragment, from_json, to_json
from .._system.files import names_in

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


_HEAD = re.compile(re.escape(LINE_START) + rb'(?:[0-9a-f]{32}","timestamp":"[^"]{27}","level":")?')
_ERASED = b'debug","message":"erased","session_id":"","cwd":"","version":null,"pid":0}'
"""What follows the id and the time in the stub of an erased line."""
MARK = b"\x18"
"""Stands behind the head of a line while it is being erased. JSON allows this byte nowhere."""


def head_of(line: bytes) -> bytes:
    """What an erasure leaves: the id and the time, or less of a line that is torn or laid out otherwise."""
    head = _HEAD.match(line)
    return head[0] if head else b""


def erased_form(line: bytes) -> bytes:
    """What takes the place of a line, without its newline. It is just as long."""
    head = head_of(line)
    if len(head) == _LEVEL_OFFSET and len(head) + len(_ERASED) <= len(line):
        return (head + _ERASED).ljust(len(line))
    return head.ljust(len(line))


def is_erased(line: bytes) -> bool:
    """Whether a line is a stub, or has nothing that an erasure would take."""
    if line.startswith(_ERASED, _LEVEL_OFFSET):
        return True
    return not line.endswith(b"}") and not line.removeprefix(head_of(line)).strip()


def is_half_erased(line: bytes) -> bool:
    return MARK in line and line.startswith(MARK, len(head_of(line)))


def is_written_as(line: bytes, found: bytes) -> bool:
    """Whether what was found in the log is that line, or has taken its place. Neither has a newline."""
    if found == line:
        return True
    is_in_its_place = len(found) == len(line) and found.startswith(head_of(line))
    return is_in_its_place and (is_erased(found) or is_half_erased(found))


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
        if event.exception is not None:
            line.handled, line.same_as, line.boundary = event.handled, event.same_as, event.boundary
            line.exception = _exception(event.exception, line)
        if event.safe_form is not None:
            line.fingerprint, line.safe = event.safe_form.fingerprint, event.safe_form
        return to_json(line) + b"\n"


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


_NAME = re.compile(r"(\d{4}-\d\d-\d\d)(?:\.([1-9]\d*))?(\.errors)?\.jsonl")


class LogName(NamedTuple):
    """Sorts oldest first."""

    day: str
    part: int = 0
    is_thinned: bool = False

    def __str__(self) -> str:
        stem = f"{self.day}.{self.part}" if self.part else self.day
        return f"{stem}.errors.jsonl" if self.is_thinned else f"{stem}.jsonl"

    def path_in(self, logs: str) -> str:
        return f"{logs}{os.sep}{self}"

    def as_thinned(self) -> LogName:
        return LogName(self.day, self.part, True)

    @classmethod
    def parse(cls, name: str) -> LogName | None:
        match = _NAME.fullmatch(name)
        return match and cls(match[1], int(match[2] or 0), bool(match[3]))

    @classmethod
    def checked(cls, day: str, part: int) -> LogName:
        """For a day out of a journal, which may have come from somebody else's machine."""
        if (name := cls.parse(str(cls(day, part)))) is None:
            raise ValueError("the journal is damaged")
        return name


def logs_directory(directory: str | os.PathLike[str]) -> str:
    return os.path.join(directory, "logs")


def journals_directory(directory: str | os.PathLike[str]) -> str:
    return os.path.join(directory, "journals")


def log_names(logs: str) -> list[LogName]:
    return sorted(filter(None, map(LogName.parse, names_in(logs))))
