"""Follow a value back to where it was written: through locals, parameters, and the constants and helpers
of the same package.
"""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterator
from inspect import CO_GENERATOR, CO_OPTIMIZED
from types import CodeType
from typing import NamedTuple

from .bytecode import ENTRY
from .expressions import (
    RECEIVERS,
    Call,
    Expression,
    Scope,
    Value,
    as_call,
    assigned_here,
    leading_items,
    literals,
    name_of,
)
from .names import is_secret_name
from .trust import Module

_MAX_DEPTH = 12
_MAX_HOPS = 3
_MAX_NAMESAKES = 4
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


def written_in(call: Call) -> list[Value]:
    """The arguments, except those spread with `**` and those passed as a secret, such as `password=`."""
    return [*call.arguments, *(value for key, value in call.keywords.items() if not is_secret_name(key))]


def entries(mapping: Value, depth: int = 0) -> Iterator[tuple[str, Value]]:
    """The entries of a dict display whose keys are literals."""
    for load in (expression for expression in mapping if expression.op.kind == "load"):
        if (given := load.scope.further_keywords(load.op.arg)) is not None:
            yield from keywords_of(given).items()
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


def items_of(collection: Value, depth: int = 0) -> Iterator[Value]:
    """What a list may hold, be it written out, appended to or made by a comprehension."""
    name = name_of(collection)
    if is_secret_name(name) or depth > 3:
        return
    if len(collection) == 1 and collection[0].op.kind in ("load", "attribute"):
        for scope in _methods_that_use(collection[0]) or [collection[0].scope]:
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
            yield from (generator.yielded() for generator in _helpers(scope, call))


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
        return _looked_up(expression.operand(1), keys), True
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
    helpers = [helper for helper in _helpers(scope, call) if not helper.code.co_flags & CO_GENERATOR]
    if (
        not helpers
        and call.name == "get"
        and len(call.arguments) == 1
        and (keys := literals(call.arguments[0]))
    ):
        return _looked_up(call.receiver, keys), True
    return (_results(helpers), True) if helpers else None


def _named(expression: Expression) -> list[Value]:
    """What a global or an attribute holds."""
    scope, (kind, name) = expression.scope, expression.op[:2]
    constant = next(filter(None, (_constant(*found) for found in _definitions(expression))), ())
    if name_of(constant) == "property":
        return _results(_helpers(scope, Call((expression,), [], {})))
    if constant or kind != "attribute":
        return [constant]
    if name == "value" and _definitions(expression):  # of an enum's member
        (member,) = expression.operand(0)
        return [()] if is_secret_name(name_of((member,))) else _named(member)
    return [
        (),
        *(value for method in _methods_that_use(expression) for value in method.assigned_to_self(name)),
    ]


def _looked_up(mapping: Value, keys: list[str]) -> list[Value]:
    """Only for one literal key: a choice of keys may be the data's."""
    if len(keys) > 1 or is_secret_name(keys[0]):
        return [()]
    return [value for key, value in entries(mapping) if key == keys[0]] or [()]


def _methods_that_use(attribute: Expression) -> list[Scope]:
    """For an attribute of `self`."""
    scope, (kind, name) = attribute.scope, attribute.op[:2]
    if kind != "attribute" or name_of(attribute.operand(0)) != "self":
        return []
    methods = [
        (module, code)
        for module, cls in scope.classes
        for qualname, codes in (() if module.edited else module.by_qualname.items())
        for code in codes
        if name in code.co_names and qualname.rpartition(".")[0] == cls
    ]
    return [Scope(*method, classes=scope.classes) for method in methods[:_MAX_NAMESAKES]]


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
    if kind == "import from":
        return _imported(expression, name, _MAX_HOPS)
    if kind != "attribute" or len(owner := expression.operand(0)) != 1:
        return []
    if name_of(owner) in (*RECEIVERS, "__class__", "type"):
        return [(module, f"{cls}.{name}") for module, cls in scope.classes]
    return [
        found
        for module, outer in _definitions(owner[0])
        for found in ([(module, f"{outer}.{name}")] if outer else _follow_imports(module, name))
    ]


def _follow_imports(module: Module, name: str, hops: int = _MAX_HOPS) -> list[tuple[Module, str]]:
    """An empty name stands for the module itself."""
    assigned = _constant(module, name) if hops else ()
    for expression in assigned:
        if expression.op.kind in ("import name", "import from"):
            return _imported(expression, name, hops)
    starred = () if assigned or not hops or hasattr(builtins, name) else _star_imports(module)
    return [
        (module, name),
        *(found for source in starred for found in _follow_imports(source, name, hops - 1)),
    ]


def _imported(expression: Expression, name: str, hops: int) -> list[tuple[Module, str]]:
    """What an import statement binds to `name`."""
    kind, imported = expression.op[:2]
    if kind == "import name":
        source = _module_of(expression, name if "." in imported else imported)
        return [(source, "")] if source else []
    (origin,) = expression.operand(0)
    if origin.op.kind != "import name" or (source := _module_of(origin, origin.op.arg)) is None:
        return []
    submodule = source.imported(f"{source.name}.{imported}", 0)
    return [(submodule, "")] if submodule else _follow_imports(source, imported, hops - 1)


def _star_imports(module: Module) -> Iterator[Module]:
    (code,) = module.by_qualname["<module>"]
    if not module.edited and ("*",) in code.co_consts:
        body = Scope(module, code)
        imports = (Expression(body, index) for index in body.flow.find("import name"))
        yield from filter(
            None, (_module_of(e, e.op.arg) for e in imports if e.operand(0)[0].op.arg == ("*",))
        )


def _module_of(statement: Expression, path: str) -> Module | None:
    return statement.scope.module.imported(path, statement.operand(1)[0].op.arg)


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
    functions = functions or [(scope.module, code) for code in _nameless(call.callee)]
    classes = scope.classes if on_self else ()
    helpers = [Scope(*function, call, classes, is_helper=True) for function in functions[:_MAX_NAMESAKES]]
    return [helper for helper in helpers if helper.returns]  # one that cannot is abstract


def _nameless(callee: Value) -> Iterator[CodeType]:
    """The code of a comprehension, or of a lambda in this function."""
    for expression in callee:
        kind, arg = expression.op[:2]
        if kind == "const" and isinstance(arg, CodeType):
            yield arg
        elif kind == "function":
            yield from _nameless(expression.operand(0))
        elif kind == "load":
            yield from _nameless(tuple(e for e in assigned_here(expression) if e.op.kind == "function"))
