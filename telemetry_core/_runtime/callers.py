"""Find the statement that called a logging library, and what it gave to structlog."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from functools import lru_cache
from types import FrameType, SimpleNamespace
from typing import Any, cast

from .._base import ignoring
from .._capture import LEVELS
from .._code.steps import awaited_call

_WRAPPERS = ("sentry_sdk", "telemetry_plugins")  # which stand between two frames of a library


def package_of(frame: FrameType | None) -> str:
    return _package_named(frame.f_globals.get("__name__")) if frame else ""


@lru_cache(maxsize=4096)
def _package_named(module: object) -> str:
    return str(module).partition(".")[0]


def direct_caller_of(package: str, frame: FrameType | None = None) -> FrameType | None:
    """The frame that called into `package`, on the way to `frame` or else to here."""
    frame = frame or sys._getframe(1)
    has_entered = False
    while frame is not None:
        its_package = _package_named(frame.f_globals.get("__name__"))
        if its_package == package:
            has_entered = True
        elif has_entered and its_package not in _WRAPPERS:
            break
        frame = frame.f_back
    return frame


def caller_of_structlog(frame: FrameType | None = None) -> FrameType | None:
    """Like `direct_caller_of`, but also for structlog's async methods, which work on a pool's thread."""
    caller = direct_caller_of("structlog", frame)
    if package_of(caller) == "concurrent":
        noted = getattr(sys.modules.get("structlog.contextvars"), "_ASYNC_CALLING_STACK", None)
        if noted is not None and (awaiting := noted.get(None)) is not None:
            return _at_the_awaited_call(awaiting)
    return caller


def _at_the_awaited_call(frame: FrameType) -> FrameType:
    """A stand-in for a frame that waits in `await call()`, as it was while it made the call."""
    offset = awaited_call(frame.f_code, frame.f_lasti)
    stand_in = SimpleNamespace(
        f_code=frame.f_code, f_lasti=offset, f_lineno=frame.f_lineno, f_globals=frame.f_globals, f_back=None
    )
    return cast(FrameType, stand_in)


def unpack_event_dict(event_dict: Mapping[str, Any]) -> tuple[object, BaseException | None, dict[str, Any]]:
    """The message, the exception and the fields of one of structlog's event dictionaries."""
    fields = dict(event_dict)
    message, exc = fields.pop("event", ""), _exception(fields.pop("exc_info", None))
    if isinstance(message, str) and (args := fields.get("positional_args")):
        with ignoring(Exception):  # they do not fit, or a processor has filled them in already
            message %= args[0] if len(args) == 1 and isinstance(args[0], Mapping) else args
            del fields["positional_args"]
    # The event has these of its own.
    if type(fields.get("level")) is str and fields["level"] in LEVELS:
        del fields["level"]
    if exc is not None and type(fields.get("exception")) in (str, list):
        del fields["exception"]
    return message, exc, fields


def exception_given_to_structlog(frame: FrameType) -> BaseException | None:
    """For structlog's frame that calls `logging`. A processor may have made the exception into text."""
    return _exception(frame.f_locals.get("event_kw", {}).get("exc_info"))


def _exception(exc_info: object) -> BaseException | None:
    if isinstance(exc_info, tuple) and len(exc_info) == 3:
        return exc_info[1] if isinstance(exc_info[1], BaseException) else None
    if isinstance(exc_info, BaseException):
        return exc_info
    return sys.exception() if exc_info else None
