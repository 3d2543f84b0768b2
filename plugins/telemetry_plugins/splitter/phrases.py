"""The phrases that go into a message whose shape is unknown, or has no words of its own.

`f"{path}: {reason}"` says nothing, and a dict has no template. What goes into them is then the message,
if it is written right there or is named as one. `f"Failed: {command}"` keeps its hole.
"""

from __future__ import annotations

from collections.abc import Iterable

from .expressions import Expression, Value, as_call, leading_items, name_of
from .names import is_secret_name, names_only_a_message
from .sources import entries, sources, written_in
from .template import Template, as_formats
from .texts import Reader

_MAX_VALUES = 60
_SHOW_THEIR_ARGUMENT = ("dumps", "repr", "str")


def phrases_in(values: Iterable[Value]) -> list[Template]:
    reader, found, waiting = Reader(), [], list(values)
    for value in waiting:
        is_named = names_only_a_message(_name(value))
        read = reader.messages if is_named else reader.spelled_out
        for expression, inline, doubtful in sources(value):
            if not (inline or is_named):
                continue
            if phrases := [t for t in read((expression,)) if t.is_phrase]:
                found += [phrase for phrase in phrases if phrase.holes or not doubtful]
            elif len(waiting) < _MAX_VALUES:
                # By name, a list of "messages" is more likely a conversation than a complaint.
                waiting += _parts(expression) + (_contents(expression) if inline else [])
    return [phrase for phrase in as_formats(found) if phrase.is_phrase]


def _name(value: Value) -> str:
    """A joined list goes by the list's name."""
    call = as_call(value[0]) if len(value) == 1 else None
    return name_of(call.arguments[0] if call and call.name == "join" and call.arguments else value)


def _parts(expression: Expression) -> list[Value]:
    """Only of operations that keep a text as it is, so that a match does not depend on the data."""
    match expression.op[:2]:
        case ("join", count):
            return expression.operands(count)
        case ("format", depth):
            return [expression.operand(depth)]
        case ("binary", "+" | "+=" | "%"):
            return expression.operands(2)
    if (call := as_call(expression)) is None:
        return []
    if call.name == "format":
        return written_in(call)
    is_wrapper = call.name.istitle() and not is_secret_name(call.name)  # such as `Markup(...)`
    return call.arguments[:1] if is_wrapper or call.name in _SHOW_THEIR_ARGUMENT else []


def _contents(collection: Expression) -> list[Value]:
    """Only what is written in it, and not what is spread into it."""
    if collection.op.kind in ("map", "keyed map"):
        return [value for key, value in entries((collection,)) if not is_secret_name(key)]
    return leading_items((collection,)) if collection.op.kind == "sequence" else []
