"""Read structlog's event dictionaries, without importing structlog."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from .._base import raise_if_from_signal_handler
from .._capture import LEVELS
from .callers import direct_caller_of, package_of


def unpack_event_dict(event_dict: Mapping[str, Any]) -> tuple[object, BaseException | None, dict[str, Any]]:
    """The message, the exception and the fields of one of structlog's event dictionaries."""
    fields = dict(event_dict)
    message, exc = fields.pop("event", ""), _exception(fields.pop("exc_info", None))
    if isinstance(message, str) and (args := fields.get("positional_args")):
        try:
            message %= args[0] if len(args) == 1 and isinstance(args[0], Mapping) else args
            del fields["positional_args"]
        except Exception as error:  # they do not fit, or a processor has filled them in already
            raise_if_from_signal_handler(error)
    # The event has these of its own.
    if type(fields.get("level")) is str and fields["level"] in LEVELS:
        del fields["level"]
    if exc is not None and type(fields.get("exception")) in (str, list):
        del fields["exception"]
    return message, exc, fields


def exception_given_to_structlog() -> BaseException | None:
    """If structlog is calling `logging`: the call's exception, which a processor may have made into text."""
    frame = direct_caller_of("logging")
    if frame is None or package_of(frame) != "structlog":
        return None
    return _exception(frame.f_locals.get("event_kw", {}).get("exc_info"))


def _exception(exc_info: object) -> BaseException | None:
    if isinstance(exc_info, tuple) and len(exc_info) == 3:
        return exc_info[1] if isinstance(exc_info[1], BaseException) else None
    if isinstance(exc_info, BaseException):
        return exc_info
    return sys.exception() if exc_info else None
