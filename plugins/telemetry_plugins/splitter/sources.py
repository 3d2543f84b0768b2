"""Follow a value back to where it was written: through locals, parameters, and the constants and helpers
of the same package.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from inspect import CO_OPTIMIZED
from typing import NamedTuple

from .bytecode import ENTRY
from .expressions import RECEIVERS, Call, Expression, Scope, Value, as_call, leading_items, literals, name_of
from .trust import Module

_MAX_DEPTH = 12
_MAX_NAMESAKES = 4
_SECRET_NAME = re.compile(
    r"(?i)(?!_*(bad|err|expired|invalid|missing|msg|no_|unknown|wrong))"
    r"(.*_)?(credentials?|dsn|key|pass(wd|word|phrase)|phrase|prompt|secret|token)"
)
_TRANSLATES = re.compile(r"_|u?n?gettext(_lazy)?")


class Source(NamedTuple):
    """Where a value was written."""

    expression: Expression
    inline: bool
    """In the statement itself, and not reached through a name."""
    doubtful: bool
    """The same name may also hold something unknown, which could be data that equals this."""


def sources(value: Value) -> list[Source]:
    found: dict[Expression, Source] = {}
    waiting = [(Source(expression, True, False), 0) for expression in reversed(value)]
    for _ in range(200):
        if not waiting:
            break
        source, depth = waiting.pop()
        further = _look_behind(source.expression) if depth < _MAX_DEPTH else None
        if further is None:
            found.setdefault(source.expression, source)
            continue
        values, is_name = further
        unknown = is_name and any(not v or not all(map(_may_be_text, v)) for v in values)
        inline, doubtful = source.inline and not is_name, source.doubtful or unknown
        waiting += [(Source(e, inline, doubtful), depth + 1) for v in values for e in v]
    return list(found.values())


def keywords_of(call: Call) -> dict[str, Value]:
    return call.keywords | {key: value for mapping in call.mappings for key, value in entries(mapping)}


def entries(mapping: Value, depth: int = 0) -> Iterator[tuple[str, Value]]:
    """The entries of a dict display whose keys are literals."""
    for expression, _, _ in sources(mapping) if depth < _MAX_DEPTH * 8 else ():
        kind, arg = expression.op[:2]
        pairs: list[Value] = []
        if kind == "map":
            pairs = expression.operands(2 * arg)
        elif kind == "keyed map":
            for keys in expression.operand(0):
                yield from zip(keys.op.arg, expression.operands(arg, 1), strict=True)
        elif kind == "extend" and arg:
            yield from entries(expression.operand(arg), depth + 1)
            pairs = expression.operands(2) if arg == 2 else []
            yield from entries(expression.operand(0), depth + 1) if arg == 1 else ()
        elif (call := as_call(expression)) is not None and call.name == "dict":
            yield from call.keywords.items()
        for key, value in zip(pairs[::2], pairs[1::2], strict=True):
            yield from ((literal, value) for literal in literals(key))


def _may_be_text(expression: Expression) -> bool:
    """False for what is probably data."""
    kind, arg = expression.op[:2]
    if kind == "binary":
        return bool(arg != "[]")
    call = as_call(expression)
    return kind in ("const", "join", "global") or (call is not None and call.name in ("format", "_"))


def _look_behind(expression: Expression) -> tuple[list[Value], bool] | None:
    """The values that `expression` merely hands on, and whether it does so by name."""
    scope, (kind, arg) = expression.scope, expression.op[:2]
    if kind in ("load", "global", "attribute") and _SECRET_NAME.fullmatch(arg):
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
    if kind in ("global", "attribute"):
        constant = next(filter(None, (_constant(*found) for found in _definitions(expression))), ())
        if name_of(constant) == "property":
            return _results(_helpers(scope, Call((expression,), [], {}))), True
        return [constant], True
    if kind == "item":  # as in `message, code = describe(error)`
        number, distance = arg
        packed = sources(scope.operand(expression.position - distance, 0))
        return [item for e, _, _ in packed for item in leading_items((e,))[number : number + 1]], True
    if (call := as_call(expression)) is None:
        return None
    if call.name == "with_traceback" and call.receiver:
        return [call.receiver], False
    if _TRANSLATES.fullmatch(call.name) and call.arguments:
        return call.arguments[:2], False
    helpers = _helpers(scope, call)
    return (_results(helpers), True) if helpers else None


def _results(helpers: list[Scope]) -> list[Value]:
    """A helper that chooses among literals is a table, and its choice may be data, so they are doubtful."""
    results = [helper.returned() for helper in helpers]
    return [*results, ()] if any(len(literals(result)) > 1 for result in results) else results


def _definitions(expression: Expression) -> list[tuple[Module, str]]:
    """Where a global or an attribute may be defined: a trusted module, and a qualified name in it."""
    scope, (kind, name) = expression.scope, expression.op[:2]
    if kind == "load":
        return [
            (scope.module, f"{scope.code.co_qualname}.<locals>.{name}"),
            *_follow_imports(scope.module, name),
        ]
    if kind == "global":
        return _follow_imports(scope.module, name)
    if kind != "attribute" or len(owner := expression.operand(0)) != 1:
        return []
    if name_of(owner) in (*RECEIVERS, "__class__", "type"):
        return [(module, f"{cls}.{name}") for module, cls in scope.classes]
    return [
        found
        for module, outer in _definitions(owner[0])
        for found in ([(module, f"{outer}.{name}")] if outer else _follow_imports(module, name))
    ]


def _follow_imports(module: Module, name: str, hops: int = 3) -> list[tuple[Module, str]]:
    """An empty name stands for the module itself."""
    for expression in _constant(module, name) if hops else ():
        kind, imported = expression.op[:2]
        origin = expression.operand(0)[0] if kind == "import from" else expression
        if origin.op.kind == "import name":
            path, level = origin.op.arg, origin.operand(1)[0].op.arg
            source = module.imported(path if kind == "import from" or "." not in path else name, level)
            if source is None:
                return []
            if kind == "import name":
                return [(source, "")]
            submodule = source.imported(f"{source.name}.{imported}", 0)
            return [(submodule, "")] if submodule else _follow_imports(source, imported, hops - 1)
    return [(module, name)]


def _constant(module: Module, qualname: str) -> Value:
    """What a module's or a class's body assigns to a name."""
    body, _, name = qualname.rpartition(".")
    return tuple(
        expression
        for code in (() if module.edited else module.by_qualname.get(body or "<module>", ()))
        if name in code.co_names and not code.co_flags & CO_OPTIMIZED
        for expression in Scope(module, code).assigned(name)
    )


def _helpers(scope: Scope, call: Call) -> list[Scope]:
    """The trusted functions that `call` may run."""
    places = _definitions(call.callee[0]) if len(call.callee) == 1 else []
    on_self = name_of(call.receiver) in RECEIVERS
    # Inherited, perhaps.
    if on_self and not any(qualname in module.by_qualname for module, qualname in places):
        places = [(scope.module, name) for name in scope.module.by_qualname if name.endswith(f".{call.name}")]
    functions = [
        (module, code)
        for module, qualname in places
        for code in module.by_qualname.get(qualname, ())
        if code.co_flags & CO_OPTIMIZED and not module.edited
    ]
    classes = scope.classes if on_self else ()
    helpers = [Scope(*function, call, classes, is_helper=True) for function in functions[:_MAX_NAMESAKES]]
    return [helper for helper in helpers if helper.returns]  # one that cannot is abstract
