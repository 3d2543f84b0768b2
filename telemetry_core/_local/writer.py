"""The local sink that writes the log: lines wait in memory, with a copy in the journal."""

from __future__ import annotations

from contextlib import closing
from os import getcwd
from typing import Any

from .._base import raise_if_from_signal_handler
from .._capture import LEVELS, SECOND, Event
from .._config.schema import Config
from .._system.encoding import to_json
from .appender import Appender
from .buffer import FlushPolicy
from .journal import CAPACITY, Journal, already_written, has_room, recover
from .paths import LogName, journals_directory, logs_directory
from .records import Encoder, PlainForms, day_of
from .retention import Retention

_SHORT_LINE = 4_000
_EQUALS, _AT = b"=@"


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
        self._forms = PlainForms(self._encoder, 0, "")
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
        if not (self._lines and self._join_the_batch(line, day)):
            self._begin_a_batch(line, event.level, day)

    def add_plain(self, new_id: str, time: int, level: str, message: str, fields: dict[str, Any]) -> bool:
        """Like `write`, for a message that has no `Event`. False if it needs one after all."""
        try:
            forms, cwd = self._forms, getcwd()
            if not 0 <= (fraction := time - forms.start) < SECOND or cwd != forms.cwd:
                forms = self._forms = PlainForms(self._encoder, time, cwd)
                fraction = time - forms.start
            rest = b',"fields":' + to_json(fields) if fields else b""
            line = forms.by_level[level] % (new_id.encode(), fraction, to_json(message), rest)
        except (OSError, ValueError) as error:  # a deleted working directory, or a lone surrogate
            raise_if_from_signal_handler(error)
            return False
        if _EQUALS in line or _AT in line or len(line) > _SHORT_LINE:  # it may need masking, or cutting
            return False
        if self._lines:
            return forms.day == self._day and self._add(line)
        self._begin_a_batch(line, level, forms.day)
        return True

    def _add(self, line: bytes) -> bool:
        """False if the batch has no room for the line."""
        if (size := self._size + len(line)) > CAPACITY:
            return False
        self._size = size
        self._lines.append(line)
        if self._journal is not None:
            try:
                self._journal.append(line)
            except ValueError as error:  # a Ctrl-C has left an earlier batch in it
                raise_if_from_signal_handler(error)
                self._copy_to_the_journal()
        return True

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
        self._forms = PlainForms(self._encoder, 0, "")

    def _join_the_batch(self, line: bytes, day: str) -> bool:
        """False if the batch had no place for the line, and has been written."""
        if day != self._day:
            self._flush_if_possible()
            self._day = day
        if self._lines and self._add(line):
            return True
        self.flush()  # if the disk refuses, this event is dropped
        return False

    def _begin_a_batch(self, line: bytes, level: str, day: str) -> None:
        """A line that is to be written at once needs the journal only if that fails."""
        self._day = day
        if LEVELS[level] >= self._flush_rank or len(line) > CAPACITY:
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
