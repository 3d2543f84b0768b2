"""Report a segfault or an abort at the next start. Off by default, because it installs signal handlers.

Each process has faulthandler write to a file of its own. A later start finds a dump in a file that no
process holds any more.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from msgspec import Struct

from telemetry_core.config import Config
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import NativeCrash

from . import dumps, files
from .recorder import Recorder


class Options(Struct, frozen=True):
    """There are none, so any is refused."""


@hookimpl
def telemetry_start(config: Config) -> Callable[[], None]:
    config.options("native", Options)
    return Recorder(config).stop


@hookimpl
def telemetry_native_crashes(config: Config) -> Iterator[NativeCrash]:
    for file, data in files.abandoned(config):
        try:
            crash = dumps.read(data, file.written)
        except ValueError:
            config.warn("the file of an earlier native crash is damaged, and was deleted")
        else:
            if crash is not None:
                yield crash
        file.remove()
