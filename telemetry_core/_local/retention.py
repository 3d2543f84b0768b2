"""Delete old logs, oldest first, and only files that this library wrote."""

from __future__ import annotations

import os
import time

from msgspec import Struct

from .._capture import ignoring
from .._config.validation import require_positive
from .._system.files import remove
from .paths import LogName, log_names
from .records import LINE_START

_MEGABYTE = 1_000_000
_DAY = 86_400
_CLOCK_AT_START = time.time() - time.monotonic()


class Retention(Struct, frozen=True, kw_only=True):
    """How much of the log is kept: the table `[plugins.jsonl.retention]`."""

    max_days: float = 30.0
    max_megabytes: float = 256.0
    max_file_megabytes: float = 16.0

    def __post_init__(self) -> None:
        require_positive(self, *self.__struct_fields__)

    @property
    def file_bytes(self) -> float:
        """Where a log continues in the next file. Deleting one file must not take most of the log."""
        return min(self.max_file_megabytes, self.max_megabytes / 4) * _MEGABYTE

    def apply(self, logs: str, current: LogName) -> None:
        """Leaves room for `current` to fill up. It and the file before it always stay."""
        # If the clock has jumped ahead, this run's own files have not grown old by that.
        now = min(time.time(), _CLOCK_AT_START + time.monotonic())
        first_day = time.strftime("%Y-%m-%d", time.gmtime(max(now - self.max_days * _DAY, 0)))
        room = self.max_megabytes * _MEGABYTE - self.file_bytes
        for name in reversed(log_names(logs)):
            path = os.path.join(logs, str(name))
            if name != current and (size := _size_if_ours(path)) is not None:
                room -= size
                was_just_written = name == (current.day, current.part - 1)
                if not was_just_written and (room < 0 or name.day < first_day):
                    remove(path)


def _size_if_ours(path: str) -> int | None:
    with ignoring(OSError):
        if os.path.isfile(path) and not os.path.islink(path):
            with open(path, "rb") as file:
                if file.read(len(LINE_START)) == LINE_START:
                    return os.fstat(file.fileno()).st_size
    return None
