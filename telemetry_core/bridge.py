"""Bring in the events of other logging libraries, and tell their plugins whether they may send."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Mapping
from functools import partial
from types import FrameType
from weakref import WeakKeyDictionary

from . import log
from ._capture import LEVELS, Event, call_site, clean, is_tstring, text_of
from ._runtime.lifecycle import current
from .errors import message_of

__all__ = ["forward", "forward_record", "leave_out", "may_send"]

_RECORD_ATTRIBUTES = frozenset({*vars(logging.makeLogRecord({})), "asctime", "color_message", "message"})
# When one of these logs an exception, the application has failed to handle it.
_LAST_RESORTS = frozenset(
    {
        "aiohttp",
        "asyncio",
        "celery",
        "django",
        "flask",
        "gunicorn",
        "hypercorn",
        "tornado",
        "uvicorn",
        "werkzeug",
    }
)
_WHOLE_STACK = 100
_WRAPPERS = ("sentry_sdk", "telemetry_plugins")  # which stand between two frames of `logging`
_forwarded: WeakKeyDictionary[logging.LogRecord, Event | None] = WeakKeyDictionary()
_left_out: list[Callable[[logging.LogRecord], bool]] = []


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

    `level` is a number on the scale of `logging`. Returns the event, unless its level is disabled.
    """
    caller, made = _caller_of(via), []

    def complete(event: Event) -> None:
        event.logger = clean(message_of(logger or via))
        event.handled = exc is None or _package_of(caller) not in _LAST_RESORTS
        if annotate is not None:
            annotate(event)
        made.append(event)

    name = next((name for name in reversed(LEVELS) if level >= LEVELS[name]), "debug")
    log.emit(name, message, exc, {str(key): value for key, value in (fields or {}).items()}, caller, complete)
    return made[0] if made else None


def forward_record(record: logging.LogRecord) -> Event | None:
    """Log a record of the `logging` module. However often it is offered, it becomes one event."""
    if record not in _forwarded:
        _forwarded[record] = None
        if any(matches(record) for matches in tuple(_left_out)):
            return None
        try:
            message = record.msg if is_tstring(record.msg) and not record.args else record.getMessage()
        except Exception:  # the arguments do not fit the format
            message = f"{text_of(record.msg)} % {message_of(record.args)}"
        exc = record.exc_info[1] if isinstance(record.exc_info, tuple) and len(record.exc_info) == 3 else None
        if exc is None and isinstance(record.msg, BaseException):
            exc = record.msg
        fields = {key: value for key, value in vars(record).items() if key not in _RECORD_ATTRIBUTES}
        if record.stack_info:
            fields["stack_info"] = record.stack_info
        annotate = partial(_report_as_asked, record)
        _forwarded[record] = forward(
            record.levelno, message, exc, fields, via="logging", logger=record.name, annotate=annotate
        )
    return _forwarded[record]


def leave_out(matches: Callable[[logging.LogRecord], bool]) -> Callable[[], None]:
    """Make no event of the `logging` records that match. Returns the function that undoes it.

    It is for a plugin that records a framework's failures itself. The host's handlers still get the records.
    """
    _left_out.append(matches)
    return partial(_left_out.remove, matches)


def may_send() -> bool:
    """Whether anything may leave the machine at this moment. Ask before each request.

    It is for a plugin that sends by another way than a remote sink. The answer is no with
    `remote = false`, with `DO_NOT_TRACK`, before `configure()` and after `close()`.
    """
    telemetry = current()
    return telemetry is not None and telemetry.config.consent


def _report_as_asked(record: logging.LogRecord, event: Event) -> None:
    """With `stacklevel`, the record names a frame further out than the call. `stack_info` asks for all."""
    frame = caller = _caller_of("logging")
    while frame and (frame.f_code.co_filename, frame.f_lineno) != (record.pathname, record.lineno):
        frame = frame.f_back
    if frame and (record.stack_info or frame is not caller):
        event.reported_site = call_site(frame, _WHOLE_STACK if record.stack_info else 1)


def _caller_of(package: str) -> FrameType | None:
    """The frame that called into `package`, on the way here."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and _package_of(frame) != package:
        frame = frame.f_back
    while frame is not None and _package_of(frame) in (package, *_WRAPPERS):
        frame = frame.f_back
    return frame


def _package_of(frame: FrameType | None) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0] if frame else ""
