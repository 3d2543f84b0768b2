"""A custom local sink: every event, in full, in a SQLite table.

python examples/sqlite_sink.py events.db
"""

import json
import sqlite3
import sys
from contextlib import closing

from telemetry_core import Event, configure, log
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import Buffer


class SqlitePlugin:
    def __init__(self, path: str) -> None:
        self.path = path

    @hookimpl
    def telemetry_local_sinks(self) -> list[Buffer]:
        return [Buffer(self.insert, name="sqlite")]

    def insert(self, events: list[Event]) -> None:
        rows = [
            (e.id, e.timestamp, e.level, e.message, json.dumps(e.fields), e.exception and e.exception.message)
            for e in events
        ]
        # A connection per batch, because batches arrive on any thread and in forked children.
        with closing(sqlite3.connect(self.path)) as db, db:
            db.execute(
                "CREATE TABLE IF NOT EXISTS events (id PRIMARY KEY, time, level, message, fields, error)"
            )
            db.executemany("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?)", rows)


if __name__ == "__main__":
    configure({"disable": ["jsonl"]}, plugins=[SqlitePlugin(sys.argv[1])])
    log.info("importing", file="contacts.csv")
    try:
        int("Jane")
    except ValueError:
        log.exception("import failed", row=7)
