"""The log on disk. `LogReader` reads and follows it, and `LogWriter` is the sink that writes it."""

from typing import TYPE_CHECKING, Any

from ._local.retention import Retention
from ._local.writer import LogWriter

if TYPE_CHECKING:
    from ._local.reader import LogReader, UnreadableLog

__all__ = ["LogReader", "LogWriter", "Retention", "UnreadableLog"]


def __getattr__(name: str) -> Any:
    """The reader loads asyncio, which a program that only writes should not pay for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._local import reader

    return getattr(reader, name)
