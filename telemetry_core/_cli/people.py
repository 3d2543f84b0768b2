"""`telemetry search` and `telemetry erase`: what an app's directories hold on a person, and its deletion.

Every file is searched. A log loses single lines, and a waiting report or a crash file goes as a whole.
A journal is its running process's, which empties it into the log, so that is waited for. Any other file
is the app's own, and is only named.
"""

from __future__ import annotations

import gzip
import json
import os
import re
import sys
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from enum import Enum
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

import click

from .._base import count_of, printable
from .._local.erasing import Progress, Subject, blocks_of, erase_lines
from .._local.reader import Parser, UnreadableLog, is_packed, other_format, recover_journals
from .._local.records import FORMAT_VERSION, LINE_START, Line, day_of, is_half_erased, log_names
from .._local.reports import OWN_LOGGER
from .._privacy.installation import forget_installation
from .._remote.ledger import Ledger
from .._system.encoding import timestamp_of, to_json
from .._system.files import patiently, try_lock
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


_OUR_DIRECTORIES = ("logs", "journals", "native", "outbox")
_ONLY_NUMBERS = ("installation.v1", "secret.v1", "ledger.v1", "urgent.v1", "shown.v1")
_LOG_NAME = re.compile(r"\d{4}-\d\d-\d\d(\.\d+)?(\.errors)?\.jsonl")
_OUR_LINE = re.compile(rb'^(?:\xef\xbb\xbf)?\{"v": ?1, ?"id": ?"[0-9a-f]{32}", ?"timestamp"', re.MULTILINE)
_REPORT_NAME = re.compile(r"(?:\d+-)?([0-9a-f]{32})[-\d]*\.v1\.(?:json|tally)")
_JOURNAL_LINE = re.compile(re.escape(LINE_START) + rb"[^\n\0]*\n")
_JOURNAL_PATIENCE = 3.0
_MAX_ROUNDS = 10


class Kind(Enum):
    LOG = "log line"
    JOURNAL = "buffered line"
    REPORT = "waiting report"
    CRASH = "crash file"
    OTHER = "other line"


class Hit(NamedTuple):
    kind: Kind
    path: Path
    line: bytes


class Holdings:
    """`places` are directories and files. `unreached` says, by path, what could not be read or erased."""

    def __init__(self, places: list[Path], subject: Subject) -> None:
        self.unreached: dict[Path, str] = {}
        self.progress: Progress = lambda size: None
        self._places = places
        self._subject = subject

    def size(self) -> int:
        total = 0
        for path in self._files():
            with suppress(OSError):
                total += path.stat().st_size
        return total

    def find(self) -> Iterator[Hit]:
        buffered = self._wait_for_journals()
        for path, kind in self._files_as_they_appear():
            with self._noting_faults(path):
                yield from self._hits_in(path, kind)
        yield from buffered

    def erase(self) -> int:
        """Returns how many lines and files were erased."""
        for hit in self._wait_for_journals():
            self.unreached[hit.path] = (
                "its process has yet to write these lines to the log; erase again later"
            )
        count = 0
        for path, kind in self._files_as_they_appear():
            with self._noting_faults(path):
                count += self._erase_in(path, kind)
        if self._subject.wanted is None and self._subject.before is None:
            for place in self._places:
                for directory, _, _ in os.walk(place):
                    forget_installation(Path(directory))
        return count

    def note_erasure(self, files: set[Path], fields: dict[str, object]) -> None:
        """Add a line to each log that is concerned. Its `cwd` is empty, since that may hold a name."""
        line = Line(
            FORMAT_VERSION, self._subject.note_id, timestamp_of(time.time()), "warning",
            "records were erased", self._subject.note_id, "", None, os.getpid(), fields, OWN_LOGGER,
        )  # fmt: skip
        data = to_json(line) + b"\n"
        for logs in set(filter(None, map(_logs_beside, files))):
            appender = resolve_name("telemetry_plugins.jsonl.appender:Appender")(str(logs))
            with self._noting_faults(logs), closing(appender):
                appender.append(day_of(data), data)

    def _files(self) -> Iterator[Path]:
        """Oldest log first. Of links to directories, only those in the place of our own are followed."""
        for place in self._places:
            if place.is_file():
                yield place
                continue
            for directory, below, names in os.walk(place, onerror=self._note_fault, followlinks=True):
                below[:] = sorted(
                    name
                    for name in below
                    if name in _OUR_DIRECTORIES or not Path(directory, name).is_symlink()
                )
                order = {str(name): rank for rank, name in enumerate(log_names(directory))}
                for name in sorted(names, key=lambda name: (order.get(name, -1), name)):
                    if name not in _ONLY_NUMBERS and os.path.isfile(os.path.join(directory, name)):
                        yield Path(directory, name)

    def _files_as_they_appear(self) -> Iterator[tuple[Path, Kind]]:
        """Meanwhile a log may be thinned into a new file, and a waiting report renamed."""
        seen: set[str] = set()
        for _ in range(_MAX_ROUNDS):
            count = len(seen)
            for path in self._files():
                if os.path.realpath(path) not in seen:
                    seen.add(os.path.realpath(path))
                    yield path, _kind_of(path)
            if len(seen) == count:
                return

    def _wait_for_journals(self) -> list[Hit]:
        """Returns the lines that were buffered at first, and still are after some time."""
        journals = [path for path in self._files() if path.name.endswith(".v1.journal")]
        deadline = time.monotonic() + _JOURNAL_PATIENCE
        waiting = self._buffered(journals)
        while waiting and time.monotonic() < deadline:
            time.sleep(0.05)
            still_there = set(self._buffered(journals))
            waiting = [hit for hit in waiting if hit in still_there]
        return waiting

    def _buffered(self, journals: list[Path]) -> list[Hit]:
        for directory in {path.parent.parent for path in journals}:
            recover_journals(directory)
        hits = []
        for path in journals:
            with self._noting_faults(path):
                lines = b"".join(_JOURNAL_LINE.findall(path.read_bytes()))
                hits += [Hit(Kind.JOURNAL, path, line) for _, line in self._subject.lines_in(lines)]
        return hits

    def _hits_in(self, path: Path, kind: Kind) -> Iterator[Hit]:
        if kind is Kind.JOURNAL:
            return
        if kind is Kind.OTHER and self._subject.wanted is None and not _LOG_NAME.match(path.name):
            return
        if kind is Kind.CRASH and not self._is_chosen_crash(path):
            return
        with open(path, "rb") as raw:
            position = 0
            for block in blocks_of(gzip.GzipFile(fileobj=raw) if is_packed(path) else raw):
                if not position and (cause := other_format(block)):
                    raise UnreadableLog(f"it {cause}")
                self.progress(raw.tell() - position)
                position = raw.tell()
                for _, line in self._subject.lines_in(block):
                    if kind is not Kind.LOG and not self._subject.covers(line):  # it only looks half erased
                        continue
                    yield Hit(kind, path, line)
                    if kind in (Kind.REPORT, Kind.CRASH):
                        return

    def _is_chosen_crash(self, path: Path) -> bool:
        """Each running process holds such a file. It is no record, and counts only if it has the text."""
        if self._subject.before is not None and path.stat().st_mtime >= self._subject.before:
            return False
        with open(path, "rb") as file:
            return self._subject.wanted is not None or try_lock(file.fileno())

    def _erase_in(self, path: Path, kind: Kind) -> int:
        if kind is Kind.LOG:
            is_older = path.name in map(str, log_names(str(path.parent))[:-1])
            return erase_lines(path, self._subject, self.progress, may_delete=is_older)
        if not any(self._hits_in(path, kind)):
            return 0
        if kind is Kind.REPORT:
            _delete_report(path)
        elif kind is Kind.CRASH:
            _delete_crash(path)
        else:
            raise OSError("it is not a file of the log")
        return 1

    @contextmanager
    def _noting_faults(self, path: Path) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:  # it has been sent, renamed or thinned
            pass
        except (OSError, EOFError, zlib.error, UnreadableLog) as error:
            self.unreached[path] = getattr(error, "strerror", None) or str(error)

    def _note_fault(self, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            self.unreached[Path(error.filename)] = str(error.strerror)


def _kind_of(path: Path) -> Kind:
    """Never raises: a file that cannot be opened is reported when it is read."""
    if path.name.endswith(".v1.journal"):
        return Kind.JOURNAL
    if path.name.endswith(".v1.crash"):
        return Kind.CRASH
    if _REPORT_NAME.match(path.name):
        return Kind.REPORT
    start, opener = b"", gzip.open if is_packed(path) else open
    with suppress(OSError, EOFError, zlib.error), opener(path, "rb") as file:
        start = file.read(1 << 16)
    if _LOG_NAME.match(path.name):  # its first line may be damaged
        is_log = start.startswith(LINE_START) or _OUR_LINE.search(start)
    else:  # such as an export
        is_log = _OUR_LINE.match(start)
    return Kind.LOG if is_log else Kind.OTHER


def _logs_beside(path: Path) -> Path | None:
    """The directory of logs that a file belongs with. None for one that lies elsewhere, such as an export."""
    if log_names(str(path.parent)):
        return path.parent
    for parent in path.parents[:4]:
        if parent.name in _OUR_DIRECTORIES:
            return parent.with_name("logs")
    return None


def _delete_report(path: Path) -> None:
    """The ledger is told, or the report could later be counted as lost."""
    patiently(os.unlink, path)
    outbox = path.parent.parent if path.parent.name == "tallies" else path.parent
    ledger = Ledger(str(outbox / "ledger.v1"), sys.maxsize, dict)
    ledger.open(create=False)
    ledger.note_gone(re.findall(_REPORT_NAME, path.name)[0])


def _delete_crash(path: Path) -> None:
    with open(path, "r+b") as file:
        if not try_lock(file.fileno()):
            raise OSError("a running process holds it")
        file.truncate(0)  # so that a start which has just opened it reports nothing
    path.unlink(missing_ok=True)
