"""The names that trusted code spells out.

A live model says which names it has, but it may have got them from data. So the source of the model's class
must also declare the name. But a body holds many words that declare nothing: choices, defaults, help texts,
methods, the names that it reads. Data can equal any of them. So a word counts only by its place: as the
target of an assignment, as an annotated name, or as a literal in the argument or attribute that gives a name.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from inspect import CO_OPTIMIZED
from types import BuiltinFunctionType, FunctionType
from typing import Any, TypeVar

from telemetry_plugins._support import stored

from ..statements import bytecode
from ..statements.expressions import (
    Call,
    Expression,
    Scope,
    Value,
    as_call,
    assigned_here,
    body_of,
    leading_items,
    literal,
    name_of,
)
from ..statements.sources import entries as entries_of
from ..statements.sources import keywords_of
from ..trust import HEAP_TYPE, Module, Origin, Trust, loaded_from, namespace_of
from .reading import derives, entries, failing_frame, is_class, text

T = TypeVar("T")

# Their base classes declare no fields, and are large.
_FRAMEWORKS = (
    "django.db.",
    "marshmallow.",
    "pydantic.",
    "rest_framework.serializers.",
    "rest_framework.fields.",
    "sqlalchemy.",
    "sqlmodel.",
    "typing.",
)


class Declared:
    def __init__(self, trust: Trust, packages: tuple[str, ...]) -> None:
        self.trust = trust
        self._packages = packages
        self._remembered = lru_cache(maxsize=4096)(lambda read, subject: read(subject, self))
        self.name: Callable[[type], str | None] = lru_cache(maxsize=4096)(self._name)

    def once(self, read: Callable[[Any, Declared], T], subject: object) -> T:
        """Remember what `read` finds out about a class, or about a variable of a module."""
        found: T = self._remembered(read, subject)
        return found

    def _name(self, cls: type) -> str | None:
        """The class's own name, if a class statement of trusted code made it."""
        body = self.trust.class_body(cls)
        return body and body[1].rpartition(".")[2]

    def bodies(self, cls: type) -> list[Scope]:
        """The trusted class statements of `cls` and its bases."""
        return [body for base in cls.__mro__ for body in self.once(own_bodies, base)]

    def metas(self, cls: type) -> list[Scope]:
        """The `class Meta` statements in those."""
        bodies = self.bodies(cls)
        return [meta for body in bodies for meta in bodies_of(body.module, f"{body.code.co_qualname}.Meta")]

    def collected(self, cls: type, kind: str) -> set[str]:
        """The fields that DRF's or marshmallow's metaclass has moved from a body to `_declared_fields`.

        Whatever else the body binds stays in the class. So do the fields of a plain mixin.
        """
        names = set[str]()
        for base in cls.__mro__:
            kept = vars(base)
            fields = entries(kept.get("_declared_fields")) | dict(kept)
            for body in self.once(own_bodies, base):
                names.update(name for name in targets(body) if derives(type(fields.get(name)), kind))
        return names

    def holders(self, is_wanted: Callable[[object], bool]) -> Iterator[tuple[Any, str, str]]:
        """The wanted values among the variables of the app's modules, each with its module and variable."""
        for module in loaded_from(*self._packages):
            variables = list(namespace_of(module).items())
            yield from ((value, module, name) for name, value in variables if is_wanted(value))

    def module_body(self, name: str) -> list[Scope]:
        module = self.trust.module(name)
        return bodies_of(module, "<module>") if module else []

    def is_public(self, cls: type) -> bool:
        return not cls.__flags__ & HEAP_TYPE or self.trust.origin(text(cls.__module__)) is Origin.PUBLIC

    def library_fills(self, cls: type) -> bool:
        """Whether only public constructors set the attributes of such an exception."""
        makers = (base for base in cls.__mro__ if "__init__" in vars(base) or "__new__" in vars(base))
        return all(map(self.is_public, makers))

    def library_made(self, error: BaseException) -> bool:
        """Whether public or compiled code raised it, and so chose its arguments."""
        frame = failing_frame(error)
        if frame is None or not self.library_fills(type(error)):
            return False
        is_public = self.trust.origin(frame.module) is Origin.PUBLIC
        return is_public or not bytecode.made_by_python(frame.code, frame.offset)

    def computes(self, cls: type, attributes: Iterable[str]) -> bool:
        """Whether asking for one of these attributes would run code that is not a public library's."""
        return any(
            hasattr(type(vars(base).get(name)), "__get__") and not self.is_public(base)
            for base in cls.__mro__
            for name in (*attributes, "__getattr__", "__getattribute__")
        )


def own_bodies(cls: type, declared: Declared) -> list[Scope]:
    if not cls.__flags__ & HEAP_TYPE or f"{text(cls.__module__)}.".startswith(_FRAMEWORKS):
        return []
    found = declared.trust.class_body(cls)
    return bodies_of(*found) if found else []


# What the body of a class or a module declares


_MAX_PARTS = 200


def bodies_of(module: Module, qualname: str) -> list[Scope]:
    codes = module.by_qualname.get(qualname, ()) if bytecode.UNDERSTOOD else ()
    return [Scope(module, code) for code in codes if not code.co_flags & CO_OPTIMIZED]


def assigned(bodies: Iterable[Scope], name: str) -> Value:
    return tuple(expression for body in bodies for expression in body.assigned(name))


def targets(body: Scope) -> set[str]:
    """The names that the body binds, to whatever value."""
    return {store.op.arg for store in body.find("store")}


def annotated(body: Scope) -> set[str]:
    """The `name` of each `name: type`. Since Python 3.14, a function of their own may hold them."""
    mappings = body.find_named("load", "__annotations__")
    if code := body_of(body.assigned("__annotate_func__")):
        mappings += Scope(body.module, code).returned()
    names = {name for mapping in mappings for name, _ in entries_of((mapping,))}
    for mapping in mappings:
        settings = (user for user in mapping.users() if mapping in user.operand(1))
        names.update(filter(None, (literal(setting.operand(0)) for setting in settings)))
    return names


def field_calls(
    body: Scope, kinds: tuple[str, ...], factories: tuple[str, ...]
) -> Iterator[tuple[str, Call]]:
    """Each `name = call(...)` that can make a field.

    The callee is a class that derives from one of `kinds`, one of a library's `factories`, or a helper.
    """
    for store in body.find("store"):
        for call in filter(None, map(as_call, store.operand(0))):
            if call.name in factories or _can_make_a_field(call, body.module, kinds):
                yield store.op.arg, call


def _can_make_a_field(call: Call, module: Module, kinds: tuple[str, ...]) -> bool:
    first, *rest = name_of(call.callee).split(".")
    callee = stored(namespace_of(module.name).get(first, vars(builtins).get(first)), *rest)
    if is_class(callee):
        return any(base.__name__ in kinds for base in callee.__mro__)
    if type(callee) in (FunctionType, BuiltinFunctionType):
        package = text(stored(callee, "__module__")).partition(".")[0]
        if package in sys.stdlib_module_names or "gettext" in text(stored(callee, "__name__")):
            return False  # a function of the standard library, or a translation
    return not _defines(call)


def _defines(call: Call) -> bool:
    """Whether it is a class statement, or decorates one or a method."""
    for first in next(iter(call.arguments), ()):
        inner = as_call(first)
        if first.op.kind == "function" or (inner is not None and _defines(inner)):
            return True
    return False


def given(call: Call, keyword: str, *, or_first: bool = False) -> set[str]:
    """The literals that a call passes under `keyword`."""
    first = call.arguments[0] if or_first and call.arguments else ()
    return texts(keywords_of(call).get(keyword, first))


def constraint_names(bodies: Iterable[Scope]) -> set[str]:
    calls = (call for body in bodies for call in body.calls())
    naming = (call for call in calls if call.name.endswith(("Constraint", "Index", "ForeignKey", "Enum")))
    return {name for call in naming for name in given(call, "name", or_first=call.name == "Index")}


def texts(value: Value) -> set[str]:
    """The literals that the value may be."""
    return set(filter(None, (literal((part,)) for part in parts(value))))


def listed(value: Value) -> Value:
    """The items of a list or a tuple."""
    found: list[Value] = []
    for part in parts(value):
        found += leading_items((part,))
        found += [each.operand(0) for each in part.scope.find("append") if part in each.operand(each.op.arg)]
    return tuple(expression for item in found for expression in item)


def keyed(value: Value) -> list[tuple[str, Value]]:
    """The entries of a dict that have literal keys."""
    return [entry for part in parts(value) for entry in entries_of((part,))]


def parts(value: Value) -> list[Expression]:
    """The value, and what it is put together from in the same body: by variables, `+`, `|`, `*` and `**`."""
    found = list(value)
    for expression in found:
        kind, arg = expression.op[:2]
        earlier = assigned_here(expression)
        if kind == "extend":
            earlier = expression.operand(arg) + (expression.operand(0) if arg == 1 else ())
        elif kind == "binary" and arg in ("+", "+=", "|", "|="):
            earlier = expression.operand(1) + expression.operand(0)
        if len(found) < len(value) + _MAX_PARTS:
            found += [each for each in earlier if not any(each[:2] == known[:2] for known in found)]
    return found
