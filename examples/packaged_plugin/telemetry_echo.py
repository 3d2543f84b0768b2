"""A plugin in a package of its own: it echoes events to stderr. Installed, it does nothing until:

enable = ["echo"]

[plugins.echo]
prefix = "myapp"
"""

import sys
from dataclasses import dataclass

from telemetry_core import Event
from telemetry_core.config import Config
from telemetry_core.event import printable
from telemetry_core.hooks import hookimpl


@dataclass(frozen=True)
class EchoSink:
    prefix: str = "log"

    def write(self, event: Event) -> None:
        print(printable(f"{self.prefix} {event.level}: {event.message}"), file=sys.stderr)


@hookimpl
def telemetry_local_sinks(config: Config) -> list[EchoSink]:
    return [config.options("echo", EchoSink)]
