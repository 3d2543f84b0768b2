"""A safe form as text for a person, with nothing left out.

A view that picks the fields it knows goes stale as soon as `SafeEvent` gains one. So this one works on plain
data, takes out each key that it lays out, and then lists whatever is left by its name.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from .._base import printable
from .safe_event import OTHER_FRAME

Line = tuple[Literal["message", "exception", "place", "value"], str]
"""What kind of line it is, and its text."""

RELATIONS = {"cause": "caused by ", "context": "while handling ", "member": "including "}


def safe_lines(safe: Mapping[str, Any]) -> Iterator[Line]:
    """All of `SafeEvent.to_dict()`. Nothing in it steers a terminal, or passes for a line of its own."""
    for kind, text in _event(dict(safe)):
        yield kind, printable(text).replace("\n", "\n        ")


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _event(rest: dict[str, Any]) -> Iterator[Line]:
    message, exception = rest.pop("message", None), rest.pop("exception", None)
    if not exception or (message and message != exception["message"]):
        yield "message", message or "<*>"
    if exception:
        yield from _exception(dict(exception), "")
    if site := rest.pop("site", None):
        yield from _frame(dict(site), "logged at")
    for caller in reversed(rest.pop("callers", ())):
        yield from _frame(dict(caller), "  from")
    yield from _values(rest.pop("fields", {}))
    for crumb in rest.pop("breadcrumbs", ()):
        yield from _breadcrumb(dict(crumb))
    if not rest.get("folded"):
        rest.pop("folded", None)
    yield from _remainder(rest, "")


def _exception(rest: dict[str, Any], relation: str) -> Iterator[Line]:
    heading = relation + rest.pop("type")
    if message := rest.pop("message"):
        heading += f": {message}"
    yield "exception", heading
    for frame in reversed(rest.pop("frames")):
        yield from _frame(dict(frame), "  at")
    yield from _values(rest.pop("facts", {}), "  ")
    links = [(link, rest.pop(link, None)) for link in ("cause", "context")]
    links += [("member", member) for member in rest.pop("members", ())]
    yield from _remainder(rest, "  ")
    for link, linked in links:
        if linked:
            yield from _exception(dict(linked), RELATIONS[link])


def _frame(rest: dict[str, Any], lead: str) -> Iterator[Line]:
    module, line, function = rest.pop("module"), rest.pop("line"), rest.pop("function")
    whose = "app" if rest.pop("in_app") else "library"
    if filename := rest.pop("filename", None):
        whose += f", {filename}"
    if (module, line, function) == (OTHER_FRAME.module, OTHER_FRAME.line, OTHER_FRAME.function):
        yield "place", f"{lead} {module}"
    else:
        yield "place", f"{lead} {module}:{line} in {function} ({whose})"
    if statement := rest.pop("statement", None):
        yield "value", f"    {statement}"
    for name, kind in (rest.pop("variables", None) or {}).items():
        yield "value", f"      {name}: {kind}"
    yield from _remainder(rest, "      ")


def _breadcrumb(rest: dict[str, Any]) -> Iterator[Line]:
    words = [rest.pop("message") or "<*>"]
    words += [f"{key}={as_text(value)}" for key, value in rest.pop("fields", {}).items()]
    yield "place", f"earlier: {' '.join(words)} ({rest.pop('level')}, {rest.pop('timestamp')})"
    yield from _remainder(rest, "  ")


def _remainder(rest: Mapping[str, Any], indent: str) -> Iterator[Line]:
    return _values({key: value for key, value in rest.items() if value not in (None, {}, [])}, indent)


def _values(values: Mapping[str, Any], indent: str = "") -> Iterator[Line]:
    for key, value in values.items():
        yield "value", f"{indent}{key} = {as_text(value)}"
