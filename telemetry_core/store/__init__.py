"""The log format on disk: writing it, and reading and following it with `LogReader`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .reader import LogReader, UnreadableLog

__all__ = ["LogReader", "UnreadableLog"]


def __getattr__(name: str) -> Any:
    """The reader loads asyncio, which a program that only writes should not pay for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import reader

    return getattr(reader, name)
