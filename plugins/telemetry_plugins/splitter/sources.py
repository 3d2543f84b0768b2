"""Follow a value back to where it was written: through locals, parameters, and the constants and helpers
of the same package.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from inspect import CO_GENERATOR
from typing import NamedTuple

from .bytecode import ENTRY
from .definitions import assigned_to, definitions_of, helpers_of, methods_that_use
from .expressions import (
    Call,
    Expression,
    Scope,
    Value,
    as_call,
    leading_items,
    literals,
    name_of,
)
from .names import is_secret_name

_MAX_DEPTH = 12
_MAX_NESTING = 3
"""Of containers in containers. In a loop, one can seem to hold itself."""
_TRANSLATES = re.compile(r"_|u?n?gettext(_lazy)?")


class Source(NamedTuple):
    """Where a value was written."""

    expression: Expression
    inline: bool
    """In the statement itself, and not reached through a name."""
    doubtful: bool
    """The same name may also hold something unknown, which could be data that equals this."""


def sources(value: Value, nesting: int = 0) -> list[Source]:
    if nesting > _MAX_NESTING:
        return []
    found: dict[Expression, Source] = {}
    waiting = [(Source(expression, True, False), 0) for expression in reversed(value)]
    for _ in range(200):
        if not waiting:
            break
        source, depth = waiting.pop()
        further = _look_behind(source.expression, nesting) if depth < _MAX_DEPTH else None
        if further is None:
            found.setdefault(source.expression, source)
            continue
        values, is_name = further
        unknown = is_name and any(not v or not all(map(_may_be_text, v)) for v in values)
        inline, doubtful = source.inline and not is_name, source.doubtful or unknown
        waiting += [(Source(e, inline, doubtful), depth + 1) for v in values for e in v]
    return list(found.values())


def keywords_of(call: Call, nesting: int = 0) -> dict[str, Value]:
    return call.keywords | {
        key: value for mapping in call.mappings for key, value in entries(mapping, nesting)
    }


def written_in(call: Call) -> list[Value]:
    """The arguments, except those spread with `**` and those passed as a secret, such as `password=`."""
    return [*call.arguments, *(value for key, value in call.keywords.items() if not is_secret_name(key))]


def entries(mapping: Value, nesting: int = 0, depth: int = 0) -> Iterator[tuple[str, Value]]:
    """The entries of a dict display whose keys are literals."""
    for load in (expression for expression in mapping if expression.op.kind == "load"):
        if (given := load.scope.further_keywords(load.op.arg)) is not None:
            yield from keywords_of(given, nesting).items()
    for expression, _, _ in sources(mapping, nesting) if depth < _MAX_DEPTH * 8 else ():
        kind, arg = expression.op[:2]
        pairs: list[Value] = []
        if kind == "map":
            pairs = expression.operands(2 * arg)
        elif kind == "keyed map":
            for keys in expression.operand(0):
                yield from zip(keys.op.arg, expression.operands(arg, 1), strict=True)
        elif kind == "extend" and arg:
            yield from entries(expression.operand(arg), nesting, depth + 1)
            pairs = expression.operands(2) if arg == 2 else []
            yield from entries(expression.operand(0), nesting + 1, depth + 1) if arg == 1 else ()
        elif (call := as_call(expression)) is not None and call.name == "dict":
            yield from call.keywords.items()
        for key, value in zip(pairs[::2], pairs[1::2], strict=True):
            yield from ((literal, value) for literal in literals(key))


def items_of(collection: Value, depth: int = 0) -> Iterator[Value]:
    """What a list may hold, be it written out, appended to or made by a comprehension."""
    name = name_of(collection)
    if is_secret_name(name) or depth > _MAX_NESTING:
        return
    if len(collection) == 1 and collection[0].op.kind in ("load", "attribute"):
        for scope in methods_that_use(collection[0]) or [collection[0].scope]:
            appends = (c for c in scope.calls() if c.name == "append" and name_of(c.receiver) == name)
            yield from (item for call in appends for item in call.arguments)
    for expression, _, _ in sources(collection):
        scope = expression.scope
        yield from leading_items((expression,))
        for append in (Expression(scope, index) for index in scope.flow.find("append")):
            if expression in append.operand(append.op.arg):
                yield append.operand(0)
        if expression.op[:2] in (("binary", "+"), ("binary", "+=")):
            yield from (item for side in expression.operands(2) for item in items_of(side, depth + 1))
        elif (call := as_call(expression)) is not None:
            yield from (generator.yielded() for generator in helpers_of(scope, call))


def _may_be_text(expression: Expression) -> bool:
    """False for what is probably data."""
    kind, arg = expression.op[:2]
    if kind == "binary":
        return bool(arg != "[]")
    call = as_call(expression)
    return kind in ("const", "join", "global") or (call is not None and call.name in ("format", "_"))


def _look_behind(expression: Expression, nesting: int) -> tuple[list[Value], bool] | None:
    """The values that `expression` merely hands on, and whether it does so by name."""
    scope, (kind, arg) = expression.scope, expression.op[:2]
    if kind in ("load", "global", "attribute", "import from") and is_secret_name(arg):
        return [()], True
    if kind == "load" and arg in scope.code.co_freevars:
        outer = scope.module.by_qualname.get(scope.code.co_qualname.rpartition(".<locals>.")[0], ())
        return [
            (),
            *(Scope(scope.module, code).assigned(arg) for code in outer if not scope.module.edited),
        ], True
    if kind == "load":
        stores = scope.flow.stores(expression.position, arg)
        return [scope.argument(arg) if s == ENTRY else scope.operand(s, 0) for s in stores], True
    if kind in ("global", "attribute", "import from"):
        return _named(expression), True
    if (kind, arg) == ("binary", "[]") and (keys := literals(expression.operand(0))):
        return _looked_up(expression.operand(1), keys, nesting + 1), True
    if kind == "item":  # as in `message, code = describe(error)`
        number, distance = arg
        packed = sources(scope.operand(expression.position - distance, 0), nesting + 1)
        return [item for e, _, _ in packed for item in leading_items((e,))[number : number + 1]], True
    if (call := as_call(expression)) is None:
        return None
    if call.name == "with_traceback" and call.receiver:
        return [call.receiver], False
    if _TRANSLATES.fullmatch(call.name) and call.arguments:
        return call.arguments[:2], False
    helpers = [helper for helper in helpers_of(scope, call) if not helper.code.co_flags & CO_GENERATOR]
    if helpers:
        return [()] if is_secret_name(call.name) else _results(helpers), True
    if call.name == "get" and len(call.arguments) == 1 and (keys := literals(call.arguments[0])):
        return _looked_up(call.receiver, keys, nesting + 1), True
    return None


def _named(expression: Expression) -> list[Value]:
    """What a global or an attribute holds."""
    scope, (kind, name) = expression.scope, expression.op[:2]
    places = definitions_of(expression)
    owner = name_of(expression.operand(0)) if kind == "attribute" else ""
    if is_secret_name(owner) or any(is_secret_name(qualname.rpartition(".")[2]) for _, qualname in places):
        return [()]
    constant = next(filter(None, (assigned_to(*place) for place in places)), ())
    if name_of(constant) == "property":
        return _results(helpers_of(scope, Call((expression,), [], {})))
    if constant or kind != "attribute":
        return [constant]
    if name == "value" and places:  # of an enum's member
        return _named(expression.operand(0)[0])
    return [
        (),
        *(value for method in methods_that_use(expression) for value in method.assigned_to_self(name)),
    ]


def _looked_up(mapping: Value, keys: list[str], nesting: int) -> list[Value]:
    """Only for one literal key: a choice of keys may be the data's."""
    if len(keys) > 1 or is_secret_name(keys[0]):
        return [()]
    return [value for key, value in entries(mapping, nesting) if key == keys[0]] or [()]


def _results(helpers: list[Scope]) -> list[Value]:
    """A helper that chooses among constants is a table, and its choice may be data, so they are doubtful."""
    results = [helper.returned() for helper in helpers]
    constants = (literals(result) + [e.op.arg for e in result if e.op.kind == "global"] for result in results)
    return [*results, ()] if any(len(choices) > 1 for choices in constants) else results
