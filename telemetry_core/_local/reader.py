"""Read and follow logs, in constant memory."""

from __future__ import annotations

import asyncio
import gzip
import os
import re
import zlib
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import suppress
from heapq import merge
from math import inf
from operator import itemgetter
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import aiofiles
import aiofiles.os

from .._base import TelemetryError
from .._system.encoding import from_json, to_json
from .._system.files import names_in
from .records import FORMAT_VERSION, LogName, is_erased, is_lasting, journals_directory, logs_directory

Source = str | os.PathLike[str]

_CHUNK = 1 << 18
_PARENT_LEVELS = 3


class LogReader:
    """`source` is an app's directory, a directory of logs, a parent of several of those, or one file,
    which may end in `.gz`. It may also be a list of these.

    Iterate it, with `for` or `async for`, to get each line as a dict, oldest file first. Torn lines
    are skipped and counted in `torn`. `progress` is told how many bytes each read took from the disk.
    """

    def __init__(
        self, source: Source | Sequence[Source], progress: Callable[[int], object] | None = None
    ) -> None:
        self.sources = [Path(one) for one in ([source] if isinstance(source, str | os.PathLike) else source)]
        self.progress = progress
        self._parsers: dict[Path, tuple[int, Parser]] = {}
        """Each file's inode, and how far it has been read."""

    @property
    def torn(self) -> int:
        return sum(parser.torn for _, parser in self._parsers.values())

    def files(self) -> list[Path]:
        """Oldest first. Lines that killed processes left in their journals are put back first."""
        found = {os.path.realpath(file): file for source in self.sources for file in _files_of(source)}
        return sorted(found.values(), key=lambda file: (_log_name(file.name) or LogName("~"), file))

    def records(self, *, containing: str = "", first_day: str = "") -> Iterator[Record]:
        """The arguments spare work: lines without that text, and earlier days' files, are passed over."""
        for parser, block in self._blocks(containing, first_day):
            yield from parser.records_in(block)

    def last(self, count: int) -> list[Record]:
        """The newest records. `follow()` then goes on from exactly there."""
        places: dict[Path, list[Record]] = {}
        self._parsers = {}
        for path in reversed(self.files()):
            place = path if path in self.sources else path.parent
            may_grow = place not in places  # so `follow()` must know what it holds, in case it is thinned
            found = places.setdefault(place, [])
            if len(found) < count or may_grow:
                records = (r for parser, block in self._read(path) for r in parser.records_in(block))
                found[:0] = deque(records, maxlen=count - len(found))
            else:
                self._skip(path)
        return list(deque(merge(*places.values(), key=itemgetter("timestamp")), maxlen=count))

    def __iter__(self) -> Iterator[Record]:
        return self.records()

    async def __aiter__(self) -> AsyncIterator[Record]:
        batches = (parser.records_in(block) for parser, block in self._blocks())
        while (records := await aiofiles.os.wrap(next)(batches, None)) is not None:
            for record in records:
                yield record

    async def follow(self, interval: float = 0.2) -> AsyncIterator[Record]:
        """Every line not yet read, and then each new one, across rolls, midnight and writers."""
        while True:
            for path in await aiofiles.os.wrap(self.files)():
                with suppress(FileNotFoundError):  # retention has just deleted it
                    if not is_packed(path):
                        async for record in self._read_on(path):
                            yield record
            await asyncio.sleep(interval)

    def _blocks(self, containing: str = "", first_day: str = "") -> Iterator[tuple[Parser, bytes]]:
        self._parsers = {}
        for path in self.files():
            if (name := _log_name(path.name)) is None or name.day >= first_day:
                yield from self._read(path, containing)

    def _read(self, path: Path, containing: str = "") -> Iterator[tuple[Parser, bytes]]:
        """Whole lines, some at a time, with the parser for them."""
        parser, position = Parser(path, containing.encode()), 0
        try:
            with open(path, "rb") as raw:
                self._parsers[path] = os.fstat(raw.fileno()).st_ino, parser
                stream = gzip.GzipFile(fileobj=raw) if is_packed(path) else raw
                while chunk := stream.read1(_CHUNK):
                    yield parser, parser.whole_lines(chunk)
                    if self.progress is not None:
                        self.progress(raw.tell() - position)
                        position = raw.tell()
        except FileNotFoundError:
            name = LogName.parse(path.name)
            if name and not name.is_thinned:  # it may have been thinned since it was listed
                yield from self._read(path.with_name(str(name.as_thinned())), containing)
            return
        except (OSError, EOFError, zlib.error) as error:
            if not (parser.offset and is_packed(path)):
                raise UnreadableLog(f"cannot read {path}: {error}") from error
            parser.torn += 1  # the rest of an archive that is damaged or cut short
        yield parser, parser.last_lines()

    def _skip(self, path: Path) -> None:
        with suppress(FileNotFoundError):
            status, parser = path.stat(), Parser(path)
            parser.offset, parser.lasting = status.st_size, inf
            self._parsers[path] = status.st_ino, parser

    async def _read_on(self, path: Path) -> AsyncIterator[Record]:
        status = await aiofiles.os.stat(path)
        inode, parser = self._parsers.get(path, (None, Parser(path)))
        if inode != status.st_ino or status.st_size < parser.offset:  # new, or deleted and made again
            parser = Parser(path, already_read=self._read_before_thinning(path))
        self._parsers[path] = status.st_ino, parser
        if status.st_size > parser.offset:
            async with aiofiles.open(path, "rb") as file:
                await file.seek(parser.offset)
                while chunk := await file.read(_CHUNK):
                    for record in parser.feed(chunk):
                        yield record

    def _read_before_thinning(self, path: Path) -> float:
        """How many of a thinned file's records have been read in its original."""
        name = LogName.parse(path.name)
        if name is None or not name.is_thinned:
            return 0
        original = self._parsers.get(path.with_name(str(LogName(name.day, name.part))))
        return original[1].lasting if original else 0


def lines_before(reader: LogReader, record: Record, count: int) -> list[Record]:
    """The last records that a record's process logged before it. Only the end of each block is parsed."""
    process = record.get("session_id"), record.get("pid")
    session, its_id = str(process[0] or "").encode(), record["id"].encode()
    pid = re.compile(rb'"pid": *%d\b' % process[1] if type(process[1]) is int else b"")
    earlier: deque[Record] = deque(maxlen=count)
    for parser, block in reader._blocks():
        if session not in block or not pid.search(block):
            continue
        found: list[Record] = []
        is_last, may_be_last = False, its_id in block
        for line in reversed(block.split(b"\n")):
            if len(found) >= count and not may_be_last:
                break
            other = parser.parse(line) if session in line and pid.search(line) else None
            if other and other["id"] == record["id"]:
                found, is_last = [], True
            elif other and (other.get("session_id"), other.get("pid")) == process:
                found.append(other)
        earlier.extend(reversed(found))
        if is_last:
            break
    return list(earlier)


def recover_journals(directory: Path) -> None:
    """Move to an app's log what its killed processes left in their journals."""
    recover = resolve_name("telemetry_plugins.jsonl.journal:recover")
    recover(journals_directory(directory), logs_directory(directory))


def _files_of(source: Path, levels: int = _PARENT_LEVELS) -> list[Path]:
    if source.is_file():
        return [source]
    if source.is_fifo() or source.is_char_device():
        raise UnreadableLog(f"{source} is a pipe or a device; save the log to a file")
    logs = logs_directory(source)
    recover_journals(source)
    directory = Path(logs) if os.path.isdir(logs) else source
    entries = names_in(str(directory))
    names = {name for name in entries if name.lower().endswith((".jsonl", ".jsonl.gz"))}
    names -= {f"{name}.gz" for name in names}  # someone has unpacked it
    thinned = [name for name in names if ".errors." in name and _log_name(name)]
    names -= {name.replace(".errors.", ".") for name in thinned}  # a kill has left the original
    if levels < _PARENT_LEVELS:  # this far down, only our own names are taken for logs
        names = set(filter(_log_name, names))
    if names or not levels:
        return [directory / name for name in names]
    below = (directory / name for name in entries if os.path.isdir(directory / name))
    return [file for child in below for file in _files_of(child, levels - 1)]


def is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _log_name(name: str) -> LogName | None:
    return LogName.parse(name.removesuffix(".gz"))


Record = dict[str, Any]

MAX_LINE = 64 * 1024 * 1024

_OTHER_FORMATS = (
    ((BOM_UTF16_LE, BOM_UTF16_BE), "has been saved as UTF-16; ask for the original, or convert it to UTF-8"),
    ((b"\x1f\x8b",), "is packed with gzip; give it the ending .gz"),
    ((b"PK\x03\x04", b"7z\xbc\xaf", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"), "is an archive; unpack it"),
)
_START = re.compile(rb'\{"v": ?\d')
_ARRAY = re.compile(rb'\s*\[\s*\{\s*"')
_SHOWN = re.compile(rb'\s*\{\s*"(?:record|before)": ?[{[]')
_PRETTY = re.compile(rb'\s*\{\r?\n(?:[ \t][^\n]*\n)*?[ \t]+"v": ')


class UnreadableLog(TelemetryError):
    """A file is not a log that this release can read. The message names the cause."""

    __module__ = "telemetry_core.store"
    code = "unreadable_log"


class Parser:
    def __init__(self, path: Path, containing: bytes = b"", already_read: float = 0) -> None:
        """The first `already_read` lasting records are passed over."""
        self.torn = 0
        self.offset = 0
        """How many bytes it has been fed."""
        self.lasting: float = inf if containing else 0
        """How many of its records would outlast a thinning. Infinite if some lines were not looked at."""
        self._already_read = already_read
        self._path = path
        self._containing = containing
        self._unfinished = bytearray()
        self._is_shown = False
        """Whether it is the output of `show --json`, which is one document."""
        self._is_mixed = ".jsonl" not in path.name.lower()
        """Captured output, where other programs' lines are to be expected, and ours may have a prefix."""

    def feed(self, chunk: bytes) -> list[Record]:
        """The records of the lines that `chunk` completes."""
        return self.records_in(self.whole_lines(chunk))

    def whole_lines(self, chunk: bytes) -> bytes:
        """The lines that `chunk` completes."""
        if not self.offset:
            self._is_shown = bool(_SHOWN.match(chunk.removeprefix(BOM_UTF8)))
            if not self._is_shown and (cause := other_format(chunk)):
                raise UnreadableLog(f"{self._path} {cause}")
        self.offset += len(chunk)
        end = 0 if self._is_shown else chunk.rfind(b"\n") + 1
        if not end:
            if len(self._unfinished) < MAX_LINE:  # past that, the line will count as torn
                self._unfinished += chunk
            return b""
        start = 0 if len(self._unfinished) < MAX_LINE else chunk.index(b"\n")
        lines = b"".join((self._unfinished, memoryview(chunk)[start:end]))
        self._unfinished = bytearray(chunk[end:])
        return lines

    def last_lines(self) -> bytes:
        """A last line may lack its newline. One that is not whole is kept: its writer may not be done."""
        last = bytes(self._unfinished)
        if self._is_shown:
            try:
                shown = from_json(last.removeprefix(BOM_UTF8))
                return b"\n".join(map(to_json, [*shown.get("before", ()), shown["record"]]))
            except (ValueError, TypeError, KeyError):
                raise UnreadableLog(f"{self._path} is not the whole output of one `show --json`") from None
        trial = Parser(self._path)
        if self._containing in last and trial.parse(last):
            self._unfinished.clear()
            return last
        self.torn += trial.torn
        return b""

    def records_in(self, lines: bytes) -> list[Record]:
        wanted = self._containing
        if wanted not in lines:
            return []
        return [
            record for line in lines.split(b"\n") if line and wanted in line and (record := self.parse(line))
        ]

    def parse(self, line: bytes) -> Record | None:
        if self._is_mixed:
            if (start := _START.search(line)) is None:
                return None
            line = line[start.start() :]
        if line.endswith((b" ", b":0}")) and is_erased(line):
            return None
        try:
            record: Record = from_json(line.removeprefix(BOM_UTF8))
            version = record["v"]
            if version == FORMAT_VERSION and (
                type(record["id"])
                is type(record["timestamp"])
                is type(record["level"])
                is type(record["message"])
                is str
            ):
                if is_lasting(record):
                    self.lasting += 1
                    if self._already_read and self.lasting <= self._already_read:
                        return {}
                return record
            if type(version) is int and version > FORMAT_VERSION:
                raise UnreadableLog(
                    f"{self._path} is in log format version {version}, and this release reads version "
                    f"{FORMAT_VERSION}; upgrade telemetry-core"
                )
        except (ValueError, TypeError, KeyError):
            pass
        self.torn += bool(line.removeprefix(BOM_UTF8).strip())
        return None


def other_format(start: bytes) -> str | None:
    text = start.removeprefix(BOM_UTF8)
    if _ARRAY.match(text) and b'"session_id"' in text:
        return "has been saved as a JSON array; `jq -c '.[]'` makes it one event a line again"
    if _PRETTY.match(text):
        return "has been pretty-printed; `jq -c .` makes it one event a line again"
    return next((cause for signature, cause in _OTHER_FORMATS if start.startswith(signature)), None)
