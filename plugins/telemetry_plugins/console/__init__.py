"""Write every event, in full, to the process's standard output or standard error."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from telemetry_core.config import Config, Level
from telemetry_core.event import LEVELS, Event
from telemetry_core.hooks import hookimpl
from telemetry_core.store import line_encoder

from .pretty import Pretty
from .stream import Stream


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
        self._encode = self._encoder()

    def _encoder(self) -> Callable[[Event], bytes]:
        if self._options.format == "json":
            return line_encoder(self._config)
        color = self._stream.shows_color() if self._options.color is None else self._options.color
        pretty, encoding = Pretty(self._config.packages, color=color), self._stream.encoding
        return lambda event: pretty.render(event).encode(encoding, "backslashreplace")


@hookimpl
def telemetry_local_sinks(config: Config) -> list[ConsoleSink]:
    return [ConsoleSink(config, config.options("console", Options))]
