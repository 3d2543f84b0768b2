"""The values of trusted code, as the operations that make them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from inspect import getargs
from types import CodeType
from typing import NamedTuple

from ..trust import Module, Place
from .bytecode import ENTRY, Flow, Op, is_too_large

RECEIVERS = ("self", "cls")
_CONSTRUCTORS = ("__init__", "__new__", "__call__")


@lru_cache(maxsize=512)
def _flow(key: int, code: CodeType) -> Flow:
    """`key` is the code's id: code from different files can compare equal."""
    return Flow(code)


class Scope:
    """One run of a code object, with the call that began it if that is known."""

    def __init__(
        self,
        module: Module,
        code: CodeType,
        call: Call | None = None,
        classes: tuple[tuple[Module, str], ...] = (),
        callers: Sequence[Place | None] = (),
    ) -> None:
        self.module = module
        self.code = code
        self.flow = _flow(id(code), code)
        self._call = call
        self._callers = callers
        """The frames that led here. They are read only if a parameter is followed."""
        self.classes = classes or ((module, code.co_qualname.rpartition(".")[0]),)
        """Where an attribute of `self` is looked up."""
        self.defaults: dict[str, Value] = {}
        self.instance: dict[str, list[Value]] | None = None
        """In a method of an exception: what its `__init__` has set, and what `__str__` inherits."""

    @property
    def call(self) -> Call | None:
        if self._callers:
            self._call = _call_that_began(self.code.co_name, self._callers)
            self._callers = ()
        return self._call

    def at(self, index: int) -> Expression:
        return Expression(self, index, self.flow.ops[index])

    def find(self, kind: str) -> Iterator[Expression]:
        return map(self.at, self.flow.find(kind))

    def find_named(self, kind: str, name: str) -> list[Expression]:
        """The operations of a kind, such as "store", on one variable."""
        return [self.at(index) for index in self.flow.find(kind) if self.flow.ops[index].arg == name]

    def returned(self) -> Value:
        return tuple(e for statement in self.find("return") for e in statement.operand(0))

    def calls(self) -> Iterator[Call]:
        return filter(None, map(as_call, (*self.find("call"), *self.find("spread call"))))

    def sets_on_self(self) -> list[Expression]:
        """The statements `self.name = value`."""
        return [store for store in self.find("set attribute") if name_of(store.operand(0)) == "self"]

    def assigned(self, name: str) -> Value:
        """Whatever this code assigns to `name`, anywhere."""
        return tuple(e for store in self.find_named("store", name) for e in store.operand(0))

    def assigned_outside(self, name: str) -> list[Value]:
        """What the enclosing function assigns to a variable of this closure."""
        outer = self.module.by_qualname.get(self.code.co_qualname.rpartition(".<locals>.")[0], ())
        return [Scope(self.module, code).assigned(name) for code in outer]

    def takes(self, name: str) -> bool:
        parameters = getargs(self.code)
        return name in (*parameters.args, parameters.varargs, parameters.varkw)

    def argument(self, name: str) -> Value:
        call = self.call if name in getargs(self.code).args else None
        if call is None:
            return ()
        if name in call.keywords:
            return call.keywords[name]
        position, given = self.code.co_varnames.index(name), self._positional(call)
        if position < min(len(given), self.code.co_argcount):
            return given[position]
        return () if call.is_spread else self.defaults.get(name, ())

    def further_arguments(self, name: str) -> list[Value]:
        """What `*name` was given."""
        if name != getargs(self.code).varargs or self.call is None:
            return []
        return self._positional(self.call)[self.code.co_argcount :]

    def further_keywords(self, name: str) -> Call | None:
        """The part of the call that `**name` was given."""
        parameters = getargs(self.code)
        if name != parameters.varkw or self.call is None:
            return None
        keywords = {key: value for key, value in self.call.keywords.items() if key not in parameters.args}
        return self.call._replace(keywords=keywords)

    def _positional(self, call: Call) -> list[Value]:
        return [(), *call.arguments] if self.code.co_varnames[0] in RECEIVERS else call.arguments


class Expression(NamedTuple):
    """The value that one operation pushes."""

    scope: Scope
    position: int
    op: Op

    def operand(self, depth: int) -> Value:
        return tuple(map(self.scope.at, self.scope.flow.operand(self.position, depth)))

    def operands(self, count: int, skip: int = 0) -> list[Value]:
        """In the order in which they were written."""
        return [self.operand(depth + skip) for depth in reversed(range(count))]

    def users(self) -> list[Expression]:
        return list(map(self.scope.at, self.scope.flow.users(self.position)))

    def raised(self) -> Value:
        """The exception of a `raise` statement. Empty for a bare one, and for any other operation."""
        return self.operand(self.op.arg - 1) if self.op.kind == "raise" and self.op.arg else ()

    def is_argument(self) -> bool:
        """Whether this reads a variable that still holds what the function was given."""
        return self.op.kind == "load" and self.scope.flow.stores(self.position, self.op.arg) == [ENTRY]

    def may_hold(self) -> list[Value]:
        """For a local variable: the value of each assignment or argument that can reach it."""
        scope, name = self.scope, self.op.arg
        stores = scope.flow.stores(self.position, name)
        return [scope.argument(name) if store == ENTRY else scope.at(store).operand(0) for store in stores]

    def constant(self, value: object) -> Value:
        """A part of a constant, such as an item of a tuple."""
        return (self._replace(op=Op("const", value)),)


Value = tuple[Expression, ...]
"""The alternatives. Empty if nothing is known."""


class Call(NamedTuple):
    site: Expression
    callee: Value
    arguments: list[Value]
    keywords: dict[str, Value]
    mappings: tuple[Value, ...] = ()
    """What is passed with `**`, which in such a call holds the plain keywords too."""

    @property
    def name(self) -> str:
        return name_of(self.callee).rpartition(".")[2]

    @property
    def receiver(self) -> Value:
        return tuple(e for c in self.callee if c.op.kind == "attribute" for e in c.operand(0))

    @property
    def is_public(self) -> bool:
        return self.site.scope.module.is_public

    @property
    def is_spread(self) -> bool:
        return self.site.op.kind == "spread call"


def calls_in(module: Module, name: str) -> Iterator[Call]:
    """All the calls of those of the module's bodies that mention `name`."""
    return (call for code in module.codes() if name in code.co_names for call in Scope(module, code).calls())


def statement(places: Sequence[Place | None]) -> Expression | None:
    """What the last of a run of frames is doing, with its parameters tied to what its callers passed."""
    place = places[-1] if places else None
    if place is None or place.offset < 0 or is_too_large(place.code):
        return None
    scope = Scope(place.module, place.code, callers=places[:-1])
    running = scope.at(scope.flow.at(place.offset))
    if not place.module.is_public and running.op.kind != "raise" and _has_a_rival(running):
        return None
    return running


def _call_that_began(function: str, callers: Sequence[Place | None]) -> Call | None:
    """None if something in between, written in C perhaps, has chosen the arguments."""
    calling = statement(callers)
    call = calling and as_call(calling)
    if call is None or call.name == function:
        return call
    if function not in _CONSTRUCTORS:
        return None
    # A class or an object starts such a function itself. A method in C may only have called it back.
    callees = [alias for callee in call.callee for alias in assigned_here(callee) or (callee,)]
    return call if call.is_public or not any(map(_is_another_objects_method, callees)) else None


def _is_another_objects_method(callee: Expression) -> bool:
    kind, name = callee.op[:2]
    if (call := as_call(callee)) is not None:
        return call.name == "getattr"
    return kind == "attribute" and name[:1].islower() and name_of(callee.operand(0)) not in RECEIVERS


def _has_a_rival(expression: Expression) -> bool:
    """Whether a conditional has picked this call or look-up. A stack's line number does not tell which."""
    scope, name = expression.scope, name_of((expression,))
    return any(name_of((scope.at(rival),)) == name for rival in scope.flow.rivals(expression.position))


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
    arguments = bound + arguments
    if not all(slots) and not expression.scope.flow.has_columns:  # then no argument's position is known
        arguments = [()] * len(arguments)
    is_inherited = callee and callee[0].op.arg in ("__init__", "__str__")
    if is_inherited and arguments and name_of(arguments[0]) == "self":
        del arguments[0]  # as in `Base.__init__(self, message)`
    return Call(expression, callee, arguments, keywords, tuple(mappings))


def leading_items(sequence: Value) -> list[Value]:
    """The items that a tuple or list display begins with."""
    if len(sequence) != 1:
        return []
    (expression,) = sequence
    kind, arg = expression.op[:2]
    if kind == "extend":
        start = expression.operand(arg)
        is_whole = arg == 1 and len(start) == 1 and start[0].op.kind == "sequence"
        return leading_items(start) + (leading_items(expression.operand(0)) if is_whole else [])
    if expression.is_argument():
        return expression.scope.further_arguments(arg)
    if kind == "const" and type(arg) is tuple:
        return list(map(expression.constant, arg))
    return expression.operands(arg) if kind == "sequence" else []


def assigned_here(variable: Expression) -> Value:
    """What this function itself has assigned to a local variable."""
    scope, (kind, name) = variable.scope, variable.op[:2]
    stores = scope.flow.stores(variable.position, name) if kind == "load" else ()
    return tuple(e for store in stores if store != ENTRY for e in scope.at(store).operand(0))


def body_of(function: Value) -> CodeType | None:
    """The code of a `def` or a `class` statement."""
    while function and function[0].op.kind == "function":
        function = function[0].operand(0)
    return function[0].op.arg if function and isinstance(function[0].op.arg, CodeType) else None


def literal(value: Value) -> str | None:
    """The string that is written right there, if nothing else could take its place."""
    is_text = len(value) == 1 and value[0].op.kind == "const" and type(value[0].op.arg) is str
    return value[0].op.arg if is_text else None


def name_of(value: Value) -> str:
    """What the program calls a value: `a.b` for `a.b`, `str(a.b)` and `a.b[0]`, and `f()` for `f(x)`."""
    if len(value) != 1:
        return ""
    (expression,) = value
    kind, arg = expression.op[:2]
    if kind in ("load", "global", "super"):
        return str(arg)
    if kind == "attribute":
        return f"{name_of(expression.operand(0))}.{arg}".lstrip(".")
    if kind == "format":
        return name_of(expression.operand(arg))
    if (kind, arg) == ("binary", "[]"):
        return name_of(expression.operand(1))
    if (call := as_call(expression)) is None:
        return ""
    if call.name in ("str", "repr") and call.arguments:
        return name_of(call.arguments[0])
    return call.name and f"{name_of(call.callee)}()"
