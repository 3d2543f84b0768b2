"""The templates that an expression can produce.

Only the format is followed. Whatever is interpolated or concatenated into it by name is a hole,
even a constant, since that is where programs keep secrets.
"""

from __future__ import annotations

import re
from itertools import islice, product

from .expressions import Call, Expression, Value, as_call, leading_items, name_of, sources
from .template import Template, brace_format, percent_format

_MAX_ALTERNATIVES = 32
_MAX_EXPRESSIONS = 300
_UNKNOWN = Template.hole()
_MESSAGE_NAME = re.compile(
    r"(?i).*(msg|message|reason|detail|description|explanation|problem|strerror)s?|_*(args|str__|text|err(or)?)"
)


def is_message_name(name: str) -> bool:
    return _MESSAGE_NAME.fullmatch(name) is not None


class Reader:
    """Reads the expressions of one statement, each of them once."""

    def __init__(self) -> None:
        self._read: dict[Expression, list[Template]] = {}

    def messages(self, value: Value, *, inline_only: bool = False) -> list[Template]:
        """What `value` can be, when it is a whole message."""
        found = []
        for expression, inline, doubtful in sources(value):
            for template in self._templates(expression) if inline or not inline_only else ():
                # A variable that holds one word, or may hold data, is more likely a value than a message.
                if inline or template.holes or (not doubtful and len(template.literals[0].split()) > 1):
                    found.append(template)
        return _capped(found)

    def _formats(self, value: Value) -> list[Template]:
        return _capped([t for expression, _, _ in sources(value) for t in self._templates(expression)])

    def _templates(self, expression: Expression) -> list[Template]:
        if expression not in self._read:
            self._read[expression] = []  # a loop comes back here
            if len(self._read) <= _MAX_EXPRESSIONS:
                self._read[expression] = _capped(self._build(expression))
        return self._read[expression]

    def _build(self, expression: Expression) -> list[Template]:
        match expression.op[:2]:
            case ("const", str(text)) | ("const", (str(text), *_)):
                return [Template.text(text)]
            case ("join", count):
                return self._concatenate(expression.operands(count), _grows(expression))
            case ("binary", "+" | "+="):
                return self._concatenate(expression.operands(2), _grows(expression))
            case ("binary", "%" | "%="):
                form, values = expression.operands(2)
                names = [name_of(value) for value in leading_items(values) or [values]]
                return [
                    t.rewrite(lambda literal: percent_format(literal, names)) for t in self._formats(form)
                ]
        call = as_call(expression)
        return self._method(call) if call is not None and call.receiver else []

    def _method(self, call: Call) -> list[Template]:
        if call.name in ("format", "format_map"):
            names = [name_of(value) for value in call.arguments]
            formats = self._formats(call.receiver)
            return [t.rewrite(lambda literal: brace_format(literal, names)) for t in formats]
        if call.name == "join" and call.arguments:
            return [
                joined
                for expression, _, _ in sources(call.arguments[0])
                if expression.op.kind == "sequence" and (items := leading_items((expression,)))
                for parts in [[part for item in items for part in (call.receiver, item)][1:]]
                for template in self._concatenate(parts, "")
                for joined in (template, Template.join([template, _UNKNOWN]))  # the list may have grown
            ]
        return []

    def _concatenate(self, parts: list[Value], grows: str) -> list[Template]:
        """`grows` names the variable that the result is assigned to: that one is the message so far."""
        choices = [self._part(part, grows) for part in parts]
        joined = [Template.join(choice) for choice in islice(product(*choices), _MAX_ALTERNATIVES * 4)]
        if grows and any(name_of(part) == grows for part in parts[:1]):  # perhaps in a loop
            joined += [Template.join([so_far, _UNKNOWN]) for so_far in choices[0]]
        return joined

    def _part(self, value: Value, grows: str) -> list[Template]:
        found = []
        for expression in value:
            name = name_of((expression,))
            variable = (
                expression.operand(expression.op.arg) if expression.op.kind == "format" else (expression,)
            )
            if name and name == grows and all(e.op.kind == "load" for e in variable):
                found += [*self._formats(variable), Template.hole(name)]
            else:
                inline = [e for e, is_inline, _ in sources((expression,)) if is_inline]
                found += [t for e in inline for t in self._templates(e)] or [Template.hole(name)]
                if is_message_name(name):  # as in `def fail(message): raise X(f"line {n}: {message}")`
                    passed = tuple(a for e in variable for a in e.scope.message_argument(e.position))
                    found += [t for t in self.messages(passed, inline_only=True) if t.words >= 2]
        return found or [_UNKNOWN]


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


def _capped(templates: list[Template]) -> list[Template]:
    """Keeps the most general as well as the most specific, so that one of them still matches."""
    ordered = sorted(set(templates), key=lambda template: (template.weight, template))
    half = _MAX_ALTERNATIVES // 2
    return ordered if len(ordered) <= _MAX_ALTERNATIVES else ordered[:half] + ordered[-half:]
