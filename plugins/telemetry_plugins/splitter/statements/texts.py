"""The templates that an expression can produce: at most one, if it stands in private code."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import islice, product
from typing import Any, NamedTuple

from ..template import Fields, Template, Wrapped, brace_fields, dollar_fields, percent_fields
from .expressions import Call, Expression, Value, as_call, leading_items, literal, name_of
from .sources import Source, entries, items_of, sources

_MAX_ALTERNATIVES = 32
_MAX_EXPRESSIONS = 80
_MAX_DEPTH = 10
_UNKNOWN = Template.hole()

Values = Mapping[Any, Value]
"""What is given to a format, by position or keyword."""


class Reader:
    """Reads the expressions of one statement, each of them once."""

    def __init__(self) -> None:
        self._read: dict[Source, list[Template]] = {}
        self._depth = 0

    def messages(self, value: Value, *, direct: bool = True) -> list[Template]:
        """What `value` can be, when it is a whole message or its format."""
        return _capped(t for source in sources(value, direct=direct) for t in self._templates(source))

    def formatted(
        self, form: Value, parse: Callable[[str], Fields], values: Values, *, direct: bool = True
    ) -> list[Template]:
        """What the format string `form` makes of `values`."""
        found = []
        for template in self.messages(form, direct=direct):
            fields = parse(template.literals[0])
            for name, text in zip(template.holes, template.literals[1:], strict=True):
                fields += [Template.hole(name), *parse(text)]
            found += _joined(
                [f] if isinstance(f, Template) else self._put_in(values.get(f, ())) for f in fields
            )
        return found

    def _templates(self, source: Source) -> list[Template]:
        if (text := literal((source.expression,))) is not None:
            return [Template.text(text)]
        if source not in self._read and self._depth < _MAX_DEPTH:
            self._read[source] = []  # a loop comes back here
            if len(self._read) <= _MAX_EXPRESSIONS:
                self._depth += 1
                self._read[source] = _capped(self._build(*source))
                self._depth -= 1
        return self._read.get(source, [])

    def _build(self, expression: Expression, direct: bool) -> list[Template]:
        match expression.op[:2]:
            case ("join", count):
                return self._concatenated(expression.operands(count), direct)
            case ("format", _):  # an f-string of one field
                return self._put_in((expression,))
            case ("t-string", _):
                texts, fields = map(leading_items, expression.operands(2))
                values = [field[0].operand(-field[0].op.effect) for field in fields]
                parts = [part for pair in zip(values, texts[1:], strict=True) for part in pair]
                return self._concatenated([texts[0], *parts], direct)
            case ("binary", "+" | "+="):
                sides = expression.operands(2)
                is_a_sum = any(e.op.kind == "const" and type(e.op.arg) is int for side in sides for e in side)
                return [] if is_a_sum else self._concatenated(sides, direct)
            case ("binary", "%" | "%="):
                form, given = expression.operands(2)
                by_key: Values = {**dict(enumerate(leading_items(given) or [given])), **dict(entries(given))}
                return self.formatted(form, percent_fields, by_key, direct=direct)
        call = as_call(expression)
        return [] if call is None else self._call(call, direct)

    def _call(self, call: Call, direct: bool) -> list[Template]:
        values: Values = {**dict(enumerate(call.arguments)), **call.keywords}
        first = values.get(0, ())
        match call.name:
            case "format" | "format_map":
                return self.formatted(call.receiver, brace_fields, values, direct=direct)
            case "substitute" | "safe_substitute":
                made = as_call(call.receiver[0]) if len(call.receiver) == 1 else None
                form = made.arguments[0] if made and made.name == "Template" and made.arguments else ()
                return self.formatted(form, dollar_fields, values, direct=direct)
            case "strip" | "rstrip":
                found = self.messages(call.receiver, direct=direct)
                return [template.stripped(at_start=call.name == "strip") for template in found]
            case "dedent" | "cleandoc":
                return self.formatted(first, _any_indent, {}, direct=direct)
            case "join" if leading_items(first) and first[0].op.kind in ("sequence", "const"):
                parts = [part for item in leading_items(first) for part in (call.receiver, item)]
                return self._concatenated(parts[1:], direct)
            case "join" if call.is_public:
                # The message starts with one of the items, and the others are left as a hole.
                items = (t for item in items_of(first) for t in self.messages(item, direct=False))
                return [Template.join([template, _UNKNOWN]) for template in items]
            case "str" if call.is_public:
                return self.messages(first, direct=direct)
        return []

    def _concatenated(self, parts: list[Value], direct: bool) -> list[Template]:
        return _joined(
            (self.messages(part, direct=direct) or [_UNKNOWN])
            if _is_written_here(part)
            else self._put_in(part)
            for part in parts
        )

    def _put_in(self, value: Value) -> list[Template]:
        """What goes into a message is a hole, even a constant, unless it is public code's own text."""
        inner = tuple(e for v in value for e in (v.operand(v.op.arg) if v.op.kind == "format" else (v,)))
        if len(inner) == 1 and (call := as_call(inner[0])) and call.name == "__str__":
            return self.messages(inner) or [_UNKNOWN]  # an exception's message, in its subclass's frame
        name = Wrapped(name_of(inner)) if _is_caught(inner) else name_of(inner)
        return [Template.hole(name), *(t for t in self.messages(inner, direct=False) if t.weight)]


def named_hole(value: Value) -> Template:
    """A value that is no literal goes by its name. A parameter goes by the name of what it was given."""
    if len(value) == 1 and value[0].is_argument():
        given = named_hole(value[0].scope.argument(value[0].op.arg))
        if any(given.holes):
            return given
    form = value[0].operand(1) if len(value) == 1 and value[0].op[:2] == ("binary", "%") else value
    name = name_of(form).removesuffix(".format()")
    return Template.hole(Wrapped(name) if any(map(_is_caught, (value, *_put_into(value)))) else name)


def _put_into(value: Value) -> list[Value]:
    """What is given to a format or a helper whose own text may not leave, as in `TEXT.format(error)`."""
    if len(value) != 1:
        return []
    if value[0].op[:2] == ("binary", "%"):
        return leading_items(value[0].operand(0)) or [value[0].operand(0)]
    call = as_call(value[0])
    return [*call.arguments, *call.keywords.values()] if call else []


def _is_written_here(value: Value) -> bool:
    """Whether the text, or its format, stands right here and is not reached through a name."""
    if len(value) != 1:
        return False
    (expression,) = value
    kind, arg = expression.op[:2]
    if (kind, arg) == ("binary", "%"):
        return _is_written_here(expression.operand(1))
    if (call := as_call(expression)) is not None:
        form = call.receiver if call.name == "format" else next(iter(call.arguments), ())
        return call.name in ("format", "_") and _is_written_here(form)
    return kind in ("const", "join") or (kind, arg) == ("binary", "+")


def _any_indent(text: str) -> Fields:
    """How much `dedent` removes depends on the data, so each line break becomes a hole."""
    lines = [Template.text(line) for line in re.split(r"[ \t]*\n\s*|\A[ \t]{2,}", text)]
    return [lines[0], *(part for line in lines[1:] for part in (_UNKNOWN, line))]


def _joined(choices: Iterable[list[Template]]) -> list[Template]:
    """Where there are too many combinations, those with the fewest parts filled in."""
    parts = list(choices)
    plain = [part[0] for part in parts]
    singly = ([*plain[:i], other, *plain[i + 1 :]] for i, part in enumerate(parts) for other in part[1:])
    return [Template.join(choice) for choice in (*islice(product(*parts), _MAX_ALTERNATIVES), *singly)]


def _capped(templates: Iterable[Template]) -> list[Template]:
    """Keeps the most general as well as the most specific, so that one of them still matches."""
    distinct = {template.literals: template for template in templates}
    ordered = sorted(distinct.values(), key=lambda template: (template.weight, template))
    half = _MAX_ALTERNATIVES // 2
    return ordered if len(ordered) <= _MAX_ALTERNATIVES else ordered[:half] + ordered[-half:]


class Wording(NamedTuple):
    """What one place in the program can say. It comes from code alone, and data only selects in it."""

    whole: tuple[Template, ...] = ()
    """Each counts if it accounts for the whole message. The most telling stands first."""
    within: tuple[Template, ...] = ()
    """Each counts if it stands in the message, around which a class or a logger has put something."""
    names: tuple[Template, ...] = ()
    """What the statement calls its values, where it has no words of its own."""
    is_public: bool = False
    """Whether the statement stands in public code, and so may repeat another exception's text."""

    @property
    def wraps(self) -> bool:
        """Whether the statement may put the exception that it wraps into its message."""
        return any(template.wraps for template in (*self.whole, *self.within, *self.names))


_MAX_HOPS = 6
_ITS_TEXT = ("args", "format_message", "message", "msg", "orig", "reason")


def _is_caught(value: Value, hops: int = _MAX_HOPS) -> bool:
    """Whether a value is the exception that is being wrapped, or its text, as in `raise Failed(str(error))`.

    The None that such a variable holds at first, as in a loop of retries, is passed over.
    """
    others = [expression for expression in value if expression.op[:2] != ("const", None)]
    return bool(hops and others) and all(_leads_to_caught(expression, hops - 1) for expression in others)


def _leads_to_caught(expression: Expression, hops: int) -> bool:
    kind, arg = expression.op[:2]
    if kind == "load":
        held = tuple(each for value in expression.may_hold() for each in value)
        causes = (raising.operand(0) for raising in expression.scope.find("raise") if raising.op.arg == 2)
        is_raised_from = any(cause.op[:2] == (kind, arg) for value in causes for cause in value)
        return is_raised_from or _is_caught(held, hops)
    if kind == "format":
        return _is_caught(expression.operand(arg), hops)
    if (kind, arg) == ("binary", "[]"):
        return _is_caught(expression.operand(1), hops)
    if kind == "attribute":
        owner, own = expression.operand(0), expression.scope.instance or {}
        if name_of(owner) == "self":  # an exception's class shows what it was given
            return len(own.get(arg, ())) == 1 and _is_caught(own[arg][0], hops)
        return arg in _ITS_TEXT and _is_caught(owner, hops)
    if (call := as_call(expression)) is None:
        return kind == "caught"
    if call.name in ("str", "repr") and call.arguments:
        return _is_caught(call.arguments[0], hops)
    return _is_caught(call.receiver if call.name in ("strip", "rstrip") else call.callee, hops)
