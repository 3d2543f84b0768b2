"""The values of trusted code, as the operations that make them. Nothing is run, and no live value is read."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from inspect import getargs
from types import CodeType
from typing import NamedTuple

from .bytecode import ENTRY, Flow, Op
from .trust import Module, Place

RECEIVERS = ("self", "cls")
_CONSTRUCTORS = ("__init__", "__new__", "__call__")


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

    def yielded(self) -> Value:
        return tuple(e for index in self.flow.find("yield") for e in self.operand(index, 0))

    def calls(self) -> Iterator[Call]:
        return filter(None, (as_call(Expression(self, index)) for index in self.flow.find("call")))

    def assigned_to_self(self, name: str) -> list[Value]:
        stores = (i for i in self.flow.find("set attribute") if self.flow.ops[i].arg == name)
        return [self.operand(i, 1) for i in stores if name_of(self.operand(i, 0)) == "self"]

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
        position, given = code.co_varnames.index(name), self._positional(call)
        return given[position] if position < min(len(given), code.co_argcount) else ()

    def further_arguments(self, name: str) -> list[Value]:
        """What `*name` was given."""
        if self.call is None or name != getargs(self.code).varargs:
            return []
        return self._positional(self.call)[self.code.co_argcount :]

    def further_keywords(self, name: str) -> Call | None:
        """The part of the call that `**name` was given."""
        if self.call is None or name != (parameters := getargs(self.code)).varkw:
            return None
        keywords = {key: value for key, value in self.call.keywords.items() if key not in parameters.args}
        return self.call._replace(keywords=keywords)

    def _positional(self, call: Call) -> list[Value]:
        passes_self = call.arguments and name_of(call.arguments[0]) in RECEIVERS and call.name == "__init__"
        is_bound = self.code.co_varnames[0] in RECEIVERS and not passes_self
        return [(), *call.arguments] if is_bound else call.arguments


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
    mappings: tuple[Value, ...] = ()
    """What is passed with `**`, which in such a call holds the plain keywords too."""

    @property
    def name(self) -> str:
        return name_of(self.callee)

    @property
    def receiver(self) -> Value:
        return tuple(e for c in self.callee if c.op.kind == "attribute" for e in c.operand(0))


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
    mappings: list[Value] = []
    if kind == "call":
        count, names, skip = arg
        slots, values = expression.operands(2, count + skip), expression.operands(count, skip)
        positional = len(values) - len(names)
        arguments, keywords = values[:positional], dict(zip(names, values[positional:], strict=True))
    elif kind == "spread call":
        first, second, spread, *mappings = expression.operands(1 - expression.op.effect)
        slots, arguments, keywords = [first, second], leading_items(spread), {}
    else:
        return None
    # Two slots hold the callee: one is null, or else the second is the first argument, as in `assert`.
    callee, *bound = [slot for slot in slots if not slot or slot[0].op.kind != "null"] or [()]
    return Call(callee, bound + arguments, keywords, tuple(mappings))


def leading_items(sequence: Value) -> list[Value]:
    """The items that a tuple or list display begins with. A constant tuple stands for its first."""
    if len(sequence) != 1:
        return []
    (expression,) = sequence
    kind, arg = expression.op[:2]
    if kind == "extend":
        start = expression.operand(arg)
        is_whole = arg == 1 and len(start) == 1 and start[0].op.kind == "sequence"
        return leading_items(start) + (leading_items(expression.operand(0)) if is_whole else [])
    if kind == "load" and expression.scope.flow.stores(expression.position, arg) == [ENTRY]:
        return expression.scope.further_arguments(arg)
    if kind == "sequence":
        return expression.operands(arg)
    return [sequence] if kind == "const" else []


def assigned_here(variable: Expression) -> Value:
    """What this function itself has assigned to a local variable."""
    scope, (kind, name) = variable.scope, variable.op[:2]
    stores = scope.flow.stores(variable.position, name) if kind == "load" else ()
    return tuple(e for store in stores if store != ENTRY for e in scope.operand(store, 0))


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
