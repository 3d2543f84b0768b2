"""Records as terminal text, in which no escape or markup from a log takes effect."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from rich.text import Text

from ..event import printable
from ..sinks import OTHER_FRAME, SafeEvent, SafeException

_RELATIONS = {"cause": "caused by ", "context": "while handling ", "member": "including "}


def kept_view(record: Mapping[str, Any], highlight: Iterable[str] = ()) -> Text:
    text, exception = Text(), record.get("exception")
    if not exception or record["message"] != exception["message"]:
        _line(text, record["message"], "bold")
    if exception:
        _kept_exception(text, exception, "")
    extras = {key: record[key] for key in ("boundary", "logger", "http", "trace_id") if key in record}
    _values(text, record.get("fields", {}) | extras)
    text.highlight_words(highlight, "black on yellow")
    text.rstrip()
    return text


def sent_view(event: SafeEvent) -> Text:
    text, exception = Text(), event.exception
    if exception is None or (event.message and event.message != exception.message):
        _line(text, event.message or "<*>", "bold")
    if exception is not None:
        _sent_exception(text, exception, "")
    names = {"boundary": event.boundary, "logger": event.logger, "trace_id": event.trace_id}
    facts = exception.all_facts() if exception else {}
    _values(text, {**event.fields, **facts, **{key: name for key, name in names.items() if name}})
    for crumb in event.breadcrumbs:
        _line(text, f"earlier: {crumb.message or '<*>'}", "dim")
    text.rstrip()
    return text


def _kept_exception(text: Text, exception: Mapping[str, Any], relation: str) -> None:
    _heading(text, relation, exception["type"], exception["message"])
    for note in exception.get("notes", ()):
        _line(text, f"  note: {note}")
    for frame in reversed(exception["frames"]):
        _line(text, f"  at {frame['path']}:{frame['line']} in {frame['function']}", "dim")
    links = [(link, exception[link]) for link in ("cause", "context") if link in exception]
    for link, linked in links + [("member", member) for member in exception.get("members", ())]:
        _kept_exception(text, linked, _RELATIONS[link])


def _sent_exception(text: Text, exception: SafeException, relation: str) -> None:
    _heading(text, relation, exception.type, exception.message)
    for frame in reversed(exception.frames):
        place = frame.module if frame == OTHER_FRAME else f"{frame.module}:{frame.line} in {frame.function}"
        _line(text, f"  at {place}", "dim")
    for link, linked in exception.links():
        _sent_exception(text, linked, _RELATIONS[link])


def _heading(text: Text, relation: str, type_name: str, message: str | None) -> None:
    text.append(relation).append(printable(type_name), "red")
    _line(text, f": {message}" if message else "")


def _values(text: Text, values: Mapping[str, Any]) -> None:
    for key, value in values.items():
        _line(text, f"{key} = {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}")


def _line(text: Text, line: str, style: str = "") -> None:
    text.append(printable(line), style).append("\n")
