"""The tables, columns and constraints that trusted models declare, in Django and in SQLAlchemy."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from telemetry_plugins._support import stored

from ..statements.expressions import Call, Scope
from .declared import (
    Declared,
    annotated,
    assigned,
    constraint_names,
    field_calls,
    given,
    metas,
    targets,
    texts,
)
from .reading import Found, derives, entries, items, loaded, pairs, text

_MAX_NAME = 128
_MAX_QUERY = 10_000
_MAX_TABLES = 10
_VERBS = (
    "ALTER", "BEGIN", "CALL", "COMMIT", "COPY", "CREATE", "DELETE", "DROP", "EXPLAIN", "INSERT", "MERGE",
    "PRAGMA", "RELEASE", "REPLACE", "ROLLBACK", "SAVEPOINT", "SELECT", "SET", "TRUNCATE", "UPDATE", "WITH",
)  # fmt: skip
_QUOTED_OR_COMMENT = re.compile(r"(?s)'(?:\\.|[^'\\])*+'?|--[^\n]*|/\*.*?(?:\*/|\Z)|\$\$.*?(?:\$\$|\Z)")
_TABLE = re.compile(r"""(?i)\b(?:from|into|join|table|update)\s+(?:["`]?\w+["`]?\.)?["`]?(\w+)""")


class Table(NamedTuple):
    """The names in a database table."""

    name: str
    columns: frozenset[str]
    constraints: frozenset[str]


Candidate = tuple[Table, Callable[[], Table | None]]
"""A live table, and how to get the part of it that is declared. That reads code, so it is asked for last."""


def declared_names(declared: Declared, table: str = "", column: str = "", constraint: str = "") -> Found:
    """`column` may list several, with commas between them. Without `table`, any declared table will do."""
    if not (table or column or constraint):
        return
    candidates = (*_django_tables(declared), *_sqlalchemy_tables(declared))
    tables = [(live, read) for live, read in candidates if table in ("", live.name)]

    def is_declared(test: Callable[[Table], bool]) -> bool:
        return any(map(test, filter(None, (read() for live, read in tables if test(live)))))

    if table and is_declared(lambda each: True):
        yield "db_table", table
    columns = [name.strip(' "`').rpartition(".")[2] for name in column.split(",")]
    if column and is_declared(lambda each: each.columns.issuperset(columns)):
        yield "db_column", ", ".join(columns)
    if constraint and is_declared(lambda t: constraint in t.constraints or _is_made_of(t, constraint)):
        yield "db_constraint", constraint


def summary_of(sql: str, declared: Declared) -> str | None:
    """A query's verb and declared tables, as in `SELECT members, plans`."""
    code = _QUOTED_OR_COMMENT.sub(" ", sql[:_MAX_QUERY])
    verb = next((verb for verb in _VERBS if code.lstrip("( \t\n").upper().startswith(verb)), None)
    names = list(dict.fromkeys(_TABLE.findall(code)))[:_MAX_TABLES]
    tables = [name for name in names if any(declared_names(declared, name))]
    return verb and f"{verb} {', '.join(tables)}".strip()


def _is_made_of(table: Table, constraint: str) -> bool:
    """Whether it is a default name, such as `users_email_key`, that holds nothing but declared ones."""
    if table.name not in constraint or len(constraint) > _MAX_NAME:
        return False
    columns = "|".join(map(re.escape, sorted(table.columns)))
    ending = "(_(pkey|key|fkey|check|excl|not_null))?"
    pattern = f"((ix|uq|ck|fk|pk)_)?{re.escape(table.name)}(_({columns})){{0,4}}{ending}"
    return re.fullmatch(pattern, constraint) is not None


# Django


def django_look_up(error: BaseException, declared: Declared) -> Found:
    """Each model has exception classes of its own, which derive from those of its parents."""
    owners = {
        id(vars(model).get(name)): model
        for model in _models()
        for name in ("DoesNotExist", "MultipleObjectsReturned")
    }
    model = next((owners[id(base)] for base in type(error).__mro__ if id(base) in owners), None)
    yield "model", declared.name(model) if model else None


def django_fields(model: type, declared: Declared) -> frozenset[str]:
    fields = (
        field for base in model.__mro__ for field in _fields(base, "local_fields", "local_many_to_many")
    )
    written = {"id"}
    for name, call in _field_calls(model, declared):
        written |= given(call, "name") or {name}
    return frozenset(text(stored(field, "name")) for field in fields) & written


def _django_tables(declared: Declared) -> Iterator[Candidate]:
    return (
        (declared.once(_django_live, model), partial(declared.once, _django_declared, model))
        for model in _models()
    )


def _field_calls(model: type, declared: Declared) -> list[tuple[str, Call]]:
    return [found for body in declared.bodies(model) for found in field_calls(body, ("Field",), ())]


def _models() -> list[type]:
    apps = pairs(stored(loaded("django.apps.registry.apps"), "all_models"))
    return [model for _, models in apps for _, model in pairs(models)]


def _fields(model: type, *kinds: str) -> list[Any]:
    return [field for kind in kinds for field in items(stored(model, "_meta", kind))]


def _django_live(model: type, declared: Declared) -> Table:
    columns = (text(stored(field, "column")) for field in _fields(model, "local_fields"))
    constraints = (text(stored(each, "name")) for each in _fields(model, "constraints", "indexes"))
    return Table(text(stored(model, "_meta", "db_table")), frozenset(columns), frozenset(constraints))


def _django_declared(model: type, declared: Declared) -> Table | None:
    if (name := declared.name(model)) is None:
        return None
    live, options = declared.once(_django_live, model), metas(declared.bodies(model))
    label = text(stored(model, "_meta", "app_label"))
    is_default = live.name == f"{label}_{name.lower()}" and _is_label(label, model, declared)
    if not is_default and live.name not in texts(assigned(options, "db_table")):
        return None
    columns = {field + ending for field in declared.once(django_fields, model) for ending in ("", "_id")}
    for _, call in _field_calls(model, declared):
        columns |= given(call, "db_column")
    return Table(live.name, live.columns & columns, live.constraints & constraint_names(options))


def _is_label(label: str, model: type, declared: Declared) -> bool:
    if label in model.__module__.split("."):
        return True
    config = entries(stored(loaded("django.apps.registry.apps"), "app_configs")).get(label)
    in_the_model = assigned(metas(declared.bodies(model)), "app_label")
    return label in texts(in_the_model + assigned(declared.bodies(type(config)), "label"))


# SQLAlchemy: the tables of mapped classes, and those that a module of the app declares


_COLUMNS = ("Column", "mapped_column")


def _sqlalchemy_tables(declared: Declared) -> Iterator[Candidate]:
    if (kind := loaded("sqlalchemy.sql.schema.Table")) is None:
        return
    for registry in list(loaded("sqlalchemy.orm.mapper._mapper_registries") or ()):
        for manager in list(stored(registry, "_managers") or ()):
            model = stored(manager, "class_")
            if type(stored(model, "__table__")) is kind:
                yield declared.once(_live_of_model, model), partial(declared.once, _of_model, model)
    for value, module, _ in declared.holders(lambda value: type(value) is kind):
        live = _sqlalchemy_live(value)
        yield live, partial(_of_module, live, module, declared)


def _sqlalchemy_live(table: Any) -> Table:
    """Reflection adds columns and constraints that no code declares."""
    columns, constraints = (
        frozenset(text(stored(part, "name")) for part in parts)
        for parts in (list(table.columns), items(table.constraints) + items(table.indexes))
    )
    return Table(text(table.name), columns, constraints)


def _live_of_model(model: type, declared: Declared) -> Table:
    return _sqlalchemy_live(stored(model, "__table__"))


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
