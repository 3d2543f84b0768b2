"""The log facade. Calls queue until `configure()`, never raise, and return the event's id.

    log.info("import started", path=path)
    log.error("import failed", exc=error, attempt=Safe(2))

The message is never formatted again. `exc` is the only reserved keyword; the others are fields, which stay
local unless they are `Safe`. A call below the configured level returns None.
"""

from __future__ import annotations

import sys

from ._capture.context import context
from ._capture.emit import emit, unhandled, unit_of_work
from ._capture.routing import router

__all__ = [
    "context",
    "critical",
    "debug",
    "emit",
    "error",
    "exception",
    "info",
    "unhandled",
    "unit_of_work",
    "warning",
]


def debug(message: object, /, *, exc: BaseException | None = None, **fields: object) -> str | None:
    """Log a detail. It is kept only with `level = "debug"`."""
    if router.threshold > 10:
        return None
    return emit("debug", message, exc, fields, sys._getframe().f_back)


def info(message: object, /, *, exc: BaseException | None = None, **fields: object) -> str | None:
    """Log a step. Its template may leave later, as a breadcrumb of an error."""
    if router.threshold > 20:
        return None
    return emit("info", message, exc, fields, sys._getframe().f_back)


def warning(message: object, /, *, exc: BaseException | None = None, **fields: object) -> str | None:
    """Log something odd. By default it leaves only as a breadcrumb."""
    return emit("warning", message, exc, fields, sys._getframe().f_back)


def error(message: object, /, *, exc: BaseException | None = None, **fields: object) -> str | None:
    """Log a failure, and send its safe form. It is on disk on return. `message` may be an exception."""
    return emit("error", message, exc, fields, sys._getframe().f_back)


def critical(message: object, /, *, exc: BaseException | None = None, **fields: object) -> str | None:
    """Like `error`, for a failure that ends the program."""
    return emit("critical", message, exc, fields, sys._getframe().f_back)


def exception(message: object, /, *, exc: BaseException | None = None, **fields: object) -> str | None:
    """Like `error`, with the exception that is being handled."""
    return emit("error", message, sys.exception() if exc is None else exc, fields, sys._getframe().f_back)
