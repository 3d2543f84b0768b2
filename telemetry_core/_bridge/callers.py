"""Find the statement that called a logging library, from inside that library."""

from __future__ import annotations

import dis
import sys
from functools import lru_cache
from types import CodeType, FrameType, SimpleNamespace
from typing import cast

_WRAPPERS = ("sentry_sdk", "telemetry_plugins")  # which stand between two frames of a library


def package_of(frame: FrameType | None) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0] if frame else ""


def direct_caller_of(package: str) -> FrameType | None:
    """The frame that called into `package`, on the way here."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and package_of(frame) != package:
        frame = frame.f_back
    return _past(package, frame)


def caller_of(package: str) -> FrameType | None:
    """The same, but looking past structlog, which is a front for other loggers."""
    frame = direct_caller_of(package)
    if "structlog" not in (package, package_of(frame)):
        return frame
    frame = _past("structlog", frame)
    if package_of(frame) == "concurrent":  # structlog's async methods do their work on a pool's thread
        noted = getattr(sys.modules.get("structlog.contextvars"), "_ASYNC_CALLING_STACK", None)
        if noted is not None and (awaiting := noted.get(None)) is not None:
            return _at_the_awaited_call(awaiting)
    return frame


def _past(package: str, frame: FrameType | None) -> FrameType | None:
    while frame is not None and package_of(frame) in (package, *_WRAPPERS):
        frame = frame.f_back
    return frame


def _at_the_awaited_call(frame: FrameType) -> FrameType:
    """A stand-in for a frame that waits in `await call()`, as it was while it made the call."""
    offset = _awaited_call(frame.f_code, frame.f_lasti)
    stand_in = SimpleNamespace(
        f_code=frame.f_code, f_lasti=offset, f_lineno=frame.f_lineno, f_globals=frame.f_globals, f_back=None
    )
    return cast(FrameType, stand_in)


@lru_cache(maxsize=512)
def _awaited_call(code: CodeType, offset: int) -> int:
    so_far = [each for each in dis.get_instructions(code) if each.offset <= offset]
    awaits = [index for index, each in enumerate(so_far) if each.opname == "GET_AWAITABLE"]
    return so_far[awaits[-1] - 1].offset if awaits else offset
