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
from functools import cache
from threading import get_ident
from types import FrameType
from typing import Any

from telemetry_core.bridge import Delivery, Source, forward_record, label_record
from telemetry_core.config import Config
from telemetry_core.errors import raise_if_from_signal_handler
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import is_sending
from telemetry_plugins._support import note_about, text_of_record


class Options(Source.Options, frozen=True):
    id_attribute: str | None = None
    """The attribute of each `LogRecord` that is to hold its event's id, for the app's own formatter."""


NO_EVENT = "-"
_DELIVERING = ("Logger.callHandlers", "QueueListener.handle", "MemoryHandler.flush")

_id_attribute: str | None = None
"""It outlives the pipeline, because the app's formatter goes on asking for it."""


@hookimpl
def telemetry_start(config: Config) -> Callable[[], None]:
    global _id_attribute
    options = config.options("logging", Options)
    name = options.id_attribute
    if name is not None and (name in ("", "asctime", "message") or hasattr(logging.makeLogRecord({}), name)):
        raise config.invalid(
            "plugins.logging.id_attribute", 'must be a name that is free, such as "event_id"'
        )
    _id_attribute = name or _id_attribute
    _install()
    return _source.start(config, options)


@cache
def _install() -> None:
    """Once and for good: other libraries wrap the same methods, so a wrapper cannot be taken out again."""
    call_handlers, apply_filters = logging.Logger.callHandlers, logging.Handler.filter

    def callHandlers(self: logging.Logger, record: logging.LogRecord) -> None:
        is_new = False
        try:
            is_new = not _is_requeued(record)
            if _id_attribute is not None:
                _label(record, _id_attribute, is_new)
        except Exception as error:
            raise_if_from_signal_handler(error)
        try:
            call_handlers(self, record)
        finally:  # by now the handlers' filters have masked the record, and may have changed its level
            try:
                if is_new and _is_wanted(record) and _relayed_from(record) is None:
                    forward_record(record)
            except Exception as error:
                raise_if_from_signal_handler(error)

    def filter(self: logging.Handler, record: logging.LogRecord) -> Any:
        result: object = apply_filters(self, record)
        if result is not record and isinstance(result, logging.LogRecord):
            note_about(record).masked = result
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


def _is_wanted(record: logging.LogRecord) -> bool:
    """By its level and logger. The routine messages of a remote sink's HTTP client are not."""
    if not _source.wants(record.levelno, record.name):
        return False
    return record.levelno >= logging.ERROR or not is_sending()


def _relayed_from(record: logging.LogRecord) -> Delivery | None:
    exc = record.exc_info[1] if isinstance(record.exc_info, tuple) else None
    return _source.relayed_from(record.levelno, lambda: text_of_record(record), exc)


def _label(record: logging.LogRecord, attribute: str, is_new: bool) -> None:
    """Before the handlers run, and so before there is an event."""
    label: str | None = NO_EVENT
    try:
        if (original := _relayed_from(record)) is not None:
            label = original.event_id or NO_EVENT
        elif is_new and _is_wanted(record):
            label = None
    finally:
        label_record(record, attribute, label)


def _delivery_in(frame: FrameType) -> Delivery | None:
    record = frame.f_locals.get("record") if frame.f_code.co_qualname in _DELIVERING else None
    if not isinstance(record, logging.LogRecord) or record.process not in (None, os.getpid()):
        return None
    return Delivery(record.levelno, text_of_record(record))


_source = Source("logging", _delivery_in)
