"""Turn structlog's calls into events.

A processor would not do, since `structlog.configure()` replaces them all, and a logger that is already bound
keeps the old ones. So this wraps the method that runs the processors, and reads the event as it is after the
app's own have masked it, just before it is rendered.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FrameType
from typing import Any

from structlog import BoundLoggerBase
from structlog.processors import EventRenamer

from telemetry_core.bridge import Delivery, Source, forward_call, unpack_event_dict
from telemetry_core.config import Config
from telemetry_core.errors import message_of
from telemetry_core.event import LEVELS
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import is_sending
from telemetry_plugins._support import ignoring

_RANKS = LEVELS | {"warn": 30, "err": 40, "exception": 40, "failure": 40, "fatal": 50}
_OTHER_METHODS = LEVELS["info"]

_latest_id: ContextVar[str | None] = ContextVar("telemetry_structlog_id", default=None)


@hookimpl
def telemetry_start(config: Config) -> Callable[[], None]:
    return _source.start(config)


class _Tap:
    """Stands in for a bound logger during one call, and looks at the event before each processor."""

    def __init__(self, bound: Any) -> None:
        self._bound = bound
        self._processors = self._with_looks_between()
        self.message_key = "event"
        self.seen: dict[str, Any] = {}
        self.exc_info: object = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._bound, name)

    def _with_looks_between(self) -> Iterator[Any]:
        for processor in self._bound._processors:
            yield self.look
            yield processor
            if isinstance(processor, EventRenamer):
                self.message_key = processor.to

    def look(self, logger: object, method: str, event: Any) -> Any:
        if isinstance(event, dict):
            self.seen = dict(event)  # a renderer may take it apart
            self.exc_info = event.get("exc_info", self.exc_info)  # a processor may turn it into text
        return event


def _wrap(process: Callable[..., Any]) -> Callable[..., Any]:
    def _process_event(self: Any, method_name: str, event: Any, event_kw: dict[str, Any]) -> Any:
        rank = _RANKS.get(method_name, _OTHER_METHODS)
        if not _source.wants(rank):
            return process(self, method_name, event, event_kw)
        tap = _Tap(self)
        args, kwargs = process(tap, method_name, event, event_kw)
        with ignoring(Exception):
            _latest_id.set(None)
            if not args and tap.message_key in kwargs:  # there is no renderer
                tap.look(None, method_name, kwargs)
            _observe(tap, rank, event)
        return args, kwargs

    return _process_event


def _observe(tap: _Tap, rank: int, as_called: object) -> None:
    seen = tap.seen
    if tap.message_key not in seen:  # a processor of the app's has moved the message
        tap.message_key = next((key for key in ("message", "msg") if key in seen), "event")
    text = seen.pop(tap.message_key, "")
    message, exc, fields = unpack_event_dict(seen | {"event": text, "exc_info": tap.exc_info})
    if rank < LEVELS["error"] and is_sending():
        return
    if _source.relayed_from(rank, lambda: message_of(as_called) + message_of(message), exc):
        return
    name = getattr(tap._logger, "name", None)
    if type(fields.get("logger")) is str:
        name = fields.pop("logger")
    logger = name if isinstance(name, str) else None
    event = forward_call(rank, message, exc, fields, via="structlog", logger=logger, is_wanted=_source.wants)
    _latest_id.set(event.id if event else None)


def _delivery_in(frame: FrameType) -> Delivery | None:
    if frame.f_code.co_qualname != "BoundLoggerBase._proxy_to_logger":
        return None
    known = frame.f_locals
    if "args" not in known:  # the processors are still running
        return None
    rendered = known["args"][0] if known["args"] else known["event"]
    return Delivery(_RANKS.get(known["method_name"], _OTHER_METHODS), message_of(rendered), _latest_id.get())


_source = Source("structlog", _delivery_in, (BoundLoggerBase, "_process_event", _wrap))

# Processors that look for the caller skip frames by the name of their module, so ours pass for structlog's.
globals()["__name__"] = "structlog.telemetry"
