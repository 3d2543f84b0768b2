"""Keep every event, in full, in dated JSONL files.

writer      collects lines into batches
journal     a copy of the batch that outlives a kill
appender    adds a batch to the day's file, beside other processes
retention   keeps the log within its age and size
"""

from __future__ import annotations

from telemetry_core.config import Config
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import FlushPolicy

from .retention import Retention
from .writer import LogWriter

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
