"""`telemetry tail`: the newest lines, and then those that follow."""

import asyncio
from pathlib import Path

import click

from .._local.reader import Record
from ..store import LogReader
from .options import json_option, locating_logs
from .piped import STDIN, piped_records
from .terminal import console, open_logs, print_json, report_skipped
from .views import line_view


@click.command()
@locating_logs
@click.option(
    "-n", "--lines", type=click.IntRange(0), default=20, show_default=True, help="How many to start with."
)
@click.option("-f", "--follow", is_flag=True, help="Go on with new lines, until Ctrl-C.")
@json_option
def tail(logs: list[Path], lines: int, follow: bool, as_json: bool) -> None:
    """Print the newest lines of the log. With --json, one object a line."""
    output = console()

    def show(record: Record) -> None:
        if as_json:
            print_json(record, indent=None)
        else:
            output.print(line_view(record), soft_wrap=True)

    if follow and STDIN in logs:
        if len(logs) > 1:
            raise click.UsageError("standard input can only be followed alone")
        for record in piped_records():
            show(record)
        return
    reader = (LogReader if follow else open_logs)(logs)

    async def keep_showing() -> None:
        async for record in reader.follow():
            show(record)

    for record in reader.last(lines):
        show(record)
    report_skipped(reader.torn)
    if follow:
        asyncio.run(keep_showing())
