"""Turn records of the standard `logging` module into events.

A handler would not do. It would miss loggers that do not propagate, silence `logging.lastResort`, make a
later `basicConfig()` do nothing, and be removed by `dictConfig()`. So this watches `Logger.callHandlers`.
"""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from threading import get_ident
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Struct

from telemetry_core.bridge import forward_record
from telemetry_core.config import Config, Level
from telemetry_core.errors import raise_if_from_signal_handler
from telemetry_core.event import LEVELS
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import is_sending


class Options(Struct, frozen=True):
    level: Level = "error"
    ignore: tuple[str, ...] = ()
    """Loggers to leave out, with their children."""


_active: list[Options] = []
_replacements: WeakKeyDictionary[logging.LogRecord, logging.LogRecord] = WeakKeyDictionary()
_installed = False


@hookimpl
def telemetry_start(config: Config) -> Callable[[], None]:
    options = config.options("logging", Options)
    _install()
    _active.append(options)
    return lambda: _active.remove(options)


def _install() -> None:
    """Once and for good: other libraries wrap the same methods, so a wrapper cannot be taken out again."""
    global _installed
    if _installed:
        return
    _installed = True
    call_handlers, apply_filters = logging.Logger.callHandlers, logging.Handler.filter

    def callHandlers(self: logging.Logger, record: logging.LogRecord) -> None:
        is_new = not _is_requeued(record)
        try:
            call_handlers(self, record)
        finally:  # by now the handlers' filters have masked the record
            try:
                if is_new:
                    _observe(record)
            except Exception as error:
                raise_if_from_signal_handler(error)

    def filter(self: logging.Handler, record: logging.LogRecord) -> Any:
        result: object = apply_filters(self, record)
        if result is not record and isinstance(result, logging.LogRecord):
            _replacements[record] = result
        return result

    # Handlers that look for the caller, as loguru's does, skip frames by their file name.
    with suppress(RuntimeError):  # Nuitka does not allow it
        callHandlers.__code__ = callHandlers.__code__.replace(co_filename=logging.__file__)
    logging.Logger.callHandlers = callHandlers  # type: ignore[method-assign]
    if sys.version_info >= (3, 12):  # where a handler's filter may return a masked copy
        logging.Handler.filter = filter  # type: ignore[method-assign,unused-ignore]


def _is_requeued(record: logging.LogRecord) -> bool:
    """Whether another of our threads has been through this, and a listener now hands a copy to a logger."""
    known = getattr(record, "__dict__", {})
    is_formatted_elsewhere = "message" in known and known.get("thread") not in (None, get_ident())
    return is_formatted_elsewhere and known.get("process") == os.getpid()


def _observe(record: logging.LogRecord) -> None:
    if not _active or record.levelno < LEVELS[_active[-1].level]:
        return
    if record.levelno < logging.ERROR and is_sending():  # a sink's HTTP client, telling of our own traffic
        return
    if not any(f"{record.name}.".startswith(f"{name}.") for name in _active[-1].ignore):
        forward_record(_replacements.get(record, record))
