"""Point faulthandler at this process's crash file, unless the program has its own use for it."""

from __future__ import annotations

import atexit
import faulthandler
import os
from contextlib import suppress
from weakref import WeakSet

from telemetry_core.config import Config
from telemetry_core.errors import raise_if_from_signal_handler
from telemetry_plugins._support import after_fork, notice_fork

from . import dumps, files

_running: list[Recorder] = []
"""A new pipeline starts before the old one stops. The last one has faulthandler."""


class _Target:
    """Only faulthandler holds this. So it is gone once the program has disabled that, or taken it over."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        _targets.add(self)

    def fileno(self) -> int:
        return self._fd

    def flush(self) -> None:
        pass


_targets: WeakSet[_Target] = WeakSet()


class Recorder:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._file: files.CrashFile | None = None
        self._length = 0
        if _targets or not faulthandler.is_enabled():
            try:
                self.open()
            except OSError as error:
                raise_if_from_signal_handler(error)
                config.warn(f"native crashes will not be reported: {error.strerror}")
        _running.append(self)

    def open(self) -> None:
        line = dumps.first_line(self._config)
        self._file, self._length = files.create(self._config), len(line)
        try:
            while line:
                line = line[os.write(self._file.fd, line) :]
        except OSError:
            self._remove_the_file()
            raise
        self._enable()

    def stop(self) -> None:
        if self not in _running:
            return
        was_last = _running[-1] is self
        _running.remove(self)
        if _targets and (was_last or not any(other._file for other in _running)):
            faulthandler.disable()
            if _running:
                _running[-1]._enable()
        self._remove_the_file()

    def forget_dumps(self) -> None:
        """The process has survived them, as it does when Windows or a JVM handles the fault."""
        if self._file is not None and self._file.is_open():
            with suppress(OSError):
                os.ftruncate(self._file.fd, self._length)

    def leave_to_the_parent(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def remove_unused_files(self) -> None:
        """A server may fork for months without another start, and its workers end without tidying up."""
        for file, data in files.abandoned(self._config):
            if not dumps.has_dump(data):
                file.remove()

    def _enable(self) -> None:
        # Other threads go on running during a dump. Reading their stacks could crash, with another signal.
        if self._file is not None and self._file.is_open():
            faulthandler.enable(_Target(self._file.fd), all_threads=False)

    def _remove_the_file(self) -> None:
        if self._file is not None:
            self._file.remove()
            self._file = None


def _after_fork() -> None:
    for recorder in _running:
        recorder.leave_to_the_parent()
    if _targets and _running:
        try:
            _running[-1].remove_unused_files()
            _running[-1].open()
        except OSError:
            faulthandler.disable()


def _at_exit() -> None:
    """The file stays until the next start, because extensions often crash while Python shuts down."""
    notice_fork()
    for recorder in _running:
        recorder.forget_dumps()


atexit.register(_at_exit)
after_fork(_after_fork)
