"""The log on disk. `LogReader` reads and follows it, and `LogWriter` is the sink that writes it."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ._capture import Event
from ._config.schema import Config
from ._local.records import Encoder

if TYPE_CHECKING:
    from telemetry_plugins.jsonl import LogWriter, Retention

    from ._local.reader import LogReader, UnreadableLog

__all__ = ["LogReader", "LogWriter", "Retention", "UnreadableLog", "line_encoder"]


def line_encoder(config: Config) -> Callable[[Event], bytes]:
    """A function that gives an event's line in the log format, with its newline.

    It is for a local sink that keeps the lines elsewhere. Each line names the process that made the
    function, so make a new one in the sink's `after_fork`.
    """
    return Encoder(config.session_id, config.version).line


def __getattr__(name: str) -> Any:
    """The writer is a plugin's. The reader loads asyncio, which a program that only writes has no use for."""
    if name in ("LogWriter", "Retention"):
        return resolve_name(f"telemetry_plugins.jsonl:{name}")
    if name in __all__:
        return resolve_name(f"telemetry_core._local.reader:{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
