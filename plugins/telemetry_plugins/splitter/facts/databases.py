"""The codes of PostgreSQL, MySQL and SQLite, and the names in their messages that a model declares."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Callable, Iterable
from functools import partial

from telemetry_plugins._support import stored

from ..trust import namespace_of
from .declared import Declared
from .models import declared_names
from .reading import Found, argument, loaded, member, text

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
    if type(number := argument(error, 0)) is not int or mysql_meaning(number) is None:
        return
    if not declared.library_made(error):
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
