"""Split off the part of an event that is the program's own text, and so may leave."""

from __future__ import annotations

from telemetry_core.config import Config, NoOptions
from telemetry_core.hooks import hookimpl

from .judge import Judge


@hookimpl
def telemetry_splitter(config: Config) -> Judge:
    config.options("splitter", NoOptions)
    return Judge(config)
