"""Keep every event, in full, in dated JSONL files."""

from __future__ import annotations

from contextlib import closing

import attrs

from telemetry_core import Event
from telemetry_core.config import Config
from telemetry_core.errors.http import http_failure
from telemetry_core.errors.inspection import raise_if_from_signal_handler
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import FlushPolicy
from telemetry_core.store.appender import Appender
from telemetry_core.store.journal import Journal, recover
from telemetry_core.store.paths import journals_directory, logs_directory
from telemetry_core.store.records import Encoder, day_of
from telemetry_core.store.retention import Retention

_DAY_NS = 86_400 * 10**9


@attrs.frozen(kw_only=True)
class Options(FlushPolicy):
    retention: Retention = attrs.Factory(Retention)


@hookimpl
def telemetry_local_sinks(config: Config) -> list[JsonlSink]:
    return [JsonlSink(config, config.options("jsonl", Options))]


@hookimpl
def telemetry_facts(exception: BaseException) -> dict[str, object] | None:
    failure = http_failure(exception)
    return None if failure is None else {"http": failure._asdict()}


class JsonlSink:
    name = "jsonl"

    def __init__(self, config: Config, options: Options) -> None:
        self.flush_policy = options
        self._config = config
        self._logs = logs_directory(config.directory)
        self._journals = journals_directory(config.directory)
        self._appender = Appender(self._logs, options.retention)
        self._encoder = Encoder(config.session_id, config.version)
        self._journal: Journal | None = None
        self._unbuffered = False
        self._left_at_close = self._day = 0
        recover(self._journals, self._logs)

    @property
    def pending(self) -> int:
        return self._journal.pending if self._journal else self._left_at_close

    def write(self, event: Event) -> None:
        line = self._encoder.line(event)
        if (day := event.time_ns // _DAY_NS) != self._day:
            self._day = day
            self._flush_if_possible()
        journal = self._journal or self._open_journal()
        try:
            journal.append(line)
        except ValueError:  # no room
            journal.drain(self._appender, self._logs)
            self._appender.append(day_of(line), line)
        if self._unbuffered:
            self._flush_if_possible()

    def flush(self) -> None:
        if (journal := self._journal) is not None:
            opened = self._appender.files_opened
            journal.drain(self._appender, self._logs)
            reopened = self._appender.files_opened != opened  # perhaps because the directory was deleted
            if reopened and not self._unbuffered and not journal.survives_a_kill:
                self._journal = None
                journal.close()

    def write_through(self, event: Event) -> None:
        line = self._encoder.line(event)
        # No patience: the lock's holder may be the code that we interrupted.
        with closing(Appender(self._logs, patience=0)) as appender:
            appender.append(day_of(line), line)

    def close(self) -> None:
        self._left_at_close = self.pending
        journal, self._journal = self._journal, None
        if journal is not None:
            journal.close()
        self._appender.close()
        recover(self._journals, self._logs)  # what this run's workers left behind

    def after_fork(self) -> None:
        if self._journal is not None:
            self._journal.abandon()
        self._write_through_memory()
        self._appender.close()  # an inherited descriptor would share the parent's lock
        self._encoder = Encoder(self._config.session_id, self._config.version)

    def _flush_if_possible(self) -> None:
        try:
            self.flush()
        except OSError as error:  # the lines are kept, and the pipeline's own flush reports the fault
            raise_if_from_signal_handler(error)

    def _open_journal(self) -> Journal:
        try:
            self._journal = Journal.create(self._journals)
        except OSError:
            return self._write_through_memory()
        return self._journal

    def _write_through_memory(self) -> Journal:
        self._unbuffered = True
        self._journal = Journal.in_memory()
        return self._journal
