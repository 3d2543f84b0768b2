"""Turn one log file's bytes, as they arrive, into records."""

from __future__ import annotations

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from math import inf
from pathlib import Path
from typing import Any

from .._base import TelemetryError
from .._system.encoding import from_json
from .records import FORMAT_VERSION, is_lasting

Record = dict[str, Any]

MAX_LINE = 64 * 1024 * 1024

_OTHER_FORMATS = (
    ((BOM_UTF16_LE, BOM_UTF16_BE), "has been saved as UTF-16; ask for the original, or convert it to UTF-8"),
    ((b"\x1f\x8b",), "is packed with gzip; give it the ending .gz"),
    ((b"PK\x03\x04", b"7z\xbc\xaf", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"), "is an archive; unpack it"),
)
_START = re.compile(rb'\{"v": ?\d')
_ARRAY = re.compile(rb'\s*\[\s*\{\s*"')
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
        self._is_mixed = ".jsonl" not in path.name.lower()
        """Captured output, where other programs' lines are to be expected, and ours may have a prefix."""

    def feed(self, chunk: bytes) -> list[Record]:
        """The records of the lines that `chunk` completes."""
        if not self.offset and (cause := _other_format(chunk)):
            raise UnreadableLog(f"{self._path} {cause}")
        self.offset += len(chunk)
        first, *lines = chunk.split(b"\n")
        if len(self._unfinished) < MAX_LINE:  # past that, the line will count as torn
            self._unfinished += first
        if not lines:
            return []
        whole, self._unfinished = bytes(self._unfinished), bytearray(lines.pop())
        wanted = self._containing
        return [record for line in (whole, *lines) if wanted in line and (record := self._parse(line))]

    def finish(self) -> list[Record]:
        """A last line may lack its newline. One that is not whole is kept: its writer may not be done."""
        last = bytes(self._unfinished)
        if self._containing in last and (record := self._parse(last)):
            self._unfinished.clear()
            return [record]
        return []

    def _parse(self, line: bytes) -> Record | None:
        if self._is_mixed:
            if (start := _START.search(line)) is None:
                return None
            line = line[start.start() :]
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


def _other_format(start: bytes) -> str | None:
    text = start.removeprefix(BOM_UTF8)
    if _ARRAY.match(text) and b'"session_id"' in text:
        return "has been saved as a JSON array; `jq -c '.[]'` makes it one event a line again"
    if _PRETTY.match(text):
        return "has been pretty-printed; `jq -c .` makes it one event a line again"
    return next((cause for signature, cause in _OTHER_FORMATS if start.startswith(signature)), None)
