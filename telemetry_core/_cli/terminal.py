"""A command's input and output: logs, standard input, the console, a progress bar and the file of `-o`."""

import io
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from rich.console import Console
from rich.progress import Progress

from .._base import printable
from .._local.reader import Parser, Record
from .._runtime.question import count_of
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
