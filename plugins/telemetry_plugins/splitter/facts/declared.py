"""The names that trusted code spells out.

A live model says which names it has, but it may have got them from data. So a name must also stand in the
source of the model's class.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from inspect import CO_OPTIMIZED
from types import CodeType
from typing import Any, NamedTuple, TypeVar

from ..trust import HEAP_TYPE, Origin, Trust, loaded_from, namespace_of
from .reading import text

T = TypeVar("T")

# Their base classes declare no fields, and their own words, such as `json` and `copy`, must not pass for any.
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
    """A database table, with only the names that are declared."""

    name: str
    columns: frozenset[str]
    constraints: frozenset[str]


class Declared:
    def __init__(self, trust: Trust, packages: tuple[str, ...]) -> None:
        self.trust = trust
        self._packages = packages
        self._remembered = lru_cache(maxsize=4096)(lambda read, cls: read(cls, self))

    def once(self, read: Callable[[Any, Declared], T], cls: type) -> T:
        """Remember what `read` finds out about a class."""
        found: T = self._remembered(read, cls)
        return found

    def name(self, cls: type) -> str | None:
        """The class's own name, if a class statement of trusted code made it."""
        return self.once(_name, cls)

    def words(self, cls: type) -> frozenset[str]:
        """The names and strings in the trusted class statements of `cls` and its bases, without methods."""
        return self.once(_words, cls)

    def holders(self, is_wanted: Callable[[object], bool]) -> Iterator[tuple[Any, CodeType]]:
        """The wanted values among the variables of the app's modules, each with its module's own code."""
        for name in loaded_from(*self._packages):
            values = list(filter(is_wanted, list(namespace_of(name).values())))
            if values and (module := self.trust.module(name)):
                yield from ((value, module.by_qualname["<module>"][0]) for value in values)

    def computes(self, cls: type, attributes: Iterable[str]) -> bool:
        """Whether asking for one of these attributes would run code that is not a public library's."""
        return any(
            hasattr(type(vars(base).get(name)), "__get__")
            and self.trust.origin(text(base.__module__)) is not Origin.PUBLIC
            for base in cls.__mro__
            if base.__flags__ & HEAP_TYPE
            for name in (*attributes, "__getattr__", "__getattribute__")
        )


def strings(code: CodeType) -> set[str]:
    """The literals of this code, without those of the functions and classes in it."""
    return {constant for constant in _flat(code.co_consts) if type(constant) is str}


def _flat(constants: Iterable[object]) -> Iterator[object]:
    for constant in constants:
        yield from _flat(constant) if isinstance(constant, tuple | frozenset) else (constant,)


def _name(cls: type, declared: Declared) -> str | None:
    body = declared.trust.class_body(cls)
    return body and body[1].rpartition(".")[2]


def _words(cls: type, declared: Declared) -> frozenset[str]:
    bases = (base for base in cls.__mro__ if not f"{text(base.__module__)}.".startswith(_FRAMEWORKS))
    bodies = filter(None, map(declared.trust.class_body, bases))
    waiting, words = [code for module, name in bodies for code in module.by_qualname[name]], set[str]()
    for code in waiting:  # `Meta` has code of its own, and since Python 3.14 so have annotations
        words.update(code.co_names, strings(code))
        nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
        waiting += [
            each for each in nested if not each.co_flags & CO_OPTIMIZED or "__annotate" in each.co_name
        ]
    return frozenset(words)
