"""The one place where a `SafeEvent` is built. Every part is copied in by name; nothing is scrubbed out.

Text gets in only as `ProgramText`: from the splitter, or from this file for what the author has attested
with `Safe` or listed in `safe_fields`. The masks are applied last, to all of it.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

from .._capture import LEVELS, Event, ExceptionInfo, Stack, clean, raise_if_meant_for_the_host
from .._config.schema import Config
from .fingerprint import fingerprint
from .masks import mask_tokens
from .program_text import ProgramText, RevealNothing, Splitter
from .safe_event import OTHER_FRAME, Breadcrumb, SafeEvent, SafeException, SafeFrame, Scalar

# Together these keep an event well below the 1 MB that Sentry takes.
MAX_MESSAGE = 1_000
MAX_VALUE = 500
MAX_FIELDS = 50
MAX_CRUMB_FIELDS = 10
MAX_EXCEPTIONS = 25
MAX_FRAMES = 100

_SCALARS = (str, int, float, bool, type(None))
_HEX = re.compile(r"[0-9a-f]*")
_PYTHON = ".".join(map(str, sys.version_info[:3]))
_OS = {"win32": "Windows", "darwin": "macOS"}.get(sys.platform, sys.platform.title())

Mask = Callable[[str], str]


class Gate:
    def __init__(
        self, config: Config, splitter: Splitter | None, mask: Mask | None, report: Callable[..., None]
    ) -> None:
        """`mask` stands for the plugins' masks, and `report` is told if the splitter fails."""
        self._config = config
        self._report = report
        self._fallback = _Builder(config, RevealNothing(), None if mask is None else lambda text: "<*>")
        self._unsplit = _Builder(config, RevealNothing(), mask)
        self._builder = self._unsplit if splitter is None else _Builder(config, splitter, mask)

    def allows(self, event: Event) -> bool:
        """Whether there is consent to send `event`, as there was at the moment of its log call."""
        return self._config.remote and not event.do_not_track

    def safe_form(self, event: Event, *, with_plugins: bool = True) -> SafeEvent:
        if not with_plugins:
            return self._fallback.build(event)
        try:
            return self._builder.build(event)
        except BaseException as error:
            raise_if_meant_for_the_host(error)
            self._report("the splitter failed, so only the error's type is sent", error)
        return self._unsplit.build(event)


class _Builder:
    def __init__(self, config: Config, splitter: Splitter, mask: Mask | None) -> None:
        self._config = config
        self._splitter = splitter
        self._mask = mask
        self._listed = {name: ProgramText(name) for name in config.safe_fields}
        # A plugin's mask may change its mind, so only our own answers are remembered.
        self._frames = self._safe_frames if mask else lru_cache(maxsize=1024)(self._safe_frames)

    def build(self, event: Event) -> SafeEvent:
        config, splitter = self._config, self._splitter
        site, *_ = self._frames(event.stack[-1:]) or (OTHER_FRAME,)
        exception = self._exception(event.exception, event, [MAX_EXCEPTIONS]) if event.exception else None
        if exception and event.exception and event.raw_message is event.exception.raw_message:
            message = exception.message
        else:
            message = self._message(event)
        trace_id, span_id = event.trace if is_trace(event.trace) and event.trace else (None, None)
        return SafeEvent(
            id=event.id,
            timestamp=event.timestamp,
            level=event.level,
            session_id=config.session_id,
            app=config.app,
            version=config.version,
            environment=config.environment,
            python=_PYTHON,
            os=_OS,
            fingerprint=fingerprint(exception, message, site),
            message=message,
            site=site,
            exception=exception,
            handled=bool(event.handled),
            boundary=self._name(event.boundary, splitter.boundary, event.stack),
            logger=self._name(event.logger, splitter.logger, event.stack),
            method=event.request.method if event.request else None,
            route=self._route(event),
            fields=self._scalars(self._fields(event), MAX_FIELDS),
            breadcrumbs=tuple(self._breadcrumbs(event)),
            trace_id=trace_id,
            span_id=span_id,
        )

    def _let_out(self, text: object, limit: int = MAX_MESSAGE) -> str:
        """The way out for every text."""
        if type(text) is not ProgramText:
            raise TypeError(f"only ProgramText may leave, not {type(text).__name__}")
        plain = clean(str(text), 4 * limit)  # the masks see more than will leave, so no cut hides a token
        return clean(mask_tokens(self._mask(plain) if self._mask else plain), limit)

    def _optional(self, text: ProgramText | None) -> str | None:
        return None if text is None else self._let_out(text)

    def _message(self, event: Event) -> str | None:
        is_attested = event.attested_message and not isinstance(self._splitter, RevealNothing)
        return self._optional(
            ProgramText(event.raw_message) if is_attested else self._splitter.call_message(event)
        )

    def _name(
        self, name: str | None, ask: Callable[[str, Stack], ProgramText | None], stack: Stack
    ) -> str | None:
        return self._optional(self._listed.get(name) or ask(name, stack)) if name else None

    def _route(self, event: Event) -> str | None:
        if (request := event.request) is None or request.route is None:
            return None
        if request.attested_route:
            return self._let_out(ProgramText(request.route))
        stack = event.exception.frames if event.exception else event.stack
        return self._name(request.route, self._splitter.route, stack)

    def _exception(self, info: ExceptionInfo, event: Event, room: list[int]) -> SafeException:
        room[0] -= 1
        facts = ((ProgramText(key), info.facts[key]) for key in info.safe_facts)
        return SafeException(
            self._let_out(self._splitter.class_name(info.cls)),
            self._optional(self._splitter.exception_message(info, event)),
            self._frames(info.frames),
            self._scalars(facts, MAX_CRUMB_FIELDS),
            self._exception(info.cause, event, room) if info.cause and room[0] else None,
            self._exception(info.context, event, room) if info.context and room[0] else None,
            tuple([self._exception(member, event, room) for member in info.members if room[0]]),
        )

    def _safe_frames(self, stack: Stack) -> tuple[SafeFrame, ...]:
        frames = self._splitter.frames(stack)
        if len(frames) > MAX_FRAMES:
            frames = (*frames[: MAX_FRAMES // 4], OTHER_FRAME, *frames[1 - MAX_FRAMES * 3 // 4 :])
        return tuple(
            OTHER_FRAME
            if frame == OTHER_FRAME
            else SafeFrame(
                self._let_out(frame.module),
                self._let_out(frame.function),
                int(frame.line),
                bool(frame.in_app),
            )
            for frame in frames
        )

    def _fields(self, event: Event) -> Iterator[tuple[ProgramText, Any]]:
        """The values that are attested, under the keys that are program text."""
        for key, stack in event.attested:
            if key not in self._listed and (spelled := self._splitter.field_keys(stack).get(key)):
                yield spelled, event.fields[key]
        yield from ((key, event.fields[key]) for key in self._listed.values() if key in event.fields)

    def _scalars(self, attested: Iterable[tuple[ProgramText, Any]], limit: int) -> Mapping[str, Scalar]:
        # By exact type: text that stands in for an object is a subclass of str.
        scalars = ((key, value) for key, value in attested if type(value) in _SCALARS)
        return {
            self._let_out(key): self._let_out(ProgramText(value), MAX_VALUE) if type(value) is str else value
            for key, value in islice(scalars, limit)
        }

    def _breadcrumbs(self, event: Event) -> Iterator[Breadcrumb]:
        lowest, rank = LEVELS[self._config.level], LEVELS[event.level]
        for earlier in event.trail:
            # What was logged without consent does not leave once it is given.
            if lowest <= LEVELS[earlier.level] < rank and (earlier.has_consent or not event.has_consent):
                fields = self._scalars(self._fields(earlier), MAX_CRUMB_FIELDS)
                yield Breadcrumb(earlier.timestamp, earlier.level, self._message(earlier), fields)


def is_trace(ids: object) -> bool:
    """Whether these are a trace id and a span id. They come from outside, so they could be anything."""
    return isinstance(ids, tuple | list) and [
        type(part) is str and _HEX.fullmatch(part) and len(part) for part in ids
    ] == [32, 16]
