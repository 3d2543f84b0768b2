"""`telemetry show`, `export` and `tail`: print or hand over records of the log."""

import asyncio
import gzip
import re
from functools import partial
from pathlib import Path

import click
from rich.text import Text

from .._base import count_of, printable
from .._local.reader import Record, is_packed, lines_before
from .._system.encoding import to_json
from ..store import LogReader
from .options import STDIN, json_option, locating_logs, output_option
from .terminal import (
    console,
    escape_what_cannot_be_printed,
    kept_view,
    line_view,
    one_line,
    open_logs,
    piped_records,
    print_json,
    reading,
    report_skipped,
    sent_view,
    side_by_side,
    write_output,
)

_WIDE = 120
_MAX_CANDIDATES = 10

_before_option = click.option(
    "-n", "--before", type=click.IntRange(0), default=10, show_default=True, help="Earlier lines to include."
)


@click.command(short_help="Show an event in full, beside its safe form.")
@click.argument("event_id", metavar="ID")
@locating_logs
@_before_option
@json_option
def show(logs: list[Path], event_id: str, before: int, as_json: bool) -> None:
    """Show an event in full, beside its safe form, after the lines that its process logged before it.

    A unique prefix of the id will do.
    """
    record, earlier = _look_up(event_id, logs, before)
    if as_json:
        print_json({"record": record, "before": earlier})
        return

    output = console()
    print_unwrapped = partial(output.print, soft_wrap=True)  # so that it can be pasted
    about = [f"{key} {record[key]}" for key in ("version", "pid", "cwd") if record.get(key)]
    print_unwrapped(Text(one_line(f"{record['level']} {record['id']} at {record['timestamp']}"), "bold"))
    print_unwrapped(Text(one_line(", ".join(about)), "dim"))
    if earlier:
        print_unwrapped(_section("Before it", Text("\n").join(map(line_view, earlier))))
    sections = {"Kept on this machine": kept_view(record), "Safe form": _safe_form(record)}
    if output.width >= _WIDE:
        output.print(side_by_side("", sections))
        return
    for heading, text in sections.items():
        print_unwrapped(_section(heading, text))


def _section(heading: str, text: Text) -> Text:
    return Text.assemble((f"\n{heading}\n", "underline"), text)


def _safe_form(record: Record) -> Text:
    if "same_as" in record:
        return Text(one_line(f"Not sent: event {record['same_as']} had reported this exception."))
    if "safe" in record:
        return sent_view(record["safe"])
    return Text("None: it is below remote_level, or was kept back.")


def _look_up(event_id: str, logs: list[Path], before: int) -> tuple[Record, list[Record]]:
    """An event's record, and the lines before it."""
    prefix = event_id.strip().lower().replace("-", "")
    if not re.fullmatch(r"[0-9a-f]{1,32}", prefix):
        raise click.BadParameter("an id is up to 32 hex digits", param_hint="ID")
    with reading(logs, passes=2) as reader:
        record = _find(reader, prefix, logs)
        return record, lines_before(reader, record, before) if before else []


def _find(reader: LogReader, prefix: str, logs: list[Path]) -> Record:
    found: dict[str, Record] = {}
    for record in reader.records(containing=f'"{prefix}'):
        if record["id"].startswith(prefix):
            found[record["id"]] = record
            if len(found) == _MAX_CANDIDATES:
                break
    if not found:
        places = ", ".join("standard input" if log == STDIN else str(log) for log in logs)
        raise click.ClickException(one_line(f"no event in {places} has an id that starts with {prefix}"))
    if len(found) > 1:
        choices = "".join(f"\n  {one_line(i)}  {one_line(r['message'][:60])}" for i, r in found.items())
        raise click.ClickException(f"several ids start with {prefix}:{choices}")
    return found.popitem()[1]


@click.command(short_help="Write one event to a file, to pass on.")
@click.argument("event_id", metavar="ID")
@locating_logs
@output_option
@_before_option
def export(logs: list[Path], event_id: str, output: Path, before: int) -> None:
    """Write an event's record, and the lines that its process logged before it, to a file.

    `show ID --dir FILE` reads it. A unique prefix of the id will do.
    """
    record, earlier = _look_up(event_id, logs, before)
    records = [*earlier, record]
    data = b"".join(to_json(line) + b"\n" for line in records)
    write_output(output, gzip.compress(data) if is_packed(output) else data, logs)
    held = f"event {record['id']} and {count_of(len(earlier), 'earlier line')}"
    click.echo(printable(f"Wrote {output}. It holds {held}:"))
    escape_what_cannot_be_printed()
    for line in records:
        print(f"  {line_view(line).plain}")
    click.echo(
        "They are in full, with any private data in their messages, fields, variables, file paths,\n"
        "URLs and servers' answers. Read the file before you pass it on."
    )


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
