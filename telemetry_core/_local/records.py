"""Log format version 1: how an event becomes a line."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import Any

from .._capture import Event, ExceptionInfo, Site
from .._system.encoding import Fragment, to_json

FORMAT_VERSION = 1

LINE_START = b'{"v":1,"id":"'
_DAY_OFFSET = len(LINE_START) + 32 + len(b'","timestamp":"')


def day_of(line: bytes) -> str:
    """The UTC date of a line, whose first three keys have fixed places."""
    return line[_DAY_OFFSET : _DAY_OFFSET + 10].decode()


class Encoder:
    def __init__(self, session_id: str, version: str | None) -> None:
        self._session_id = session_id
        self._version = version
        self._pid = os.getpid()

    def line(self, event: Event) -> bytes:
        record = {
            "v": FORMAT_VERSION,
            "id": event.id,
            "timestamp": event.timestamp,
            "level": event.level,
            "message": event.message,
            "session_id": self._session_id,
            "cwd": event.cwd,
            "version": self._version,
            "pid": self._pid,
        }
        if event.fields:
            record["fields"] = event.fields
        if event.logger is not None:
            record["logger"] = event.logger
        if event.trace is not None:
            record["trace_id"], record["span_id"] = event.trace
        if (request := event.request) is not None:
            record["request"] = {"method": request.method, "route": request.route, "path": request.path}
        if event.exception is not None:
            _add_exception(record, event, event.exception)
        if event.safe_form is not None:
            record["fingerprint"] = event.safe_form.fingerprint
            record["safe"] = Fragment(event.safe_form.json)
        return to_json(record) + b"\n"


def _add_exception(record: dict[str, Any], event: Event, exception: ExceptionInfo) -> None:
    record["handled"] = event.handled
    if event.same_as is not None:
        record["same_as"] = event.same_as
    if event.boundary is not None:
        record["boundary"] = event.boundary
    record["exception"] = _exception(exception, record)


def _exception(info: ExceptionInfo, record: dict[str, Any]) -> dict[str, Any]:
    data: dict[str, Any] = {"type": info.site.type, "message": info.message, "frames": _frames(info.site)}
    if info.facts:
        data["facts"] = facts = dict(info.facts)
        if "http" in facts and "http" not in record:
            record["http"] = facts.pop("http")
    if info.notes:
        data["notes"] = info.notes
    if info.site.frames_cut:
        data["frames_cut"] = info.site.frames_cut
    if info.links_cut:
        data["links_cut"] = info.links_cut
    if info.cause is not None:
        data["cause"] = _exception(info.cause, record)
    if info.context is not None:
        data["context"] = _exception(info.context, record)
    if info.members:
        data["members"] = [_exception(member, record) for member in info.members]
    return data


@lru_cache(maxsize=512)
def _frames(site: Site) -> Fragment:
    return Fragment(to_json([{"path": f.path, "function": f.function, "line": f.line} for f in site.frames]))
