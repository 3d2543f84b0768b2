"""A command's input and output: logs, standard input, the file of `-o`, and records as terminal text.

No escape or markup from a log takes effect.
"""

import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from .._base import count_of, printable
from .._local.reader import Parser, Record
from .._privacy.safe_text import RELATIONS, Line, as_text, safe_lines
from .._system.encoding import to_json
from .._system.files import open_private
from ..store import LogReader
from .options import STDIN


def escape_what_cannot_be_printed() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def console() -> Console:
    escape_what_cannot_be_printed()
    return Console(highlight=False, markup=False, emoji=False)


def print_json(data: object, indent: int | None = 2) -> None:
    """In ASCII, so that no character from a log can steer the terminal."""
    click.echo(json.dumps(data, indent=indent))


def open_logs(logs: list[Path]) -> LogReader:
    sources = [saved_input() if source == STDIN else source for source in logs]
    for source in sources:
        if not LogReader(source).files():
            raise click.ClickException(printable(f"there are no logs in {source}"))
    return LogReader(sources)


@contextmanager
def reading(logs: list[Path], passes: int = 1) -> Iterator[LogReader]:
    reader = open_logs(logs)
    with progress_bar("Reading", passes * sum(file.stat().st_size for file in reader.files())) as advance:
        reader.progress = advance
        yield reader
    report_skipped(reader.torn)


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[int], object]]:
    """Gives the function that advances it. If both go to the terminal, what is printed appears above it."""
    errors = Console(stderr=True, soft_wrap=True)
    with Progress(
        console=errors, transient=True, disable=not errors.is_terminal, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda size: bar.advance(task, size)


def write_output(output: Path, data: bytes, logs: list[Path], *, private: bool = True) -> None:
    if output.exists() and any(map(output.samefile, LogReader(logs).files())):
        raise click.BadParameter("that file is one of the logs", param_hint="-o")
    try:
        with open(output, "wb", opener=open_private if private else None) as file:
            if private and output.is_file():  # it may have been there, and readable by all
                output.chmod(0o600)
            file.write(data)
    except OSError as error:
        raise click.ClickException(printable(f"cannot write {output}: {error.strerror}")) from error


def report_skipped(count: int) -> None:
    if count:
        click.echo(f"Skipped {count_of(count, 'torn or damaged line')}.", err=True)


def piped_records() -> Iterator[Record]:
    """The records on standard input as they arrive, among the lines of other programs."""
    parser = Parser(Path("standard input"))
    while chunk := os.read(sys.stdin.fileno(), 1 << 18):
        yield from parser.feed(chunk)
    yield from parser.records_in(parser.last_lines())
    report_skipped(parser.torn)


def saved_input() -> Path:
    """A private file that lasts as long as the command, which may need to read it twice."""
    directory = click.get_current_context().with_resource(TemporaryDirectory())
    path = Path(directory, "standard input")
    with path.open("wb") as file:
        file.writelines(to_json(record) + b"\n" for record in piped_records())
    if not path.stat().st_size:
        raise click.ClickException(
            'standard input holds no line of the log; the `console` plugin writes them with format = "json"'
        )
    return path


DAMAGE = (AttributeError, KeyError, OverflowError, TypeError, ValueError)
"""What reading a line raises that is JSON, but not shaped as we write it."""

_LEVEL_STYLES = {"debug": "dim", "warning": "yellow", "error": "red", "critical": "bold red"}
_LINE_STYLES = {"message": "bold", "exception": "red", "place": "dim", "value": ""}
_SHOWN_AS_FIELDS = ("boundary", "logger", "request", "task", "http", "trace_id")
_MAX_SUMMARY = 2_000


def _or_as_json(view: Callable[[Any], Text]) -> Callable[[Any], Text]:
    def guarded(data: Any) -> Text:
        try:
            return view(data)
        except DAMAGE:
            return Text(json.dumps(data))

    return guarded


def side_by_side(title: str, columns: Mapping[str, Text]) -> Table:
    table = Table(title=Text(title), title_justify="left", expand=True)
    for heading in columns:
        table.add_column(heading, ratio=1, overflow="fold")
    table.add_row(*columns.values())
    return table


@_or_as_json
def line_view(record: Mapping[str, Any]) -> Text:
    """A record on one line."""
    text = Text().append(one_line(record["timestamp"][:23].replace("T", " ")), "dim")
    text.append(f" {one_line(record['level']):8}", _LEVEL_STYLES.get(record["level"], ""))
    text.append(f" {one_line(record['id'][:8])} ", "dim").append(one_line(record["message"]))
    if exception := record.get("exception"):
        said = "" if exception["message"] == record["message"] else f": {exception['message']}"
        text.append(one_line(f" [{exception['type']}{said}]"), "red")
    for key, value in record.get("fields", {}).items():
        text.append(one_line(f" {key}="), "dim").append(one_line(json.dumps(value, ensure_ascii=False)))
    return text


def one_line(text: str) -> str:
    """A line break in a message must not pass for the start of another record."""
    cut = "" if len(text) <= _MAX_SUMMARY else f"<{len(text) - _MAX_SUMMARY} more>"
    return printable(text[:_MAX_SUMMARY]).replace("\n", "\\n").replace("\t", "\\t") + cut


@_or_as_json
def kept_view(record: Mapping[str, Any]) -> Text:
    return _styled((kind, printable(line).replace("\n", "\n    ")) for kind, line in _kept_lines(record))


@_or_as_json
def sent_view(safe: Mapping[str, Any]) -> Text:
    return _styled(safe_lines(safe))


def _styled(lines: Iterable[Line]) -> Text:
    return Text("\n").join(Text(line, _LINE_STYLES[kind]) for kind, line in lines)


def _kept_lines(record: Mapping[str, Any]) -> Iterator[Line]:
    exception = record.get("exception")
    if not exception or record["message"] != exception["message"]:
        yield "message", record["message"]
    if exception:
        yield from _kept_exception(exception, "")
    extras = {key: record[key] for key in _SHOWN_AS_FIELDS if key in record}
    for key, value in (record.get("fields", {}) | extras).items():
        yield "value", f"{key} = {as_text(value)}"


def _kept_exception(exception: Mapping[str, Any], relation: str) -> Iterator[Line]:
    said = f": {exception['message']}" if exception["message"] else ""
    yield "exception", relation + exception["type"] + said
    for note in exception.get("notes", ()):
        yield "value", f"  note: {note}"
    for frame in reversed(exception["frames"]):
        yield "place", f"  at {frame['path']}:{frame['line']} in {frame['function']}"
        for name, value in frame.get("variables", {}).items():
            yield "value", one_line(f"      {name} = {value}")
    links = [(link, exception[link]) for link in ("cause", "context") if link in exception]
    for link, linked in links + [("member", member) for member in exception.get("members", ())]:
        yield from _kept_exception(linked, RELATIONS[link])
