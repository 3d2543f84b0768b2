"""Records as terminal text, in which no escape or markup from a log takes effect."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import wraps
from typing import Any

from rich.table import Table
from rich.text import Text

from .._base import printable
from .._privacy.safe_text import RELATIONS, Line, as_text, safe_lines

DAMAGE = (AttributeError, KeyError, OverflowError, TypeError, ValueError)
"""What reading a line raises that is JSON, but not shaped as we write it."""

_LEVEL_STYLES = {"debug": "dim", "warning": "yellow", "error": "red", "critical": "bold red"}
_LINE_STYLES = {"message": "bold", "exception": "red", "place": "dim", "value": ""}
_SHOWN_AS_FIELDS = ("boundary", "logger", "request", "task", "http", "trace_id")
_MAX_SUMMARY = 2_000


def _or_as_json(view: Callable[[Any], Text]) -> Callable[[Any], Text]:
    @wraps(view)
    def guarded(data: Any) -> Text:
        try:
            return view(data)
        except DAMAGE:
            return Text(json.dumps(data))

    return guarded


def side_by_side(title: str, columns: Mapping[str, Text]) -> Table:
    table = Table(title=Text(title), title_justify="left", expand=True)
    for heading in columns:
        table.add_column(heading, ratio=1, overflow="fold")
    table.add_row(*columns.values())
    return table


@_or_as_json
def line_view(record: Mapping[str, Any]) -> Text:
    """A record on one line."""
    text = Text().append(one_line(record["timestamp"][:23].replace("T", " ")), "dim")
    text.append(f" {one_line(record['level']):8}", _LEVEL_STYLES.get(record["level"], ""))
    text.append(f" {one_line(record['id'][:8])} ", "dim").append(one_line(record["message"]))
    if exception := record.get("exception"):
        said = "" if exception["message"] == record["message"] else f": {exception['message']}"
        text.append(one_line(f" [{exception['type']}{said}]"), "red")
    for key, value in record.get("fields", {}).items():
        text.append(one_line(f" {key}="), "dim").append(one_line(json.dumps(value, ensure_ascii=False)))
    return text


def one_line(text: str) -> str:
    """A line break in a message must not pass for the start of another record."""
    cut = "" if len(text) <= _MAX_SUMMARY else f"<{len(text) - _MAX_SUMMARY} more>"
    return printable(text[:_MAX_SUMMARY]).replace("\n", "\\n").replace("\t", "\\t") + cut


@_or_as_json
def kept_view(record: Mapping[str, Any]) -> Text:
    return _styled((kind, printable(line).replace("\n", "\n    ")) for kind, line in _kept_lines(record))


@_or_as_json
def sent_view(safe: Mapping[str, Any]) -> Text:
    return _styled(safe_lines(safe))


def _styled(lines: Iterable[Line]) -> Text:
    return Text("\n").join(Text(line, _LINE_STYLES[kind]) for kind, line in lines)


def _kept_lines(record: Mapping[str, Any]) -> Iterator[Line]:
    exception = record.get("exception")
    if not exception or record["message"] != exception["message"]:
        yield "message", record["message"]
    if exception:
        yield from _kept_exception(exception, "")
    extras = {key: record[key] for key in _SHOWN_AS_FIELDS if key in record}
    for key, value in (record.get("fields", {}) | extras).items():
        yield "value", f"{key} = {as_text(value)}"


def _kept_exception(exception: Mapping[str, Any], relation: str) -> Iterator[Line]:
    said = f": {exception['message']}" if exception["message"] else ""
    yield "exception", relation + exception["type"] + said
    for note in exception.get("notes", ()):
        yield "value", f"  note: {note}"
    for frame in reversed(exception["frames"]):
        yield "place", f"  at {frame['path']}:{frame['line']} in {frame['function']}"
        for name, value in frame.get("variables", {}).items():
            yield "value", one_line(f"      {name} = {value}")
    links = [(link, exception[link]) for link in ("cause", "context") if link in exception]
    for link, linked in links + [("member", member) for member in exception.get("members", ())]:
        yield from _kept_exception(linked, RELATIONS[link])
