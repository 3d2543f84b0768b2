"""`telemetry issues`: errors grouped by fingerprint. `report` shows the same groups."""

from __future__ import annotations

import math
import time
from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import click
from msgspec import Struct, field
from rich.table import Table
from rich.text import Text

from .._capture import LEVELS
from .._local.reader import Record
from .options import json_option, level_option, locating_logs, since_option
from .terminal import DAMAGE, console, one_line, print_json, reading, report_skipped

MAX_GROUPS = 2_000
_MAX_VERSIONS = 20
_MAX_TITLE = 300
_MAX_PASSED_OVER = 200
_BINS = 12
_BARS = " ▁▂▃▄▅▆▇█"
_ASCII_BARS = " .:-=+*#@"


class Group(Struct):
    title: str
    place: str
    latest: Record
    first: float
    last: float
    times: array[int] = field(default_factory=lambda: array("I"))
    versions: dict[str, None] = {}


class Grouped(NamedTuple):
    groups: list[Group]
    """The most frequent first."""
    span: tuple[float, float]
    beyond_the_limit: int


def group_errors(logs: list[Path], level: str, since: float, *, safe_only: bool = False) -> Grouped:
    """With `safe_only`, nothing of a record is used but its stored safe form."""
    groups: dict[str, Group] = {}
    beyond = damaged = 0
    with reading(logs) as reader:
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
    report_skipped(damaged)
    ranked = sorted(groups.values(), key=lambda group: (-len(group.times), -group.last))
    first = min((group.first for group in ranked), default=0)
    last = max((group.last for group in ranked), default=0)
    return Grouped(ranked, (first, last), beyond)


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


@click.command()
@locating_logs
@since_option
@level_option
@json_option
def issues(logs: list[Path], since: float, level: str, as_json: bool) -> None:
    """List errors by fingerprint, the most frequent first."""
    groups, span, beyond_the_limit = group_errors(logs, level, since)
    if beyond_the_limit:
        click.echo(f"{beyond_the_limit} events fall beyond the limit of {MAX_GROUPS} groups.", err=True)
    if as_json:
        print_json([_summary(group, span) for group in groups])
        return
    if not groups:
        period = f" since {utc(since)} UTC" if since else ""
        click.echo(f"Nothing was logged at level {level} or above{period}.")
        return
    output = console()
    bars = _ASCII_BARS if output.options.ascii_only else _BARS
    if not output.is_terminal:  # one unwrapped line per group, for grep and cut
        for group in groups:
            cells = [len(group.times), group.latest["id"], utc(group.first), utc(group.last)]
            cells += [",".join(group.versions), _sparkline(group, span, bars), group.title, group.place]
            click.echo("\t".join(one_line(str(cell)) for cell in cells))
        return
    table = Table(box=None, pad_edge=False, padding=(0, 1, 1, 1))
    table.add_column("Count", justify="right", style="bold")
    table.add_column("Error", overflow="fold", ratio=1)
    for heading in ("Trend, latest id", "First, last (UTC)"):
        table.add_column(heading, no_wrap=True)
    for group in groups:
        trend, latest_id = _sparkline(group, span, bars), one_line(group.latest["id"][:12])
        below = f"{group.place} ({', '.join(group.versions)})".removesuffix(" ()").strip()
        table.add_row(
            f"{len(group.times):,}",
            Text.assemble(one_line(group.title), "\n", (one_line(below), "dim")),
            Text.assemble((trend, "cyan"), "\n", (latest_id, "dim")),
            f"{utc(group.first)[:16]}\n{utc(group.last)[:16]}",
        )
    output.print(table)


def _summary(group: Group, span: tuple[float, float]) -> dict[str, Any]:
    return {
        "fingerprint": group.latest.get("fingerprint"),
        "title": group.title,
        "place": group.place,
        "level": group.latest["level"],
        "count": len(group.times),
        "first_seen": utc(group.first).replace(" ", "T") + "Z",
        "last_seen": utc(group.last).replace(" ", "T") + "Z",
        "latest_id": group.latest["id"],
        "versions": list(group.versions),
        "trend": histogram(group.times, span, _BINS),
    }


def _sparkline(group: Group, span: tuple[float, float], bars: str) -> str:
    counts = histogram(group.times, span, _BINS)
    return "".join(bars[math.ceil(count * (len(bars) - 1) / max(counts))] for count in counts)
