"""The names of log files: `YYYY-MM-DD.jsonl`, then `YYYY-MM-DD.1.jsonl` and so on.

A file that has been thinned to its errors ends in `.errors.jsonl` instead.
"""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from .._system.files import names_in

_NAME = re.compile(r"(\d{4}-\d\d-\d\d)(?:\.([1-9]\d*))?(\.errors)?\.jsonl")


class LogName(NamedTuple):
    """Sorts oldest first."""

    day: str
    part: int = 0
    is_thinned: bool = False

    def __str__(self) -> str:
        stem = f"{self.day}.{self.part}" if self.part else self.day
        return f"{stem}.errors.jsonl" if self.is_thinned else f"{stem}.jsonl"

    def path_in(self, logs: str) -> str:
        return f"{logs}{os.sep}{self}"

    def as_thinned(self) -> LogName:
        return LogName(self.day, self.part, True)

    @classmethod
    def parse(cls, name: str) -> LogName | None:
        match = _NAME.fullmatch(name)
        return match and cls(match[1], int(match[2] or 0), bool(match[3]))

    @classmethod
    def checked(cls, day: str, part: int) -> LogName:
        """For a day out of a journal, which may have come from somebody else's machine."""
        if (name := cls.parse(str(cls(day, part)))) is None:
            raise ValueError("the journal is damaged")
        return name


def logs_directory(directory: str | os.PathLike[str]) -> str:
    return os.path.join(directory, "logs")


def journals_directory(directory: str | os.PathLike[str]) -> str:
    return os.path.join(directory, "journals")


def log_names(logs: str) -> list[LogName]:
    return sorted(filter(None, map(LogName.parse, names_in(logs))))
