"""Write every event, in full, to the process's standard output or standard error.

This uses the descriptor and not `sys.stdout`, which may have been replaced: Celery's writes into `logging`,
from where each line would come back as an event. It also leaves nothing in a buffer for a fork to copy.
"""

from __future__ import annotations

import errno
import os
import select
import stat
import sys
import time
from typing import Literal

from msgspec import Struct

from telemetry_core.config import Config, Level
from telemetry_core.errors import raise_if_from_signal_handler
from telemetry_core.event import LEVELS, Event
from telemetry_core.hooks import hookimpl
from telemetry_core.store import line_encoder

from .pretty import Pretty


class Options(Struct, frozen=True):
    format: Literal["pretty", "json"] = "pretty"
    stream: Literal["stderr", "stdout"] = "stderr"
    level: Level = "debug"
    color: bool | None = None
    """For "pretty". By default, only on a terminal."""


class ConsoleSink:
    name = "console"

    def __init__(self, config: Config, options: Options) -> None:
        self._config, self._options = config, options
        self.after_fork()

    def write(self, event: Event) -> None:
        if LEVELS[event.level] >= LEVELS[self._options.level]:
            self._stream.write(self._encode(event))

    def write_through(self, event: Event) -> None:
        if self._stream.is_in_use:  # the pipeline then offers the event to `write`, once that has returned
            raise BlockingIOError("another line is being written")
        self.write(event)

    def after_fork(self) -> None:
        self._stream = Stream(self._options.stream)
        if self._options.format == "json":
            self._encode = line_encoder(self._config)
        else:
            color = self._stream.shows_color() if self._options.color is None else self._options.color
            pretty, encoding = Pretty(self._config.packages, color=color), self._stream.encoding
            self._encode = lambda event: pretty.render(event).encode(encoding, "backslashreplace")


@hookimpl
def telemetry_local_sinks(config: Config) -> list[ConsoleSink]:
    return [ConsoleSink(config, config.options("console", Options))]


if sys.platform != "win32":
    import fcntl

PATIENCE = 1.0
"""How many seconds a line waits for its turn, and then for a reader that takes nothing."""

_LOCKED_BYTE = 2**31 - 2  # any will do that the host is unlikely to lock


class Stream:
    """Writes whole lines to a standard stream that other processes share."""

    def __init__(self, name: str) -> None:
        original = getattr(sys, f"__{name}__")
        self.encoding: str = getattr(original, "encoding", None) or "utf-8"
        self.is_in_use = False
        self._name = name
        # If the process started without the stream, its number now belongs to some file of the host's.
        self._descriptor = -1 if original is None else {"stdout": 1, "stderr": 2}[name]
        self._is_mid_line = False
        self._reader_is_stuck = self._lock_is_stuck = False

    def shows_color(self) -> bool:
        is_refused = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        return os.isatty(self._descriptor) and not is_refused and sys.platform != "win32"

    def write(self, lines: bytes) -> None:
        """Raises `OSError` if the stream is closed, or if its reader has stopped reading."""
        try:
            self.is_in_use = True
            is_file = stat.S_ISREG(os.fstat(self._descriptor).st_mode)
            if is_file or sys.platform == "win32":
                self._write_all(lines, is_shared_pipe=False)
            else:
                self._write_in_turn(lines)
        finally:
            self.is_in_use = False

    def _write_all(self, lines: bytes, *, is_shared_pipe: bool) -> None:
        rest = memoryview(b"\n" + lines if self._is_mid_line else lines)
        while rest:
            written = self._write_some(rest) if is_shared_pipe else os.write(self._descriptor, rest)
            if written:
                self._is_mid_line = rest[written - 1] != ord("\n")
                rest = rest[written:]

    def _write_some(self, data: memoryview) -> int:
        """As much as fits without blocking."""
        deadline = time.monotonic() + PATIENCE
        while True:
            self._wait_for_room()
            try:
                return _write_without_waiting(self._descriptor, data)
            except BlockingIOError as error:  # another writer has taken the room
                raise_if_from_signal_handler(error)
                if time.monotonic() > deadline:
                    raise

    def _wait_for_room(self) -> None:
        patience = 0 if self._reader_is_stuck else PATIENCE
        if sys.platform != "win32" and hasattr(select, "poll"):
            poll = select.poll()
            poll.register(self._descriptor, select.POLLOUT)
            ready = poll.poll(patience * 1000)
            # To find this out by writing would kill a host that has restored the default of SIGPIPE.
            if ready and ready[0][1] & (select.POLLERR | select.POLLHUP):
                raise BrokenPipeError(errno.EPIPE, f"{self._name} is closed")
            self._reader_is_stuck = not ready
        else:
            self._reader_is_stuck = not select.select([], [self._descriptor], [], patience)[1]
        if self._reader_is_stuck:
            raise TimeoutError(f"nothing is reading {self._name}")

    def _write_in_turn(self, lines: bytes) -> None:
        """A pipe keeps only short writes whole, so processes take turns. Without a turn, we write anyway.

        A record lock belongs to a process. So it also works between forks, and ends if its holder is killed.
        """
        deadline = time.monotonic() + (0 if self._lock_is_stuck else PATIENCE)
        try:
            while not (has_turn := self._set_lock(held=True)) and time.monotonic() < deadline:
                time.sleep(0.0005)
            self._lock_is_stuck = not has_turn
            self._write_all(lines, is_shared_pipe=True)
        finally:
            self._set_lock(held=False)

    def _set_lock(self, *, held: bool) -> bool:
        """False if another process has the lock. A stream that cannot be locked is never waited for."""
        if sys.platform != "win32":
            operation = fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN
            try:
                fcntl.lockf(self._descriptor, operation, 1, _LOCKED_BYTE)
            except OSError as error:
                raise_if_from_signal_handler(error)
                return error.errno not in (errno.EACCES, errno.EAGAIN)
        return True


def _write_without_waiting(descriptor: int, data: memoryview) -> int:
    """The descriptor's own blocking mode is the host's, and stays as it is."""
    if sys.platform == "linux" and hasattr(os, "RWF_NOWAIT"):
        try:
            return os.pwritev(descriptor, [data], -1, os.RWF_NOWAIT)
        except (BlockingIOError, BrokenPipeError):
            raise
        except OSError as error:  # terminals and older kernels do not offer it
            raise_if_from_signal_handler(error)
    return os.write(descriptor, data[: getattr(select, "PIPE_BUF", 512)])  # what `poll` has promised room for
