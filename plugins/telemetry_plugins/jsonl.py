"""Keep every event, in full, in dated JSONL files."""

from __future__ import annotations

from telemetry_core.config import Config
from telemetry_core.errors import http_failure
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import FlushPolicy
from telemetry_core.store import LogWriter, Retention


class Options(FlushPolicy, frozen=True, kw_only=True):
    max_entries: int = 500
    """More than for other sinks, because the journal keeps what waits."""
    retention: Retention = Retention()


@hookimpl
def telemetry_local_sinks(config: Config) -> list[LogWriter]:
    options = config.options("jsonl", Options)
    return [LogWriter(config, options, options.retention)]


@hookimpl
def telemetry_facts(exception: BaseException) -> dict[str, object] | None:
    failure = http_failure(exception)
    return None if failure is None else {"http": failure._asdict()}
