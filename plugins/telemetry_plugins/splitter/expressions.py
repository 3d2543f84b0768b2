"""Follow a value of trusted code back to where it was written: through locals, parameters,
and the constants and helpers of the same package. Nothing is run, and no live value is read.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from inspect import CO_OPTIMIZED
from types import CodeType
from typing import NamedTuple

from .bytecode import ENTRY, Flow, Op
from .trust import Module, Place

_MAX_DEPTH = 12
_MAX_NAMESAKES = 4
_RECEIVERS = ("self", "cls")
_CONSTRUCTORS = ("__init__", "__new__", "__call__")
_SECRET_NAME = re.compile(
    r"(?i)(?!_*(bad|err|expired|invalid|missing|msg|no_|unknown|wrong))"
    r"(.*_)?(credentials?|dsn|key|pass(wd|word|phrase)|phrase|prompt|secret|token)"
)
_TRANSLATES = re.compile(r"_|u?n?gettext(_lazy)?")


@lru_cache(maxsize=512)
def _flow(key: int, code: CodeType) -> Flow:
    return Flow(code)  # `key` is the code's id: code from different files can compare equal


class Scope:
    """One run of a code object, with the call that began it if that is known."""

    def __init__(
        self,
        module: Module,
        code: CodeType,
        call: Call | None = None,
        classes: tuple[tuple[Module, str], ...] = (),
        *,
        is_helper: bool = False,
    ) -> None:
        self.module = module
        self.code = code
        self.flow = _flow(id(code), code)
        self.call = call
        self._is_helper = is_helper
        self.classes = classes or ((module, code.co_qualname.rpartition(".")[0]),)
        """Where an attribute of `self` is looked up."""

    def operand(self, index: int, depth: int) -> Value:
        return tuple(Expression(self, found) for found in self.flow.operand(index, depth))

    @property
    def returns(self) -> bool:
        return any(op.kind == "return" for op in self.flow.ops)

    def returned(self) -> Value:
        return tuple(e for index in self.flow.find("return") for e in self.operand(index, 0))

    def assigned(self, name: str) -> Value:
        """Whatever this code assigns to `name`, anywhere."""
        stores = (index for index in self.flow.find("store") if self.flow.ops[index].arg == name)
        return tuple(e for index in stores for e in self.operand(index, 0))

    def message_argument(self, index: int) -> Value:
        """What a parameter was given, if this code exists only to build or to raise an error."""
        kind, name = self.flow.ops[index][:2]
        serves = self._is_helper or not self.returns
        return (
            self.argument(name)
            if serves and kind == "load" and self.flow.stores(index, name) == [ENTRY]
            else ()
        )

    def argument(self, name: str) -> Value:
        code, call = self.code, self.call
        if call is None or name not in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
            return ()
        if name in call.keywords:
            return call.keywords[name]
        position = code.co_varnames.index(name)
        passes_self = call.arguments and name_of(call.arguments[0]) in _RECEIVERS and call.name == "__init__"
        position -= code.co_varnames[0] in _RECEIVERS and not passes_self
        return call.arguments[position] if 0 <= position < min(len(call.arguments), code.co_argcount) else ()


class Expression(NamedTuple):
    """The value that one operation pushes."""

    scope: Scope
    position: int

    @property
    def op(self) -> Op:
        return self.scope.flow.ops[self.position]

    def operand(self, depth: int) -> Value:
        return self.scope.operand(self.position, depth)

    def operands(self, count: int, skip: int = 0) -> list[Value]:
        """In the order in which they were written."""
        return [self.operand(depth + skip) for depth in reversed(range(count))]


Value = tuple[Expression, ...]
"""The alternatives. Empty if nothing is known."""


class Call(NamedTuple):
    callee: Value
    arguments: list[Value]
    keywords: dict[str, Value]

    @property
    def name(self) -> str:
        return name_of(self.callee)

    @property
    def receiver(self) -> Value:
        return tuple(e for c in self.callee if c.op.kind == "attribute" for e in c.operand(0))


class Source(NamedTuple):
    """Where a value was written."""

    expression: Expression
    inline: bool
    """In the statement itself, and not reached through a name."""
    doubtful: bool
    """The same name may also hold something unknown, which could be data that equals this."""


def statement(places: list[Place | None]) -> Expression | None:
    """What the last of a run of frames is doing, with its parameters tied to what its callers passed."""
    current = None
    for place in places:
        call = as_call(current) if current else None
        if place is None:
            current = None
            continue
        name = place.code.co_name
        if call is not None and call.name != name and name not in _CONSTRUCTORS:
            call = None  # something in between, written in C perhaps, chose the arguments
        scope = Scope(place.module, place.code, call)
        current = Expression(scope, scope.flow.at(place.offset))
    return current


def as_call(expression: Expression) -> Call | None:
    kind, arg = expression.op[:2]
    if kind == "call":
        count, names, skip = arg
        slots, values = expression.operands(2, count + skip), expression.operands(count, skip)
        positional = len(values) - len(names)
        arguments, keywords = values[:positional], dict(zip(names, values[positional:], strict=True))
    elif kind == "spread call":
        first, second, spread, *mappings = expression.operands(1 - expression.op.effect)
        slots, arguments = [first, second], leading_items(spread)
        keywords = {key: value for mapping in mappings for key, value in entries(mapping)}
    else:
        return None
    # Two slots hold the callee: one is null, or else the second is the first argument, as in `assert`.
    callee, *bound = [slot for slot in slots if not slot or slot[0].op.kind != "null"] or [()]
    return Call(callee, bound + arguments, keywords)


def leading_items(sequence: Value) -> list[Value]:
    """The items that a tuple or list display begins with. A constant tuple stands for its first."""
    if len(sequence) != 1:
        return []
    (expression,) = sequence
    kind, arg = expression.op[:2]
    if kind == "extend":
        return leading_items(expression.operand(arg))
    if kind == "sequence":
        return expression.operands(arg)
    return [sequence] if kind == "const" else []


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


def assigned_here(variable: Expression) -> Value:
    """What this function itself has assigned to a local variable."""
    scope, (kind, name) = variable.scope, variable.op[:2]
    stores = scope.flow.stores(variable.position, name) if kind == "load" else ()
    return tuple(e for store in stores if store != ENTRY for e in scope.operand(store, 0))


def appended_to(sequence: Value) -> list[Value]:
    """Whatever this function appends to a local list."""
    if len(sequence) != 1 or sequence[0].op.kind != "load":
        return []
    scope = sequence[0].scope
    calls = filter(None, (as_call(Expression(scope, index)) for index in scope.flow.find("call")))
    name = name_of(sequence)
    return [
        c.arguments[0] for c in calls if c.name == "append" and c.arguments and name_of(c.receiver) == name
    ]


def literals(value: Value) -> list[str]:
    """The strings that are written right there."""
    return [e.op.arg for e in value if e.op.kind == "const" and type(e.op.arg) is str]


def name_of(value: Value) -> str:
    """What the program calls a value: `x` for `x`, `self.x`, `str(x)`, `x[0]` and `f"{x!r}"`."""
    if len(value) != 1:
        return ""
    (expression,) = value
    kind, arg = expression.op[:2]
    if kind in ("load", "global", "attribute", "super"):
        return str(arg)
    if kind == "format":
        return name_of(expression.operand(arg))
    if kind == "binary" and arg == "[]":
        return name_of(expression.operand(1))
    if (call := as_call(expression)) is not None:
        return name_of(call.arguments[0]) if call.name in ("str", "repr") and call.arguments else call.name
    return ""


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
    if name_of(owner) in (*_RECEIVERS, "__class__", "type"):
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
    on_self = name_of(call.receiver) in _RECEIVERS
    if on_self and not any(
        qualname in module.by_qualname for module, qualname in places
    ):  # inherited, perhaps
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
