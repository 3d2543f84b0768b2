"""A log that comes on standard input, among the lines of other programs."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from .._local.reader import Parser, Record
from .._system.encoding import to_json

STDIN = Path("-")


def piped_records() -> Iterator[Record]:
    """As they arrive."""
    parser = Parser(Path("standard input"))
    while chunk := os.read(sys.stdin.fileno(), 1 << 18):
        yield from parser.feed(chunk)
    yield from parser.finish()
    if parser.torn:
        print(f"Skipped {parser.torn} torn or damaged lines of standard input.", file=sys.stderr)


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
