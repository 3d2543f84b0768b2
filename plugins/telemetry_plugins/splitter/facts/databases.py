"""The codes of PostgreSQL, MySQL and SQLite, and the names in their messages that a model declares."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from telemetry_plugins._support import stored

from ..statements.expressions import Call, Scope
from ..trust import namespace_of
from .declared import Declared, annotated, assigned, constraint_names, field_calls, given, targets, texts
from .reading import Found, argument, derives, entries, items, loaded, member, pairs, text

_MAX_MESSAGE = 2000


def _named_in(message: str, patterns: Iterable[str]) -> dict[str, str]:
    """The groups of the first pattern that the message starts with. Until a model agrees, they are data."""
    matches = (re.match(pattern, message[:_MAX_MESSAGE], re.DOTALL) for pattern in patterns)
    return next((match.groupdict("") for match in matches if match), {})


# PostgreSQL's SQLSTATE under psycopg 3, psycopg2 and asyncpg. Each driver has a class for each code.

_WORD_START = r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
# The server fills in no fields for what does not exist.
_POSTGRES_NAMES = {
    "42P01": [r'relation "(?:[^".]+\.)?(?P<table>[^"]+)" does not exist'],
    "42703": [
        r'column "(?P<column>[^"]+)" of relation "(?P<table>[^"]+)" does not exist',
        r"column (?P<table>\w+)\.(?P<column>\w+) does not exist",
        r'column "(?P<column>[^"]+)" does not exist',
    ],
}
_KEY = [r"Key \((?P<column>[^()]+)\)=\("]
# While it connects, libpq keeps the server's code to itself and passes on only the text.
_REFUSALS = {
    "password authentication failed": ("28P01", "invalid_password"),
    'database "': ("3D000", "invalid_catalog_name"),
    'role "': ("28000", "invalid_authorization_specification"),
    "no pg_hba.conf entry": ("28000", "invalid_authorization_specification"),
    "sorry, too many clients": ("53300", "too_many_connections"),
    "too many connections": ("53300", "too_many_connections"),
    "remaining connection slots": ("53300", "too_many_connections"),
    "the database system is ": ("57P03", "cannot_connect_now"),
}
_CONNECTING = r"(?:connection failed: |connection is bad: )?connection to server .*? failed: (.*)"
_NETWORK = ("ECONNREFUSED", "ECONNRESET", "EHOSTUNREACH", "ENETUNREACH", "ENOENT", "ETIMEDOUT")


def psycopg(error: BaseException, declared: Declared) -> Found:
    report = loaded("psycopg.Error").diag.fget(error)  # the driver's property, even if a subclass has its own
    code = text(stored(error, "sqlstate"))
    name = _sqlstate_name(code, "psycopg.errors._sqlcodes")
    return _postgres(error, declared, code, name, partial(getattr, report))


def psycopg2(error: BaseException, declared: Declared) -> Found:
    report, code = stored(error, "diag"), text(stored(error, "pgcode"))
    name = _sqlstate_name(code, "psycopg2._psycopg.sqlstate_errors")
    return _postgres(error, declared, code, name, partial(stored, report))


def asyncpg(error: BaseException, declared: Declared) -> Found:
    code = text(stored(error, "sqlstate"))
    name = _sqlstate_name(code, "asyncpg.exceptions._base.PostgresMessageMeta._message_map")
    if name:  # UniqueViolationError, but PostgresSyntaxError
        name = name.removeprefix("postgres_") if name.startswith("postgres_") else name.removesuffix("_error")
    own = {"message_primary": "message", "message_detail": "detail"}
    return _postgres(error, declared, code, name, lambda field: stored(error, own.get(field, field)))


def _sqlstate_name(code: str, table: str) -> str | None:
    """From the driver's class for the code. An app's subclass can enter itself there, and does not count."""
    cls = (loaded(table) or {}).get(code)
    if cls is None or cls.__module__.partition(".")[0] != table.partition(".")[0]:
        return None
    return re.sub(_WORD_START, "_", cls.__name__).strip("_").lower()


def _postgres(
    error: BaseException, declared: Declared, code: str, name: str | None, field: Callable[[str], object]
) -> Found:
    if not code:
        yield from _not_connected(text(argument(error, 0)))
    if name is None:
        return
    yield "sqlstate", code
    yield "sqlstate_name", name
    message = text(field("message_primary"))
    found = {part: text(field(f"{part}_name")) for part in ("table", "column", "constraint")}
    found |= _named_in(message, _POSTGRES_NAMES.get(code, ()))
    if code == "23505" or (code == "23503" and message.startswith("insert or update")):
        found |= _named_in(text(field("message_detail")), _KEY)
    yield from declared_names(declared, **found)


def _not_connected(message: str) -> Found:
    if (match := re.match(_CONNECTING, message[:1000])) is None:
        return
    for opening, (code, name) in _REFUSALS.items():
        if match[1].startswith(f"FATAL:  {opening}"):
            yield from (("sqlstate", code), ("sqlstate_name", name))
    for name in _NETWORK:
        if match[1].startswith(os.strerror(getattr(errno, name))):
            yield "errno", name


# The error numbers of MySQL and MariaDB, under PyMySQL, mysqlclient and Connector/Python


_MYSQL_MEANINGS = {
    1040: "too many connections",
    1044: "access to the database denied",
    1045: "access denied",
    1048: "column cannot be null",
    1049: "unknown database",
    1050: "table already exists",
    1054: "unknown column",
    1062: "duplicate entry",
    1064: "syntax error",
    1142: "command denied",
    1146: "no such table",
    1153: "packet too large",
    1205: "lock wait timeout",
    1213: "deadlock",
    1264: "value out of range",
    1265: "data truncated",
    1290: "prevented by a server option",
    1292: "incorrect value",
    1364: "no default value",
    1366: "incorrect value for the column",
    1406: "data too long",
    1451: "row is still referenced",
    1452: "referenced row is missing",
    2002: "cannot connect",
    2003: "cannot connect",
    2005: "unknown host",
    2006: "server has gone away",
    2013: "lost connection",
    2014: "commands out of sync",
    3024: "query timed out",
    3819: "check constraint violated",
}
_MYSQL_CONSTANTS = (
    "pymysql.constants.ER",
    "pymysql.constants.CR",
    "MySQLdb.constants.ER",
    "MySQLdb.constants.CR",
    "mysql.connector.errorcode",
)
_MYSQL_NAMES = (
    r"Duplicate entry .* for key '(?:(?P<table>\w+)\.)?(?P<constraint>\w+)'\Z",
    r"(?:Column|Field|Data too long for column|Out of range value for column) '(?P<column>\w+)'",
    r"Unknown column '(?:(?P<table>\w+)\.)?(?P<column>\w+)'",
    r"Table '[^'.]+\.(?P<table>\w+)' doesn't exist",
    r"Cannot [a-z :]+\(`[^`]+`\.`(?P<table>\w+)`, CONSTRAINT `(?P<constraint>\w+)`"
    r" FOREIGN KEY \((?P<column>[^)]+)",
    r"(?:Check constraint '|CONSTRAINT `)(?P<constraint>\w+)",
)


def mysql(error: BaseException, declared: Declared) -> Found:
    number = argument(error, 0)
    if type(number) is not int or mysql_meaning(number) is None or not declared.library_made(error):
        return
    yield "mysql_error", number
    found = _named_in(text(argument(error, 1)), _MYSQL_NAMES)
    if number == 1062:  # a unique column's key has the column's name
        found["column"] = found.get("constraint", "")
    yield from declared_names(declared, **found)


def mysql_meaning(number: int) -> str | None:
    constants = (entry for module in _MYSQL_CONSTANTS for entry in list(namespace_of(module).items()))
    return _MYSQL_MEANINGS.get(number) or next((name for name, value in constants if value == number), None)


# SQLite's result codes


_SQLITE_NAMES = (
    r"(?:UNIQUE|NOT NULL) constraint failed: (?P<table>\w+)\.(?P<column>[\w., ]+)\Z",
    r"CHECK constraint failed: (?P<constraint>\w+)\Z",
    r"no such table: (?:main\.)?(?P<table>\w+)\Z",
    r"no such column: (?:(?P<table>\w+)\.)?(?P<column>\w+)\Z",
    r"table (?P<table>\w+) has no column named (?P<column>\w+)\Z",
)
_SQLITE_OPENINGS = (
    "CHECK constraint failed",
    "FOREIGN KEY constraint failed",
    "NOT NULL constraint failed",
    "UNIQUE constraint failed",
    "ambiguous column name",
    "database is locked",
    "no such column",
    "no such function",
    "no such table",
    "unable to open database file",
)


def sqlite_opening(message: str) -> str | None:
    """For a wrapper that has no template: `SQLITE_ERROR` alone would cover most of these."""
    return next((known for known in _SQLITE_OPENINGS if message.startswith(known)), None)


def sqlite(error: BaseException, declared: Declared) -> Found:
    if code := member(stored(error, "sqlite_errorname"), namespace_of("_sqlite3")):
        yield "sqlite_error", code
        yield from declared_names(declared, **_named_in(text(argument(error, 0)), _SQLITE_NAMES))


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
    for model in _models():
        yield declared.once(_django_live, model), partial(declared.once, _django_declared, model)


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
    live, options = declared.once(_django_live, model), declared.metas(model)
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
    in_the_model = assigned(declared.metas(model), "app_label")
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
