"""Turn records of the standard `logging` module into events.

A handler would not do. It would miss loggers that do not propagate, silence `logging.lastResort`, make a
later `basicConfig()` do nothing, and be removed by `dictConfig()`. So this watches `Logger.callHandlers`.
"""

from __future__ import annotations

import logging
import sys
from collections import deque
from collections.abc import Callable
from threading import get_ident
from typing import Any
from weakref import WeakKeyDictionary

import attrs
from attrs.validators import in_

from telemetry_core.bridge import forward_record
from telemetry_core.config import Config
from telemetry_core.errors.inspection import raise_if_from_signal_handler
from telemetry_core.event import LEVELS
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import is_sending


@attrs.frozen(kw_only=True)
class Options:
    level: str = attrs.field(default="error", validator=in_(tuple(LEVELS)))
    ignore: tuple[str, ...] = ()
    """Loggers to leave out, with their children."""


_active: list[Options] = []
_replacements: WeakKeyDictionary[logging.LogRecord, logging.LogRecord] = WeakKeyDictionary()
_claimed: deque[tuple[float, int | None]] = deque(maxlen=1_000)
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
        is_wanted = _guarded(_claim, record)
        try:
            call_handlers(self, record)
        finally:  # by now the handlers' filters have masked the record
            if is_wanted:
                _guarded(_forward, record)

    def filter(self: logging.Handler, record: logging.LogRecord) -> Any:
        result: object = apply_filters(self, record)
        if result is not record and isinstance(result, logging.LogRecord):
            _replacements[record] = result
        return result

    # Handlers that look for the caller, as loguru's does, skip frames by their file name.
    callHandlers.__code__ = callHandlers.__code__.replace(co_filename=logging.__file__)
    logging.Logger.callHandlers = callHandlers  # type: ignore[method-assign]
    if sys.version_info >= (3, 12):  # where a handler's filter may return a masked copy
        logging.Handler.filter = filter  # type: ignore[method-assign,unused-ignore]


def _claim(record: logging.LogRecord) -> bool:
    """Whether the record is to become an event. Asked before any handler can pass a copy of it on."""
    if not _active or record.levelno < LEVELS[_active[-1].level]:
        return False
    if record.levelno < logging.ERROR and is_sending():  # a sink's HTTP client, telling of our own traffic
        return False
    if any(f"{record.name}.".startswith(f"{name}.") for name in _active[-1].ignore):
        return False
    birth = record.created, record.thread
    if record.thread not in (None, get_ident()) and birth in _claimed:  # a queue's listener handles it again
        return False
    _claimed.append(birth)
    return True


def _forward(record: logging.LogRecord) -> None:
    forward_record(_replacements.get(record, record))


def _guarded(step: Callable[[logging.LogRecord], object], record: logging.LogRecord) -> object:
    try:
        return step(record)
    except Exception as error:
        raise_if_from_signal_handler(error)
        return None
