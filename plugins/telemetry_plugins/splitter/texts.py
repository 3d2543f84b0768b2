"""The templates that an expression can produce.

Only the format is followed. Whatever is interpolated or concatenated into it by name is a hole,
even a constant, since that is where programs keep secrets.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice, product

from .expressions import (
    Call,
    Expression,
    Value,
    as_call,
    assigned_here,
    leading_items,
    literals,
    name_of,
)
from .names import is_message_name, is_secret_name, names_only_a_message
from .origins import Origin
from .sources import items_of, keywords_of, sources
from .template import Template, brace_format, percent_format

_MAX_ALTERNATIVES = 32
_MAX_EXPRESSIONS = 60
_MAX_DEPTH = 10
_UNKNOWN = Template.hole()


class Reader:
    """Reads the expressions of one statement, each of them once."""

    def __init__(self) -> None:
        self._read: dict[Expression, list[Template]] = {}
        self._depth = 0

    def messages(self, value: Value) -> list[Template]:
        """What `value` can be, when it is a whole message or its format."""
        return _capped(
            template
            for expression, inline, doubtful in sources(value)
            for template in self._templates(expression)
            # What a name holds is more likely a value than a message if it is no prose, or could be data.
            if inline or (template.is_prose and not (doubtful and not template.holes))
        )

    def spelled_out(self, value: Value) -> list[Template]:
        """The same, but only what stands right here."""
        return self.messages(tuple(filter(_is_spelled_out, value)))

    def given_to(self, call: Call) -> list[Template]:
        """The messages among a call's arguments. Past the first, a name is more likely what they speak of."""
        given = [*(("", value) for value in call.arguments), *keywords_of(call).items()]
        given = [(key, value) for key, value in given if not is_secret_name(key) and not _is_a_number(value)]
        found = []
        for index, (key, value) in enumerate(given):
            if not index or names_only_a_message(key) or names_only_a_message(name_of(value)):
                found += self.messages(value)
            else:
                formatted = self.messages(tuple(filter(_format_of, value)))
                found += self.spelled_out(value) + [template for template in formatted if template.holes]
        return found

    def _formats(self, value: Value) -> list[Template]:
        found = sources(value)
        return _capped(t for e, inline, _ in found for t in self._templates(e) if inline or t.is_prose)

    def _templates(self, expression: Expression) -> list[Template]:
        if expression not in self._read and self._depth < _MAX_DEPTH:
            self._read[expression] = []  # a loop comes back here
            if len(self._read) <= _MAX_EXPRESSIONS:
                self._depth += 1
                self._read[expression] = _capped(self._build(expression))
                self._depth -= 1
        return self._read.get(expression, [])

    def _build(self, expression: Expression) -> list[Template]:
        match expression.op[:2]:
            case ("const", str(text)) | ("const", (str(text), *_)):
                return [Template.text(text)]
            case ("join", count):
                return self._concatenate(expression.operands(count), _grows(expression))
            case ("binary", "+" | "+=") if all(
                literals((e,)) for e in expression.operand(0) if e.op.kind == "const"
            ):
                return self._concatenate(expression.operands(2), _grows(expression))
            case ("binary", "%" | "%="):
                form, values = expression.operands(2)
                names = [name_of(value) for value in leading_items(values) or [values]]
                return [
                    t.rewrite(lambda literal: percent_format(literal, names)) for t in self._formats(form)
                ]
        call = as_call(expression)
        return [] if call is None else self._call(call)

    def _call(self, call: Call) -> list[Template]:
        if call.name in ("format", "format_map"):
            names = [name_of(value) for value in call.arguments]
            return [t.rewrite(lambda text: brace_format(text, names)) for t in self._formats(call.receiver)]
        if call.name in ("strip", "rstrip"):
            return [t.stripped(at_start=call.name == "strip") for t in self.messages(call.receiver)]
        if call.name in ("dedent", "cleandoc") and call.arguments:
            return [template.rewrite(_any_indent) for template in self.messages(call.arguments[0])]
        if call.name == "join" and call.receiver and call.arguments:
            return self._joined(call.receiver, call.arguments[0])
        return []

    def _joined(self, separator: Value, items: Value) -> list[Template]:
        if len(items) == 1 and items[0].op.kind == "sequence" and (listed := leading_items(items)):
            return self._concatenate([part for item in listed for part in (separator, item)][1:], "")
        # A list of problems: the message starts with one of them, and the others are left as a hole.
        is_local_lines = "\n" in "".join(literals(separator)) and all(e.op.kind == "load" for e in items)
        is_problems = is_local_lines or names_only_a_message(name_of(items))
        phrases = [t for item in items_of(items) for t in self.spelled_out(item) if t.is_phrase]
        return [Template.join([phrase, _UNKNOWN]) for phrase in phrases if phrase.holes or is_problems]

    def _concatenate(self, parts: list[Value], grows: str) -> list[Template]:
        """`grows` names the variable that the result is assigned to: that one is the message so far."""
        choices = [self._part(part, grows, leads=not index) for index, part in enumerate(parts)]
        joined = [Template.join(choice) for choice in islice(product(*choices), _MAX_ALTERNATIVES * 4)]
        if grows and any(name_of(part) == grows for part in parts[:1]):  # perhaps in a loop
            joined += [Template.join([so_far, _UNKNOWN]) for so_far in choices[0]]
        return joined

    def _part(self, value: Value, grows: str, *, leads: bool) -> list[Template]:
        """One piece of a concatenation or of an f-string."""
        return [t for e in value for t in self._part_of(e, grows, leads)] or [_UNKNOWN]

    def _part_of(self, expression: Expression, grows: str, leads: bool) -> list[Template]:
        if _is_spelled_out(expression):
            return self.messages((expression,)) or [_UNKNOWN]
        name, interpolated = name_of((expression,)), expression.op.kind == "format"
        variable = expression.operand(expression.op.arg) if interpolated else (expression,)
        found = [Template.hole(name)]
        if name and name == grows and ((leads and not interpolated) or is_message_name(name)):
            so_far = tuple(e for load in variable for e in assigned_here(load) if _builds_text(e))
            found += [t for t in self._formats(so_far) if t.is_prose or (leads and is_message_name(name))]
        elif expression.scope.module.origin is Origin.STDLIB and (not interpolated or is_message_name(name)):
            # The standard library's constants hold no secrets.
            found += self.messages(variable)
        elif is_message_name(name):
            # As in `def fail(message): raise X(f"line {n}: {message}")`.
            passed = tuple(a for e in variable for a in e.scope.message_argument(e.position))
            found += [t for t in self.spelled_out(passed) if t.words >= 2]
        return found


def _is_a_number(value: Value) -> bool:
    """Such as a status, or `errno.ENOENT`."""
    owners = [name_of(e.operand(0)) for e in value if e.op.kind == "attribute"]
    return any(type(e.op.arg) is int for e in value if e.op.kind == "const") or owners == ["errno"]


def _builds_text(expression: Expression) -> bool:
    return expression.op[:2] == ("binary", "+=") or _is_spelled_out(expression)


def _is_spelled_out(expression: Expression) -> bool:
    """Whether the text, or its format, stands right here and is not reached through a name."""
    kind, arg = expression.op[:2]
    if kind in ("const", "join") or (kind, arg) == ("binary", "+"):
        return True
    form = _format_of(expression)
    return bool(form) and all(map(_is_spelled_out, form))


def _format_of(expression: Expression) -> Value:
    """The text in `text % values`, `text.format(values)` and `_(text)`."""
    if expression.op[:2] == ("binary", "%"):
        return expression.operand(1)
    if (call := as_call(expression)) is None:
        return ()
    if call.name == "_" and call.arguments:
        return call.arguments[0]
    return call.receiver if call.name == "format" else ()


def _any_indent(text: str) -> Template:
    """How much `dedent` removes depends on the data, so each line break becomes a hole."""
    lines = [Template.text(line) for line in re.split(r"[ \t]*\n\s*|\A[ \t]{2,}", text)]
    return Template.join([part for line in lines for part in (_UNKNOWN, line)][1:])


def _grows(expression: Expression) -> str:
    """The variable that takes the result of this concatenation, or of the longer one that it begins."""
    flow = expression.scope.flow
    position = expression.position
    for later in range(position + 1, min(position + 60, len(flow.ops))):
        kind, arg = flow.ops[later][:2]
        if kind == "store":
            return str(arg) if position in flow.operand(later, 0) else ""
        if (kind, arg) == ("binary", "+") and position in flow.operand(later, 1):
            position = later
    return ""


def _capped(templates: Iterable[Template]) -> list[Template]:
    """Keeps the most general as well as the most specific, so that one of them still matches."""
    ordered = sorted(set(templates), key=lambda template: (template.weight, template))
    half = _MAX_ALTERNATIVES // 2
    return ordered if len(ordered) <= _MAX_ALTERNATIVES else ordered[:half] + ordered[-half:]
