"""The tables that SQLAlchemy's mapped classes declare, and those that a module of the app does."""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import Any

from .declared import Declared, Table, strings
from .reading import items, loaded, stored, text


def tables(declared: Declared) -> Iterator[Table]:
    if (kind := loaded("sqlalchemy.sql.schema.Table")) is None:
        return
    for registry in list(loaded("sqlalchemy.orm.mapper._mapper_registries") or ()):
        for manager in list(stored(registry, "_managers") or ()):
            model = stored(manager, "class_")
            if type(stored(model, "__table__")) is kind and (table := declared.once(_of_model, model)):
                yield table
    for value, code in declared.holders(lambda value: type(value) is kind):
        if text(value.name) in (words := strings(code)):
            yield _spelled(value, words)


def _of_model(model: type, declared: Declared) -> Table | None:
    if (name := declared.name(model)) is None:
        return None
    table, words = stored(model, "__table__"), declared.words(model)
    is_named_after_it = text(table.name).replace("_", "") == name.replace("_", "").lower()
    return _spelled(table, words) if is_named_after_it or text(table.name) in words else None


def _spelled(table: Any, words: Set[str]) -> Table:
    """Reflection adds columns and constraints that no code spells."""
    columns, constraints = (
        frozenset(name for part in parts if (name := text(stored(part, "name"))) and name in words)
        for parts in (list(table.columns), items(table.constraints) + items(table.indexes))
    )
    return Table(text(table.name), columns, constraints)
