"""Report a segfault or an abort at the next start. Off by default, because it installs signal handlers.

Each process has faulthandler write to a file of its own, which it keeps locked. A later start finds a dump
in a file that no process holds any more. Format version 1 of that file is a line of JSON about the run,
and then what faulthandler wrote.
"""

from __future__ import annotations

import atexit
import faulthandler
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from io import FileIO
from pathlib import Path
from weakref import WeakSet

from msgspec import Struct, convert
from msgspec.structs import replace

from telemetry_core.config import Config
from telemetry_core.errors import raise_if_from_signal_handler
from telemetry_core.event import STARTED
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import NativeCrash
from telemetry_plugins._support import OwnFile, after_fork, lock, notice_fork, renumbered, write_all


class Options(Struct, frozen=True):
    """There are none, so any is refused."""


@hookimpl
def telemetry_start(config: Config) -> Callable[[], None]:
    config.options("native", Options)
    return Recorder(config).stop


@hookimpl
def telemetry_native_crashes(config: Config) -> Iterator[NativeCrash]:
    for file, data in _abandoned_files(config):
        try:
            if _has_dump(data):
                yield _read_crash(data, file.written)
        except ValueError:
            config.warn("the file of an earlier native crash is damaged, and was deleted")
        file.remove()


_running: list[Recorder] = []
"""A new pipeline starts before the old one stops. The last one has faulthandler."""
_targets: WeakSet[FileIO] = WeakSet()
"""Only faulthandler holds one. So it is gone once the program has disabled that, or taken it over."""


class Recorder:
    """Points faulthandler at this process's crash file, unless the program has its own use for it."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.file: CrashFile | None = None
        self.first_line = b""
        if _targets or not faulthandler.is_enabled():
            try:
                self.open()
            except OSError as error:
                raise_if_from_signal_handler(error)
                config.warn(f"native crashes will not be reported: {error.strerror}")
        _running.append(self)

    def open(self) -> None:
        self.first_line, file = _first_line(self.config), _create_file(self.config)
        try:
            write_all(file.fd, self.first_line)
        except OSError:
            file.remove()
            raise
        self.file = file
        self._enable()

    def stop(self) -> None:
        was_last = _running[-1] is self
        _running.remove(self)
        if _targets and (was_last or not any(other.file for other in _running)):
            faulthandler.disable()
            if _running:
                _running[-1]._enable()
        if self.file is not None:
            self.file.remove()

    def _enable(self) -> None:
        if self.file is not None and self.file.is_ours():
            target = FileIO(self.file.fd, "w", closefd=False)
            _targets.add(target)
            # Other threads go on running during a dump. To read their stacks could crash with another signal.
            faulthandler.enable(target, all_threads=False)


def _after_fork() -> None:
    for recorder in _running:
        if recorder.file is not None:  # it is the parent's
            recorder.file.close()
            recorder.file = None
    if _targets and _running:
        try:
            # A server may fork for months without another start, and its workers end without tidying up.
            for file, data in _abandoned_files(_running[-1].config):
                if not _has_dump(data):
                    file.remove()
            _running[-1].open()
        except OSError:
            faulthandler.disable()


def _at_exit() -> None:
    """Forget the dumps that the process has survived, as it does when Windows or a JVM handles the fault.

    The file stays until the next start, because extensions often crash while Python shuts down.
    """
    notice_fork()
    for recorder in _running:
        if recorder.file is not None:
            recorder.file.truncate(len(recorder.first_line))


atexit.register(_at_exit)
after_fork(_after_fork)


_FOLDER = "native"
_ENDING = ".v1.crash"
_MAX_SIZE = 1_000_000
_HIGH_DESCRIPTORS = (900, 200)


class CrashFile(OwnFile):
    """A crash file that this process holds. The system lets go of it when the process dies."""

    def __init__(self, path: Path, flags: int) -> None:
        """Raises OSError if another process has the file, or has just removed it."""
        super().__init__(str(path), flags)
        try:
            lock(self.fd)
            self.fd = renumbered(self.fd, *_HIGH_DESCRIPTORS)  # faulthandler writes to the number unchecked
            self.written = os.stat(path).st_mtime
        except BaseException:
            self.close()
            if flags & os.O_CREAT:  # on a file system without locks, nobody else would
                path.unlink(missing_ok=True)
            raise

    def truncate(self, length: int) -> None:
        with suppress(OSError):
            os.ftruncate(self.fileno(), length)

    def remove(self) -> None:
        self.truncate(0)  # so that nobody reports it again, even if it stays
        if sys.platform == "win32":  # which removes no open file
            self.close()
        with suppress(OSError):
            os.unlink(self.path)
        self.close()


def _create_file(config: Config) -> CrashFile:
    def attempt() -> CrashFile:
        path = config.directory / _FOLDER / f"{os.urandom(8).hex()}{_ENDING}"
        return CrashFile(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_EXCL)

    for _ in range(10):
        with suppress(OSError):  # another process took it for abandoned before we had locked it
            return attempt()
    return attempt()


def _abandoned_files(config: Config) -> Iterator[tuple[CrashFile, bytes]]:
    """The files of processes that have ended, with what they hold. Each is ours until the next is taken."""
    for path in sorted((config.directory / _FOLDER).glob(f"*{_ENDING}")):
        with suppress(OSError), closing(CrashFile(path, os.O_RDWR)) as file:
            yield file, os.read(file.fd, _MAX_SIZE)


_HEADING = re.compile(r"^(?:Fatal Python error|Windows fatal exception): (.*)$", re.MULTILINE)
_FRAME = re.compile(r'^  File "(.*)", line (\d{1,9}|\?\?\?) in (.*)$', re.MULTILINE)
# Backslashes are not escaped, so this takes only what could stand for a character beyond ASCII.
_ESCAPE = re.compile(r"\\(x[89a-f][0-9a-f]|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})")
_SIGNALS = {
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
    "Illegal instruction": "SIGILL",
    "Segmentation fault": "SIGSEGV",
    # Windows has exceptions instead.
    "access violation": "SIGSEGV",
    "stack overflow": "SIGSEGV",
    "page error": "SIGBUS",
    "float divide by zero": "SIGFPE",
    "float overflow": "SIGFPE",
    "int divide by zero": "SIGFPE",
    "integer overflow": "SIGFPE",
}


def _first_line(config: Config) -> bytes:
    cwd = ""
    with suppress(OSError):  # it has been deleted
        cwd = os.getcwd()
    run = {
        "id": os.urandom(16).hex(),
        "session_id": config.session_id,
        "version": config.version,
        "environment": config.environment,
        "python": ".".join(map(str, sys.version_info[:3])),
        "remote": config.remote if config.may_ever_send else False,
        "pid": os.getpid(),
        "cwd": cwd,
        "started": STARTED,
        "import_roots": [os.path.join(cwd, root) for root in sys.path if isinstance(root, str)],
    }
    return json.dumps(run).encode() + b"\n"


def _has_dump(data: bytes) -> bool:
    return bool(data.partition(b"\n")[2])


def _read_crash(data: bytes, written: float) -> NativeCrash:
    """Raises ValueError if the file is damaged."""
    run, _, rest = data.partition(b"\n")
    dump = rest.decode(errors="replace").replace("\r\n", "\n")
    # The program has survived all dumps but the last.
    *_, last = None, *_HEADING.finditer(dump)
    frames = [
        (_unescaped(path), int(line) if line.isdigit() else 0, _unescaped(function))
        for path, line, function in _FRAME.findall(dump, last.end() if last else 0)
    ]
    signal = _SIGNALS.get(last[1]) if last else None
    crash = convert(json.loads(run), NativeCrash)
    return replace(crash, ended=written, signal=signal, frames=tuple(frames[::-1]), dump=dump)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1][1:], 16)), text)
