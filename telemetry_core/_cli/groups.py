"""Errors grouped by fingerprint, for `issues` and `report`."""

from __future__ import annotations

import time
from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct, field

from .._capture import LEVELS
from .._local.reader import Record
from ..store import LogReader
from .views import DAMAGE

MAX_GROUPS = 2_000
_MAX_VERSIONS = 20
_MAX_TITLE = 300
_MAX_PASSED_OVER = 200


class Group(Struct):
    title: str
    place: str
    latest: Record
    first: float
    last: float
    times: array[int] = field(default_factory=lambda: array("I"))
    versions: dict[str, None] = {}


class Grouped(Struct):
    groups: list[Group]
    """The most frequent first."""
    beyond_the_limit: int
    damaged: int

    @property
    def span(self) -> tuple[float, float]:
        return min(group.first for group in self.groups), max(group.last for group in self.groups)


def group_errors(reader: LogReader, level: str, since: float, *, safe_only: bool = False) -> Grouped:
    """With `safe_only`, nothing of a record is used but its stored safe form."""
    groups: dict[str, Group] = {}
    beyond = damaged = 0
    for record in _first_sightings(reader.records(first_day=utc(since)[:10]), level):
        if safe_only and "safe" not in record:
            continue
        try:
            record = _from_safe_form(record["safe"]) if safe_only else record
            moment = datetime.fromisoformat(record["timestamp"]).timestamp()
            if moment >= since:
                beyond += not _add(groups, record, moment)
        except DAMAGE:
            damaged += 1
    ranked = sorted(groups.values(), key=lambda group: (-len(group.times), -group.last))
    return Grouped(ranked, beyond, damaged)


def histogram(times: Iterable[int], span: tuple[float, float], bins: int) -> list[int]:
    start, counts = int(span[0]), [0] * bins
    width = int(span[1]) - start + 1
    for moment in times:
        counts[(moment - start) * bins // width] += 1
    return counts


def utc(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(moment))


def _first_sightings(records: Iterable[Record], level: str) -> Iterator[Record]:
    """At `level` or above. An error that was logged and then ended the program is critical too."""
    levels = {name for name, rank in LEVELS.items() if rank >= LEVELS[level]}
    passed_over: deque[str] = deque(maxlen=_MAX_PASSED_OVER)
    for record in records:
        if record["level"] not in levels:
            if "exception" in record:
                passed_over.append(record["id"])
        elif "same_as" not in record:
            yield record
        elif record["same_as"] in passed_over:
            passed_over.remove(record["same_as"])
            yield record


def _from_safe_form(safe: dict[str, Any]) -> Record:
    shared = ("id", "timestamp", "level", "message", "version", "fingerprint")
    return {key: safe[key] for key in shared} | {"safe": safe}


def _add(groups: dict[str, Group], record: Record, moment: float) -> bool:
    # Below remote_level there is no fingerprint, and only equal messages can be told to belong together.
    key = str(record.get("fingerprint") or record["message"][:200])
    second = array("I", [int(moment)])
    if (group := groups.get(key)) is None:
        if len(groups) >= MAX_GROUPS:
            return False
        group = groups[key] = Group(_title(record), _place(record), record, moment, moment)
    group.times += second
    group.first = min(group.first, moment)
    if moment >= group.last:
        group.last, group.latest = moment, record
    if record.get("version") and len(group.versions) < _MAX_VERSIONS:
        group.versions[str(record["version"])] = None
    return True


def _title(record: Record) -> str:
    """The safe form where there is one: it is what all occurrences share, and what Sentry shows."""
    source = record.get("safe") or record
    if exception := source.get("exception"):
        return f"{exception['type']}: {exception['message'] or ''}".removesuffix(": ")[:_MAX_TITLE]
    return str(source["message"] or "<*>")[:_MAX_TITLE]


def _place(record: Record) -> str:
    safe = record.get("safe") or {}
    frames = (safe.get("exception") or {}).get("frames") or []
    frame = next((frame for frame in reversed(frames) if frame["in_app"]), safe.get("site"))
    return f"{frame['module']} in {frame['function']}" if frame and frame["line"] else ""
