"""Turn loguru's calls into events.

A handler would not do, since `logger.remove()` takes it away, and most apps begin with that. So this wraps
`Logger._log`, and shows it one more handler for the length of a call.
"""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from loguru import logger as _root

from telemetry_core.bridge import Delivery, Source, forward_call
from telemetry_core.config import Config
from telemetry_core.errors import raise_if_from_signal_handler
from telemetry_core.event import LEVELS, Event
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import is_sending
from telemetry_plugins._support import ignoring

_PARAMETERS = ["self", "level", "from_decorator", "options", "message", "args", "kwargs"]
_USUAL_CATCH_MESSAGE = "An error has been caught in function"


@hookimpl
def telemetry_start(config: Config) -> Callable[[], None]:
    return _source.start(config)


class _Overlay:
    """Another object with some attributes replaced. The object itself is not changed."""

    def __init__(self, base: object, /, **replaced: object) -> None:
        vars(self).update(replaced, _base=base)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._base, name)


class _Tap:
    """The handler that is added for one call. It keeps the record, which the app's filters may yet mask."""

    def __init__(self) -> None:
        self.record: dict[str, Any] | None = None
        self.event_id = os.urandom(16).hex()

    def emit(self, record: dict[str, Any], *details: object) -> None:
        self.record = record

    def added_to(self, logger: Any) -> _Overlay:
        handlers = {None: self, **logger._core.handlers}
        return _Overlay(logger, _core=_Overlay(logger._core, handlers=handlers, min_level=0))


def _wrap(log: Callable[..., None]) -> Callable[..., None]:
    if log.__module__.startswith("loguru") and list(inspect.signature(log).parameters) != _PARAMETERS:
        raise RuntimeError("this version of loguru is not supported. It works with 0.7 and 0.8")

    def _tapped_log(self: Any, level: Any, from_decorator: bool, options: Any, *call: Any) -> None:
        exception, depth, *others = options
        options = (exception, depth + 1, *others)  # so that loguru looks past this frame
        rank = _rank_of(level, self._core)
        if not _source.wants(rank):
            return log(self, level, from_decorator, options, *call)
        tap, is_only_for_us = _Tap(), rank < self._core.min_level
        try:
            log(tap.added_to(self), level, from_decorator, options, *call)
        except Exception as error:
            if not is_only_for_us:
                raise
            # Without us, loguru would not have formatted the message, and so would not have raised.
            raise_if_from_signal_handler(error)
            forward_call(rank, call[0], error, via="loguru", is_wanted=_source.wants)
        finally:
            with ignoring(Exception):
                _observe(tap, depth, is_catch=sys._getframe(1).f_code.co_name in ("__exit__", "__aexit__"))
        return None

    return _tapped_log


def _rank_of(level: object, core: Any) -> int:
    """Negative for a level that loguru will refuse."""
    if isinstance(level, str):
        return int(core.levels[level].no) if level in core.levels else -1
    return level if isinstance(level, int) else -1


def _observe(tap: _Tap, depth: int, *, is_catch: bool) -> None:
    if (record := tap.record) is None:  # the app has disabled this module
        return
    rank, message, fields = record["level"].no, record["message"], record["extra"]
    exc = record["exception"].value if record["exception"] else None
    if rank < LEVELS["error"] and is_sending():
        return
    if _source.relayed_from(rank, lambda: record["message"], exc):
        return
    if is_catch and exc is not None:  # no statement is logging, so the exception speaks for itself
        if not message.startswith(_USUAL_CATCH_MESSAGE):
            fields = {"message": message, **fields}
        message, depth = exc, 0
    forward_call(
        rank,
        message,
        exc,
        fields,
        via="loguru",
        logger=record["name"],
        depth=depth,
        event_id=tap.event_id,
        annotate=_as_handled if is_catch else None,
        is_wanted=_source.wants,
    )


def _as_handled(event: Event) -> None:
    """The catch is the app's own, even where a server or an event loop has called the function."""
    event.handled = True


def _delivery_in(frame: FrameType) -> Delivery | None:
    record, event_id = None, None
    if frame.f_code.co_name == "_tapped_log" and (tap := frame.f_locals.get("tap")):
        record = tap.record
        event_id = tap.event_id if record and _source.wants(record["level"].no, record["name"]) else None
    elif frame.f_code.co_qualname == "Handler._queued_writer":  # the thread behind `enqueue=True`
        record = getattr(frame.f_locals.get("message"), "record", None)
    if record is None or record["process"].id != os.getpid():
        return None
    return Delivery(record["level"].no, record["message"], event_id)


_source = Source("loguru", _delivery_in, (type(_root), "_log", _wrap))
