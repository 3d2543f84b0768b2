"""`telemetry issues`: errors grouped by fingerprint."""

import math
from pathlib import Path
from typing import Any

import click
from rich.table import Table
from rich.text import Text

from .groups import MAX_GROUPS, Group, group_errors, histogram, utc
from .options import json_option, level_option, locating_logs, since_option
from .terminal import console, print_json, reading, report_skipped
from .views import one_line

_BINS = 12
_BARS = " ▁▂▃▄▅▆▇█"
_ASCII_BARS = " .:-=+*#@"


@click.command()
@locating_logs
@since_option
@level_option
@json_option
def issues(logs: list[Path], since: float, level: str, as_json: bool) -> None:
    """List errors by fingerprint, the most frequent first."""
    with reading(logs) as reader:
        grouped = group_errors(reader, level, since)
    report_skipped(grouped.damaged)
    if grouped.beyond_the_limit:
        click.echo(
            f"{grouped.beyond_the_limit} events fall beyond the limit of {MAX_GROUPS} groups.", err=True
        )
    span = grouped.span if grouped.groups else (0, 0)
    if as_json:
        print_json([_summary(group, span) for group in grouped.groups])
        return
    if not grouped.groups:
        period = f" since {utc(since)} UTC" if since else ""
        click.echo(f"Nothing was logged at level {level} or above{period}.")
        return
    output = console()
    bars = _ASCII_BARS if output.options.ascii_only else _BARS
    if not output.is_terminal:  # one unwrapped line per group, for grep and cut
        for group in grouped.groups:
            cells = [len(group.times), group.latest["id"], utc(group.first), utc(group.last)]
            cells += [",".join(group.versions), _sparkline(group, span, bars), group.title, group.place]
            click.echo("\t".join(one_line(str(cell)) for cell in cells))
        return
    table = Table(box=None, pad_edge=False, padding=(0, 1, 1, 1))
    table.add_column("Count", justify="right", style="bold")
    table.add_column("Error", overflow="fold", ratio=1)
    for heading in ("Trend, latest id", "First, last (UTC)"):
        table.add_column(heading, no_wrap=True)
    for group in grouped.groups:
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
