"""Reading logs for a person: the console, a progress bar, and a word about torn lines."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from rich.console import Console
from rich.progress import Progress

from .._base import printable
from ..store import LogReader
from .piped import STDIN, saved_input


def console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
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
    reader, errors = open_logs(logs), Console(stderr=True)
    with Progress(
        console=errors, transient=True, disable=not errors.is_terminal, redirect_stdout=False
    ) as bar:
        task = bar.add_task("Reading", total=passes * sum(file.stat().st_size for file in reader.files()))
        reader.progress = lambda size: bar.advance(task, size)
        yield reader
    report_skipped(reader.torn)


def report_skipped(count: int) -> None:
    if count:
        click.echo(f"Skipped {count} torn or damaged {'line' if count == 1 else 'lines'}.", err=True)
