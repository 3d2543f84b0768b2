"""Lay an event out for a person at a terminal.

All text goes through `_paint`, which makes control characters visible. A text's further lines are indented,
so that none can pass for an event of its own.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import groupby

from telemetry_core.event import Event, ExceptionInfo, Frame, printable

_PLAIN, _BOLD, _DIM, _RED, _CYAN = "", "1", "2", "1;31", "36"
_LEVEL_STYLES = {"debug": _DIM, "info": "32", "warning": "33", "error": _RED, "critical": "1;37;41"}
_MARGIN = " " * 4
_WIDTH = 120
"""Fields that would make the first line longer than this get a line each."""
_MAX_VALUE = 2_000
_WORD = re.compile(r"[\w./:@+-]+")


class Pretty:
    def __init__(self, packages: Iterable[str], *, color: bool) -> None:
        self._own_prefixes = tuple(f"{package}." for package in (*packages, "__main__"))
        self._color = color

    def render(self, event: Event) -> str:
        first, *more = event.message.splitlines() or [""]
        clock = datetime.fromisoformat(event.timestamp).astimezone().strftime("%H:%M:%S.%f")[:-3]
        level = self._paint(event.level.upper(), _LEVEL_STYLES[event.level]) + " " * (8 - len(event.level))
        head = [self._paint(clock, _DIM), level]
        if event.logger:
            head.append(self._paint(f"{event.logger}:", _DIM))
        head.append(self._paint(first, _BOLD))
        body = [self._paint(line, _BOLD) for line in more]

        fields = {key: _value(value) for key, value in event.fields.items()}
        width = 24 + len(event.logger or "") + len(first) + sum(len(k + v) + 2 for k, v in fields.items())
        if fields and width <= _WIDTH and not more:
            head += ["", *self._pairs(fields)]
        else:
            body += self._pairs(fields)
        if event.exception is not None:
            body += self._exception(event.exception, event.cwd)
        if footer := _footer(event):
            body.append(self._paint(footer, _DIM))
        return "".join(f"{line}\n" for line in (" ".join(head), *(_MARGIN + line for line in body)))

    def _pairs(self, values: Mapping[str, str]) -> list[str]:
        return [self._paint(f"{key}=", _CYAN) + self._paint(value) for key, value in values.items()]

    def _exception(self, info: ExceptionInfo, cwd: str, lead: str = "") -> Iterator[str]:
        first, *more = info.message.splitlines() or [""]
        yield self._paint(lead, _DIM) + self._paint(info.type, _RED) + self._paint(first and f": {first}")
        for line in (*more, *(line for note in info.notes for line in note.splitlines())):
            yield "  " + self._paint(line)
        yield from ("  " + line for line in self._frames(info, cwd))
        for number, member in enumerate(info.members or (), 1):
            lines = self._exception(member, cwd, f"{number} of {len(info.members)}: ")
            yield from (self._paint("  | ", _DIM) + line for line in lines)
        if info.cause is not None:
            yield from self._exception(info.cause, cwd, "caused by ")
        elif info.context is not None:
            yield from self._exception(info.context, cwd, "while handling ")

    def _frames(self, info: ExceptionInfo, cwd: str) -> Iterator[str]:
        """Innermost first, so that the place of the failure stands next to its message."""
        numbered = reversed(list(enumerate(info.frames)))
        for line, run in groupby(numbered, key=lambda pair: self._frame(pair[1], cwd)):
            index, *repeats = (index for index, _ in run)
            yield line + self._paint(f" ({len(repeats) + 1} times)" * bool(repeats), _DIM)
            variables = {each.name: each.value for each in info.variables or () if each.frame == index}
            yield from (_MARGIN + pair for pair in self._pairs(variables))
        if info.site.frames_cut:
            yield self._paint(f"and {info.site.frames_cut} more frames", _DIM)

    def _frame(self, frame: Frame, cwd: str) -> str:
        path = frame.path.removeprefix(cwd + os.sep) if cwd.strip(os.sep) else frame.path
        if not f"{frame.module}.".startswith(self._own_prefixes):
            path = path.rpartition(f"site-packages{os.sep}")[2]
            return self._paint(f"at {path}:{frame.line} in {frame.function}", _DIM)
        return self._paint(f"at {path}:{frame.line} in ") + self._paint(frame.function, _BOLD)

    def _paint(self, text: str, style: str = _PLAIN) -> str:
        text = printable(text).replace("\n", "\\n")
        return f"\x1b[{style}m{text}\x1b[0m" if self._color and style and text else text


def _value(value: object) -> str:
    is_word = isinstance(value, str) and _WORD.fullmatch(value)
    text = str(value) if is_word else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_VALUE else f"{text[:_MAX_VALUE]}... ({len(text):,} characters)"


def _footer(event: Event) -> str:
    """Where an error happened, and the id under which to look it up."""
    if event.exception is None and event.safe_form is None:
        return ""
    parts = [
        f"id {event.id}",
        event.same_as and f"same as {event.same_as}",
        event.request and f"{event.request.method} {event.request.path}",
        event.boundary and f"boundary {event.boundary}",
        not event.handled and "unhandled",
    ]
    return "  ".join(part for part in parts if part)
