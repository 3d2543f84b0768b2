"""The one place where a `SafeEvent` is built. Every part is copied in by name; nothing is scrubbed out."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from typing import Any

from ..config import Config
from ..event import LEVELS, Event, ExceptionInfo, Frame, Stack, clean
from ..sinks import OTHER_FRAME, Breadcrumb, SafeEvent, SafeException, SafeFrame, Scalar, Splitter
from .reports import Faults

# Together these keep an event well below the 1 MB that Sentry takes.
MAX_MESSAGE = 1_000
MAX_VALUE = 500
MAX_FIELDS = 50
MAX_CRUMB_FIELDS = 10
MAX_EXCEPTIONS = 25
MAX_FRAMES = 100

_MAX_REMEMBERED = 512
_SCALARS = (str, int, float, bool, type(None))
_HEAP_TYPE = 1 << 9  # made at run time, so its name could be data


class RevealNothing:
    """Stands in for a splitter that is missing or has failed."""

    def frames(self, stack: Stack) -> tuple[SafeFrame, ...]:
        return ()

    def class_name(self, cls: type[BaseException]) -> str:
        static = (base for base in cls.__mro__ if not base.__flags__ & _HEAP_TYPE)
        return next(base.__name__ for base in static if base.__module__ == "builtins")

    def exception_message(self, exception: ExceptionInfo, event: Event) -> None:
        return None

    def call_message(self, event: Event) -> None:
        return None

    def is_program_text(self, name: str, site: Frame | None) -> bool:
        return False

    is_logger_name = is_program_text


class SafeEvents:
    def __init__(self, config: Config, splitter: Splitter | None, faults: Faults) -> None:
        self._faults = faults
        self._fallback = _Builder(config, RevealNothing())
        self._builder = self._fallback if splitter is None else _Builder(config, splitter)

    def split(self, event: Event, *, with_splitter: bool = True) -> SafeEvent:
        if with_splitter:
            try:
                return self._builder.build(event)
            except Exception as error:
                self._faults.report("the splitter failed, so only the error's type is sent", error)
        return self._fallback.build(event)


class _Builder:
    def __init__(self, config: Config, splitter: Splitter) -> None:
        self._config = config
        self._splitter = splitter
        self._listed = frozenset(config.safe_fields)
        self._exceptions: dict[tuple[object, ...], SafeException] = {}
        """Repeats of one failure share their safe form."""
        self._python = ".".join(map(str, sys.version_info[:3]))
        self._os = {"win32": "Windows", "darwin": "macOS"}.get(sys.platform, sys.platform.title())

    def build(self, event: Event) -> SafeEvent:
        config, splitter = self._config, self._splitter
        call_site = event.stack[-1] if event.stack else None
        site, *_ = splitter.frames(event.stack[-1:]) or (OTHER_FRAME,)
        exception = self._exception(event.exception, event, [MAX_EXCEPTIONS]) if event.exception else None
        if exception and event.exception and event.raw_message is event.exception.raw_message:
            message = exception.message
        else:
            message = _text(splitter.call_message(event))
        boundary, logger = event.boundary, event.logger
        if boundary and boundary not in self._listed and not splitter.is_program_text(boundary, call_site):
            boundary = None
        if logger and logger not in self._listed and not splitter.is_logger_name(logger, call_site):
            logger = None
        trace_id, span_id = event.trace or (None, None)
        return SafeEvent(
            id=event.id,
            timestamp=event.timestamp,
            level=event.level,
            session_id=config.session_id,
            app=config.app,
            version=config.version,
            environment=config.environment,
            python=self._python,
            os=self._os,
            fingerprint=_fingerprint(exception, message, site),
            message=message,
            site=site,
            exception=exception,
            handled=event.handled,
            boundary=boundary and _text(boundary),
            logger=logger and _text(logger),
            method=event.request.method if event.request else None,
            route=_text(event.request.route) if event.request else None,
            fields=self._fields(event, MAX_FIELDS),
            breadcrumbs=self._breadcrumbs(event) if event.trail else (),
            trace_id=trace_id,
            span_id=span_id,
        )

    def _exception(self, info: ExceptionInfo, event: Event, room: list[int]) -> SafeException:
        room[0] -= 1
        message = self._splitter.exception_message(info, event)
        cause = self._exception(info.cause, event, room) if info.cause and room[0] else None
        context = self._exception(info.context, event, room) if info.context and room[0] else None
        members = tuple([self._exception(member, event, room) for member in info.members if room[0]])
        facts = (
            tuple(_scalars(info.facts, info.safe_facts, MAX_CRUMB_FIELDS).items()) if info.safe_facts else ()
        )
        # By id, which is safe because the value keeps its links alive.
        key = (info.cls, info.frames, message, facts, id(cause), id(context), *map(id, members))
        if (known := self._exceptions.get(key)) is None:
            frames = self._splitter.frames(info.frames)
            if len(frames) > MAX_FRAMES:
                frames = (*frames[: MAX_FRAMES // 4], OTHER_FRAME, *frames[1 - MAX_FRAMES * 3 // 4 :])
            name = _text(self._splitter.class_name(info.cls)) or "Exception"
            known = SafeException(name, _text(message), frames, dict(facts), cause, context, members)
            if len(self._exceptions) >= _MAX_REMEMBERED:
                self._exceptions.clear()
            if message is None or len(message) <= MAX_MESSAGE:
                self._exceptions[key] = known
        return known

    def _fields(self, event: Event, limit: int) -> dict[str, Scalar]:
        if not event.fields:
            return {}
        keys = [
            key
            for key, site in event.attested  # a wrapper around the log call passes on its caller's keys
            if any(self._splitter.is_program_text(key, frame) for frame in (site, *event.stack))
        ]
        if self._listed:
            keys += [key for key in event.fields if key in self._listed]
        return _scalars(event.fields, keys, limit)

    def _breadcrumbs(self, event: Event) -> tuple[Breadcrumb, ...]:
        lowest, rank = LEVELS[self._config.level], LEVELS[event.level]
        # What was logged without consent does not leave once it is given.
        earlier = (e for e in event.trail if e.has_consent or not event.has_consent)
        return tuple(self._breadcrumb(e) for e in earlier if lowest <= LEVELS[e.level] < rank)

    def _breadcrumb(self, event: Event) -> Breadcrumb:
        message = _text(self._splitter.call_message(event))
        return Breadcrumb(event.timestamp, event.level, message, self._fields(event, MAX_CRUMB_FIELDS))


def _text(text: object) -> str | None:
    return clean(text, MAX_MESSAGE) if type(text) is str else None


def _scalars(values: Mapping[str, Any], keys: Iterable[str], limit: int) -> dict[str, Scalar]:
    # By exact type: text that stands in for an object is a subclass of str.
    chosen = ((key, values[key]) for key in keys if type(values[key]) in _SCALARS)
    return {
        key: clean(value, MAX_VALUE) if type(value) is str else value for key, value in islice(chosen, limit)
    }


def _fingerprint(exception: SafeException | None, message: str | None, site: SafeFrame) -> str:
    """Leaves out line numbers and data, so that it survives edits and differing input."""
    if exception is None:
        return _digest("", message, site.module, site.function)
    place = _innermost(exception.frames) or site
    return _digest(exception.type, exception.message, place.module, place.function)


def _innermost(frames: tuple[SafeFrame, ...]) -> SafeFrame | None:
    for frame in reversed(frames):
        if frame.in_app:
            return frame
    return next((frame for frame in reversed(frames) if frame != OTHER_FRAME), None)


@lru_cache(maxsize=1024)
def _digest(*parts: str | None) -> str:
    return blake2b("\0".join(part or "" for part in parts).encode(), digest_size=16).hexdigest()
