"""The tables that SQLAlchemy's mapped classes declare, and those that a module of the app does."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from ..statements.expressions import Call, Scope
from .bodies import annotated, assigned, constraint_names, field_calls, given, targets, texts
from .declared import Candidate, Declared, Table
from .reading import derives, items, loaded, stored, text

_COLUMNS = ("Column", "mapped_column")


def tables(declared: Declared) -> Iterator[Candidate]:
    if (kind := loaded("sqlalchemy.sql.schema.Table")) is None:
        return
    for registry in list(loaded("sqlalchemy.orm.mapper._mapper_registries") or ()):
        for manager in list(stored(registry, "_managers") or ()):
            model = stored(manager, "class_")
            if type(stored(model, "__table__")) is kind:
                yield declared.once(_live_of_model, model), partial(declared.once, _of_model, model)
    for value, module, _ in declared.holders(lambda value: type(value) is kind):
        live = _live(value)
        yield live, partial(_of_module, live, module, declared)


def _live(table: Any) -> Table:
    """Reflection adds columns and constraints that no code declares."""
    columns, constraints = (
        frozenset(text(stored(part, "name")) for part in parts)
        for parts in (list(table.columns), items(table.constraints) + items(table.indexes))
    )
    return Table(text(table.name), columns, constraints)


def _live_of_model(model: type, declared: Declared) -> Table:
    return _live(stored(model, "__table__"))


def _of_model(model: type, declared: Declared) -> Table | None:
    if (name := declared.name(model)) is None:
        return None
    live, bodies = declared.once(_live_of_model, model), declared.bodies(model)
    is_named_after_it = live.name.replace("_", "") == name.replace("_", "").lower()
    is_written = live.name in texts(assigned(bodies, "__tablename__")) or _table_calls(live.name, bodies)
    if not (is_named_after_it or is_written):
        return None
    columns = _column_names(call for body in bodies for call in body.calls())
    for body in bodies:
        made = field_calls(body, ("Column", "MappedColumn"), (*_COLUMNS, "declared_attr"))
        # Only in SQLModel is `name: type = "text"` a column.
        constants = set() if derives(model, "pydantic.main.BaseModel") else targets(body)
        columns |= {attribute for attribute, _ in made} | (annotated(body) - constants)
    return Table(live.name, live.columns & columns, live.constraints & constraint_names(bodies))


def _of_module(live: Table, module: str, declared: Declared) -> Table | None:
    bodies = declared.module_body(module)
    if not (calls := _table_calls(live.name, bodies)):
        return None
    columns = _column_names(inner for call in calls for inner in _among_arguments(call))
    return Table(live.name, live.columns & columns, live.constraints & constraint_names(bodies))


def _table_calls(name: str, bodies: list[Scope]) -> list[Call]:
    calls = (call for body in bodies if "Table" in body.code.co_names for call in body.calls())
    return [call for call in calls if call.name == "Table" and name in given(call, "name", or_first=True)]


def _among_arguments(outer: Call) -> Iterator[Call]:
    start, end = outer.callee[0].position, outer.site.position
    return (call for call in outer.site.scope.calls() if start < call.site.position < end)


def _column_names(calls: Iterable[Call]) -> set[str]:
    return {name for call in calls if call.name in _COLUMNS for name in given(call, "name", or_first=True)}
