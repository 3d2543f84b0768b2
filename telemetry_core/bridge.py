"""Bring in the events of other logging libraries, and tell their plugins whether they may send."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import lru_cache, partial
from types import FrameType
from weakref import ref

from . import log
from ._base import clean, is_clean, message_of, raise_if_from_signal_handler
from ._capture import LEVELS, Event, Site, call_site, is_tstring, text_of
from ._capture.duplicates import left_out, sighting_of
from ._runtime.lifecycle import current
from ._runtime.sources import (
    Delivery,
    Source,
    caller_of_structlog,
    direct_caller_of,
    exception_given_to_structlog,
    is_watched,
    package_of,
    unpack_event_dict,
)

__all__ = [
    "Delivery",
    "Source",
    "attach_once",
    "forward",
    "forward_call",
    "forward_record",
    "label_record",
    "leave_out",
    "may_send",
    "unpack_event_dict",
]

_RECORD_ATTRIBUTES = frozenset({*vars(logging.makeLogRecord({})), "asctime", "color_message", "message"})
# When one of these logs an exception, the application has failed to handle it.
_LAST_RESORTS = frozenset(
    {
        "aiohttp",
        "asyncio",
        "celery",
        "django",
        "dramatiq",
        "flask",
        "gunicorn",
        "hypercorn",
        "tornado",
        "uvicorn",
        "werkzeug",
    }
)
_WHOLE_STACK = 100


class _Note:
    """What we know about one record of `logging`. It is not kept on the record, which is the host's."""

    is_forwarded = False
    masked: logging.LogRecord | None = None
    """The copy that a handler's filter has made of it. That is what gets forwarded."""
    event: Event | None = None
    id_attribute = ""
    """The attribute that `label_record` has set."""
    event_id: str | None = None


_notes: dict[ref[logging.LogRecord], _Note] = {}
_attached: dict[object, ExitStack] = {}
_pipelines_attached: Counter[object] = Counter()


def forward(
    level: int,
    message: object,
    exc: BaseException | None = None,
    fields: Mapping[str, object] | None = None,
    *,
    via: str,
    logger: str = "",
    annotate: Callable[[Event], None] | None = None,
) -> Event | None:
    """Log what the package `via` was just asked to log. Call it from that package's handler or processor.

    `level` is a number on the scale of `logging`. Returns the event. It returns None if the level is
    disabled, or if the package has a plugin that records this call already.
    """
    # The `logging` plugin does not see every handler's records.
    if via != "logging" and is_watched(via, level):
        return None
    return forward_call(level, message, exc, fields, via=via, logger=logger or via, annotate=annotate)


def forward_call(
    level: int,
    message: object,
    exc: BaseException | None = None,
    fields: Mapping[str, object] | None = None,
    *,
    via: str,
    logger: str | None = None,
    depth: int = 0,
    event_id: str | None = None,
    annotate: Callable[[Event], None] | None = None,
    is_wanted: Callable[[int, str], bool] | None = None,
) -> Event | None:
    """`forward`, for the plugin that watches `via` as a `Source`.

    Args:
        logger: By default, the name of the calling module.
        depth: How many frames above the call the event is to be reported, as for a logging helper.
        event_id: 32 random hex digits, if the id had to be given out before the event was made.
        is_wanted: Asked with the level and the logger's name, as `Source.wants` is.
    """
    caller = caller_of_structlog() if via == "structlog" else direct_caller_of(via)
    if package_of(caller) == "structlog":  # which is a front for other loggers
        caller = caller_of_structlog(caller)
    name = message_of(logger or (caller and caller.f_globals.get("__name__")) or via)
    if is_wanted is not None and not is_wanted(level, name):
        return None
    reported = caller
    for _ in range(depth):
        reported = reported and (reported.f_back or reported)
    site = None if reported is caller else call_site(reported, 1)
    named = {str(key): value for key, value in (fields or {}).items()}
    return _emit(level, message, exc, named, caller, name, site, event_id, annotate)


def forward_record(
    record: logging.LogRecord,
    *,
    annotate: Callable[[Event], None] | None = None,
) -> Event | None:
    """Log a record of the `logging` module. However often it is offered, it becomes one event.

    If a filter has made a masked copy of the record, that is what is read.
    """
    note = _note_about(record)
    if left_out and not note.is_forwarded and any(matches(record) for matches in tuple(left_out)):
        return None
    if note.is_forwarded:  # perhaps by one of those tests
        return note.event
    note.is_forwarded = True
    record = note.masked or record
    caller, exc = direct_caller_of("logging"), _exception_of(record)
    front = package_of(caller)
    if caller is not None and front == "structlog":
        exc = exception_given_to_structlog(caller) if exc is None else exc
        caller = caller_of_structlog(caller)
    elif front == "loguru":  # which has been given a handler of `logging` as a sink
        caller = direct_caller_of("loguru", caller)
    message, exc, fields = _unpack_record(record, exc)
    fields.pop(note.id_attribute, None)
    name, site = message_of(record.name or "logging"), _reported_site(record, caller)
    note.event = _emit(record.levelno, message, exc, fields, caller, name, site, note.event_id, annotate)
    return note.event


def _emit(
    level: int,
    message: object,
    exc: BaseException | None,
    fields: dict[str, object],
    caller: FrameType | None,
    logger: str,
    reported_site: Site | None,
    event_id: str | None,
    annotate: Callable[[Event], None] | None,
) -> Event | None:
    made = []

    def complete(event: Event) -> None:
        event.logger = logger if is_clean(logger) else clean(logger)
        event.reported_site = reported_site
        event.handled = exc is None or package_of(caller) not in _LAST_RESORTS
        if annotate is not None:
            annotate(event)
        event.id = event_id or event.id
        made.append(event)

    log.emit(_level_name(level), message, exc, fields, caller, complete)
    return made[0] if made else None


@lru_cache(maxsize=128)
def _level_name(level: int) -> str:
    return next((name for name in reversed(LEVELS) if level >= LEVELS[name]), "debug")


def _note_about(record: logging.LogRecord) -> _Note:
    """The note goes when the record does. The callback is a built-in, which no signal can interrupt."""
    return _notes.setdefault(ref(record, _notes.pop), _Note())


def leave_out(matches: Callable[[logging.LogRecord], bool]) -> Callable[[], None]:
    """Make no event of the `logging` records that match. Returns the function that undoes it.

    It is for a plugin that records a framework's failures itself. The host's handlers still get the records.
    """
    left_out.append(matches)
    return partial(left_out.remove, matches)


def attach_once(attach: Callable[[ExitStack], None]) -> Callable[[], None]:
    """For the `telemetry_start` of a plugin that changes a framework. Returns the function that stops.

    A new pipeline starts before the old one stops. So `attach` is called only for the first, and what it
    has put on the stack is undone when the last one stops.
    """
    if attach not in _attached:
        with ExitStack() as undo:
            attach(undo)
            _attached[attach] = undo.pop_all()
    _pipelines_attached[attach] += 1

    def stop() -> None:
        _pipelines_attached[attach] -= 1
        if not _pipelines_attached[attach]:
            _attached.pop(attach).close()

    return stop


def label_record(record: logging.LogRecord, attribute: str, label: str | None = None) -> None:
    """Set an attribute of `record` to the id that `forward_record` will give its event, or else to `label`.

    An exception that has already been reported as unhandled gives the id of that report. An attribute that
    the record has already is left as it is.
    """
    if hasattr(record, attribute):
        return
    reserved = None
    if label is None:
        earlier = sighting_of(_exception_of(record))
        if earlier is not None and not earlier.was_handled:
            label = earlier.first_id
        else:
            label = reserved = os.urandom(16).hex()
    setattr(record, attribute, label)
    note = _note_about(record)
    note.id_attribute, note.event_id = attribute, reserved


def may_send() -> bool:
    """Whether anything may leave the machine at this moment. Ask before each request.

    It is for a plugin that sends by another way than a remote sink. The answer is no with
    `remote = false`, with `DO_NOT_TRACK`, before `configure()` and after `close()`.
    """
    telemetry = current()
    return telemetry is not None and telemetry.config.consent


def _unpack_record(
    record: logging.LogRecord, exc: BaseException | None
) -> tuple[object, BaseException | None, dict[str, object]]:
    attributes = vars(record)
    fields = {}
    if not _RECORD_ATTRIBUTES.issuperset(attributes):
        fields = {str(key): value for key, value in attributes.items() if key not in _RECORD_ATTRIBUTES}
    if record.stack_info:
        fields["stack_info"] = record.stack_info
    if isinstance(record.msg, dict) and "_logger" in fields and "_name" in fields:
        del fields["_logger"], fields["_name"]  # the marks of structlog's `wrap_for_formatter`
        fields.update((str(key), value) for key, value in record.msg.items())
        return unpack_event_dict(fields if exc is None else fields | {"exc_info": exc})
    if not record.args and is_tstring(record.msg):
        return record.msg, exc, fields
    return _text_of_record(record), exc, fields


def _text_of_record(record: logging.LogRecord) -> str:
    try:
        return record.getMessage()
    except Exception as error:  # the arguments do not fit the format
        raise_if_from_signal_handler(error)
        return f"{text_of(record.msg)} % {message_of(record.args)}"


def _exception_of(record: logging.LogRecord) -> BaseException | None:
    exc = record.exc_info[1] if isinstance(record.exc_info, tuple) and len(record.exc_info) == 3 else None
    return record.msg if exc is None and isinstance(record.msg, BaseException) else exc


def _reported_site(record: logging.LogRecord, caller: FrameType | None) -> Site | None:
    """With `stacklevel`, the record names a frame further out than the call. `stack_info` asks for all."""
    frame = caller
    while frame and (frame.f_lineno != record.lineno or frame.f_code.co_filename != record.pathname):
        frame = frame.f_back
    if frame and (record.stack_info or frame is not caller):
        return call_site(frame, _WHOLE_STACK if record.stack_info else 1)
    return None
