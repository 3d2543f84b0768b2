"""The log on disk. `LogReader` reads and follows it, and `LogWriter` is the sink that writes it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._capture import Event
from ._config.schema import Config
from ._local.records import Encoder
from ._local.retention import Retention
from ._local.writer import LogWriter

if TYPE_CHECKING:
    from ._local.reader import LogReader, UnreadableLog

__all__ = ["LogReader", "LogWriter", "Retention", "UnreadableLog", "line_encoder"]


def line_encoder(config: Config) -> Callable[[Event], bytes]:
    """A function that gives an event's line in the log format, with its newline.

    It is for a local sink that keeps the lines elsewhere. Each line names the process that made the
    function, so make a new one in the sink's `after_fork`.
    """
    return Encoder(config.session_id, config.version).line


def __getattr__(name: str) -> Any:
    """The reader loads asyncio, which a program that only writes should not pay for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._local import reader

    return getattr(reader, name)
