"""`telemetry search` and `telemetry erase`: what is held on a person, and its deletion."""

import json
import os
import sys
from collections import Counter
from pathlib import Path

import click

from .._base import count_of, printable
from .._local.erasing import Subject
from .._local.reader import Parser
from .._local.records import is_half_erased
from .holdings import Hit, Holdings, Kind
from .options import STDIN, json_option, locating_all, moment
from .terminal import escape_what_cannot_be_printed, line_view, one_line, progress_bar, saved_input

_OUT_OF_REACH = """\
This does not reach:
  - reports that were sent or are being sent; their safe fields stay at the server until deleted there;
  - the console, other sinks, backups, and files kept elsewhere, such as exports and conversations;
  - what a running program has in memory, or logs from now on."""


def _not_blank(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    if text is not None and not text.strip():
        raise click.BadParameter("it is empty")
    return text


@click.command(short_help="Find a text in all that is stored for the app.")
@click.argument("text", callback=_not_blank)
@locating_all
@json_option
def search(places: list[Path], text: str, as_json: bool) -> None:
    """Print all that is stored for the app and holds TEXT, in any letter case.

    With --json, one object a line. Exits with 1 if nothing is found, or a file cannot be read.
    """
    subject = Subject(text)
    holdings = Holdings([saved_input() if place == STDIN else place for place in places], subject)
    counts: Counter[Kind] = Counter()
    escape_what_cannot_be_printed()
    with progress_bar("Searching", holdings.size()) as holdings.progress:
        for hit in holdings.find():
            if is_half_erased(hit.line) and not subject.covers(hit.line):
                continue
            counts[hit.kind] += 1
            record = Parser(Path()).parse(hit.line)
            if as_json:
                print(json.dumps(record or _as_data(hit)))
            elif not record:
                print(one_line("{kind} in {file}: {text}".format_map(_as_data(hit))))
            else:
                print(line_view(record).plain)
    click.echo(_summary(counts, places), err=True)
    _say_unreached("Not searched", holdings)
    if holdings.unreached or not counts:
        raise SystemExit(1)


@click.command(short_help="Erase what holds a text, what is old, or everything.")
@click.argument("text", required=False, callback=_not_blank)
@locating_all
@click.option("--all", "everything", is_flag=True, help="Erase every record.")
@click.option(
    "--before", callback=moment, metavar="WHEN", help="Only what is older: a span such as 7d, or a UTC date."
)
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
def erase(places: list[Path], text: str | None, everything: bool, before: float | None, yes: bool) -> None:
    """Erase every record that holds TEXT, in any letter case. The app may be running.

    It shows the count and asks first. Exits with 1 if something had to be left.
    """
    if everything and text:
        raise click.UsageError("give TEXT or --all, not both")
    if not everything and not text and before is None:
        raise click.UsageError("give TEXT, --before or --all")
    for place in places:
        _require_own(place)
    holdings = Holdings(places, Subject(text, before))
    counts: Counter[Kind] = Counter()
    files = set()
    with progress_bar("Searching", holdings.size()) as holdings.progress:
        for hit in holdings.find():
            counts[hit.kind] += 1
            if hit.kind is not Kind.OTHER:
                files.add(hit.path)
    click.echo(_summary(counts, places))
    if counts or everything:  # the installation's id outlasts the records
        if (files or everything) and not yes:
            click.confirm("Erase for good?", abort=True)
        holdings.unreached.clear()
        # First, so that a kill cannot leave an erasure without its note.
        holdings.note_erasure(files, {"found": counts.total(), "by_text": bool(text)})
        with progress_bar("Erasing", holdings.size()) as holdings.progress:
            erased = holdings.erase()
        click.echo(f"Erased {erased}.")
    click.echo(_OUT_OF_REACH)
    _say_unreached("Not erased", holdings)
    if holdings.unreached:
        raise SystemExit(1)


def _require_own(place: Path) -> None:
    """Another user, such as root, would make files that the app cannot append to."""
    if place == STDIN:
        raise click.UsageError("nothing can be erased from standard input")
    if sys.platform != "win32":
        logs = place / "logs" if (place / "logs").exists() else place
        if logs.exists() and logs.stat().st_uid != os.geteuid():
            raise click.ClickException(printable(f"run this as the user who owns {logs}"))


def _as_data(hit: Hit) -> dict[str, str]:
    return {"kind": hit.kind.value, "file": str(hit.path), "text": hit.line.decode(errors="replace")}


def _summary(counts: Counter[Kind], places: list[Path]) -> str:
    parts = [count_of(count, kind.value) for kind, count in counts.items()]
    found = ", ".join(parts) or "nothing"
    return printable(f"Found {found} in {', '.join(map(str, places))}.")


def _say_unreached(heading: str, holdings: Holdings) -> None:
    for path, why in holdings.unreached.items():
        click.echo(one_line(f"{heading}: {path}: {why}"), err=True)
