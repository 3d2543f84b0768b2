"""Records as terminal text, in which no escape or markup from a log takes effect."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any

from rich.table import Table
from rich.text import Text

from .._base import printable
from .._privacy.safe_text import RELATIONS, safe_lines
from .._privacy.safe_text import as_text as as_text

DAMAGE = (AttributeError, KeyError, OverflowError, TypeError, ValueError)
"""What reading a line raises that is JSON, but not shaped as we write it."""

_LEVEL_STYLES = {"debug": "dim", "warning": "yellow", "error": "red", "critical": "bold red"}
_SAFE_STYLES = {"message": "bold", "exception": "red", "place": "dim", "value": ""}
_MAX_SUMMARY = 2_000


def _or_as_json(view: Callable[..., Text]) -> Callable[..., Text]:
    @wraps(view)
    def guarded(data: Any, *args: Any, **kwargs: Any) -> Text:
        try:
            return view(data, *args, **kwargs)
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
def kept_view(record: Mapping[str, Any], highlight: Iterable[str] = ()) -> Text:
    text, exception = Text(), record.get("exception")
    if not exception or record["message"] != exception["message"]:
        _line(text, record["message"], "bold")
    if exception:
        _kept_exception(text, exception, "")
    extras = {
        key: record[key]
        for key in ("boundary", "logger", "request", "task", "http", "trace_id")
        if key in record
    }
    _values(text, record.get("fields", {}) | extras)
    if highlight:
        text.highlight_words(highlight, "black on yellow")
    text.rstrip()
    return text


@_or_as_json
def sent_view(safe: Mapping[str, Any]) -> Text:
    return Text("\n").join(Text(line, _SAFE_STYLES[kind]) for kind, line in safe_lines(safe))


def _kept_exception(text: Text, exception: Mapping[str, Any], relation: str) -> None:
    _heading(text, relation, exception["type"], exception["message"])
    for note in exception.get("notes", ()):
        _line(text, f"  note: {note}")
    for frame in reversed(exception["frames"]):
        _line(text, f"  at {frame['path']}:{frame['line']} in {frame['function']}", "dim")
        for name, value in frame.get("variables", {}).items():
            _line(text, one_line(f"      {name} = {value}"))
    links = [(link, exception[link]) for link in ("cause", "context") if link in exception]
    for link, linked in links + [("member", member) for member in exception.get("members", ())]:
        _kept_exception(text, linked, RELATIONS[link])


def _heading(text: Text, relation: str, type_name: str, message: str | None) -> None:
    text.append(relation).append(printable(type_name), "red")
    _line(text, f": {message}" if message else "")


def _values(text: Text, values: Mapping[str, Any]) -> None:
    for key, value in values.items():
        _line(text, f"{key} = {as_text(value)}")


def _line(text: Text, line: str, style: str = "") -> None:
    text.append(printable(line).replace("\n", "\n    "), style).append("\n")
