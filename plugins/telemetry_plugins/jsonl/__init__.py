"""Keep every event, in full, in dated JSONL files. Lines wait in memory until their batch is written.

journal     a copy of the batch that outlives a kill
appender    adds a batch to the day's file, beside other processes
retention   keeps the log within its age and size
"""

from __future__ import annotations

from contextlib import closing

from telemetry_core.config import Config
from telemetry_core.event import Event
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import FlushPolicy
from telemetry_plugins._support import (
    Encoder,
    LogName,
    day_of,
    journals_directory,
    logs_directory,
    raise_if_from_signal_handler,
)

from .appender import Appender
from .journal import CAPACITY, Journal, already_written, has_room, recover
from .retention import Retention

__all__ = ["LogWriter", "Retention"]


class Options(FlushPolicy, frozen=True, kw_only=True):
    retention: Retention = Retention()


@hookimpl
def telemetry_local_sinks(config: Config) -> list[LogWriter]:
    options = config.options("jsonl", Options)
    return [LogWriter(config, options, options.retention)]


@hookimpl
def telemetry_start(config: Config) -> None:
    """Old logs expire even in a run that writes nothing."""
    config.options("jsonl", Options).retention.expire(config.directory)


class LogWriter:
    """Writes events to `config.directory` in the log format. This is the sink of the `jsonl` plugin."""

    name = "jsonl"

    def __init__(self, config: Config, policy: FlushPolicy, retention: Retention) -> None:
        self.flush_policy = policy
        self._flush_rank = policy.flush_rank
        self._directory, self._retention = config.directory, retention
        self._logs = logs_directory(config.directory)
        self._journals = journals_directory(config.directory)
        self._appender = Appender(self._logs, retention)
        self._encoder = Encoder(config.session_id, config.version)
        self._journal: Journal | None = None
        self._lines: list[bytes] = []
        self._size, self._day = 0, ""
        self._begun_at: tuple[LogName, int] | None = None
        """Where a write of `_lines` was begun. It stays set if a full disk or a Ctrl-C cuts that short."""
        recover(self._journals, self._logs)

    @property
    def pending(self) -> int:
        return len(self._lines)

    def write(self, event: Event) -> None:
        line, day = self._encoder.line(event), event.timestamp[:10]
        if self._lines and day != self._day:
            self._flush_if_possible()
        self._day = day
        if self._lines and self._size + len(line) > CAPACITY:
            self.flush()  # if the disk refuses, this event is dropped
        if not self._lines:
            self._write_now_or_begin_a_batch(line, event.rank)
            return
        self._size += len(line)
        self._lines.append(line)
        if self._journal is not None:
            try:
                self._journal.append(line)
            except ValueError as error:  # a Ctrl-C has left an earlier batch in it
                raise_if_from_signal_handler(error)
                self._copy_to_the_journal()

    def flush(self) -> None:
        if not self._lines:
            return
        if self._begun_at is not None:
            done = already_written(self._lines, self._logs, *self._begun_at)
            self._lines, self._begun_at = self._lines[done:], None
            self._size = sum(map(len, self._lines))
            self._copy_to_the_journal()
        elif self._journal is not None and not self._journal.is_usable():
            self._drop_the_journal()
        if batch := b"".join(self._lines):
            # After a Ctrl-C the journal may lack a line. Recovery would then double those behind it.
            if self._journal is not None and self._journal.used != len(batch):
                self._copy_to_the_journal()
            self._appender.append(day_of(batch), batch, self._begin_at)
        self._lines, self._size, self._begun_at = [], 0, None
        if self._journal is not None:
            self._journal.clear()

    def write_through(self, event: Event) -> None:
        line = self._encoder.line(event)
        # No patience: the lock's holder may be the code that we interrupted.
        with closing(Appender(self._logs, patience=0)) as appender:
            appender.append(day_of(line), line)

    def close(self) -> None:
        self._drop_the_journal(keep=bool(self._lines))
        self._appender.close()
        recover(self._journals, self._logs)  # what this run's workers left behind
        self._retention.expire(self._directory)

    def after_fork(self) -> None:
        self._drop_the_journal(keep=True)
        self._lines, self._size, self._begun_at = [], 0, None
        self._flush_rank = 0  # a child may end without its exit handlers
        self._appender.close()  # an inherited descriptor would share the parent's lock
        self._encoder = Encoder(self._encoder.session_id, self._encoder.version)

    def _write_now_or_begin_a_batch(self, line: bytes, rank: int) -> None:
        """The pipeline would flush an error next. To write it here spares the journal, unless that fails."""
        if rank >= self._flush_rank or len(line) > CAPACITY:
            try:
                self._appender.append(self._day, line)
                return
            except OSError as error:
                raise_if_from_signal_handler(error)
                if len(line) > CAPACITY:
                    raise
        self._lines, self._size = [line], len(line)
        self._copy_to_the_journal()
        if self._journal is None:
            self._flush_if_possible()

    def _copy_to_the_journal(self) -> None:
        if self._journal is not None and not self._journal.is_usable():
            self._drop_the_journal()
        try:
            if self._journal is None and has_room(self._journals):
                self._journal = Journal(self._journals)
        except OSError as error:
            raise_if_from_signal_handler(error)
        if self._journal is not None:
            self._journal.clear()
            self._journal.append(b"".join(self._lines))

    def _begin_at(self, name: LogName, offset: int) -> None:
        self._begun_at = name, offset
        if self._journal is not None:
            self._journal.mark(name, offset)

    def _drop_the_journal(self, *, keep: bool = False) -> None:
        journal, self._journal = self._journal, None
        if journal is not None:
            journal.close(keep=keep)

    def _flush_if_possible(self) -> None:
        try:
            self.flush()
        except OSError as error:  # the lines are kept, and the pipeline's own flush reports the fault
            raise_if_from_signal_handler(error)
