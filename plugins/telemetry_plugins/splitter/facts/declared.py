"""The names that trusted code spells out.

A live model says which names it has, but it may have got them from data. So the source of the model's class
must also declare the name, as `bodies` reads it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from telemetry_core.event import module_name

from ..statements.bytecode import made_by_python
from ..statements.expressions import Scope
from ..trust import HEAP_TYPE, Origin, Trust, loaded_from, namespace_of
from .bodies import bodies_of, targets
from .reading import derives, entries, frames, text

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


class Table(NamedTuple):
    """The names in a database table."""

    name: str
    columns: frozenset[str]
    constraints: frozenset[str]


Candidate = tuple[Table, Callable[[], Table | None]]
"""A live table, and how to get the part of it that is declared. That reads code, so it is asked for last."""


class Declared:
    def __init__(self, trust: Trust, packages: tuple[str, ...]) -> None:
        self.trust = trust
        self._packages = packages
        self._remembered = lru_cache(maxsize=4096)(lambda read, subject: read(subject, self))

    def once(self, read: Callable[[Any, Declared], T], subject: object) -> T:
        """Remember what `read` finds out about a class, or about a variable of a module."""
        found: T = self._remembered(read, subject)
        return found

    def name(self, cls: type) -> str | None:
        """The class's own name, if a class statement of trusted code made it."""
        return self.once(_name, cls)

    def bodies(self, cls: type) -> list[Scope]:
        """The trusted class statements of `cls` and its bases."""
        return [body for base in cls.__mro__ for body in self.once(own_bodies, base)]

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
        stack = list(frames(error))
        if not stack or not self.library_fills(type(error)):
            return False
        frame, offset = stack[-1]
        is_public = self.trust.origin(module_name(frame.f_globals)) is Origin.PUBLIC
        return is_public or not made_by_python(frame.f_code, offset)

    def computes(self, cls: type, attributes: Iterable[str]) -> bool:
        """Whether asking for one of these attributes would run code that is not a public library's."""
        return any(
            hasattr(type(vars(base).get(name)), "__get__")
            and self.trust.origin(text(base.__module__)) is not Origin.PUBLIC
            for base in cls.__mro__
            if base.__flags__ & HEAP_TYPE
            for name in (*attributes, "__getattr__", "__getattribute__")
        )


def _name(cls: type, declared: Declared) -> str | None:
    body = declared.trust.class_body(cls)
    return body and body[1].rpartition(".")[2]


def own_bodies(cls: type, declared: Declared) -> list[Scope]:
    if not cls.__flags__ & HEAP_TYPE or f"{text(cls.__module__)}.".startswith(_FRAMEWORKS):
        return []
    found = declared.trust.class_body(cls)
    return bodies_of(*found) if found else []
