"""PostgreSQL's SQLSTATE under psycopg 3, psycopg2 and asyncpg. Each driver has a class for each code."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Callable

from .declared import Declared
from .reading import Found, argument, loaded, stored, text
from .tables import named_in, names

_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
# The server fills in no fields for what does not exist.
_IN_MESSAGE = {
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
_CONNECTING = re.compile(r"(?:connection failed: |connection is bad: )?connection to server .*? failed: (.*)")
_NETWORK = ("ECONNREFUSED", "ECONNRESET", "EHOSTUNREACH", "ENETUNREACH", "ENOENT", "ETIMEDOUT")


def psycopg(error: BaseException, declared: Declared) -> Found:
    report = loaded("psycopg.Error").diag.fget(error)  # the driver's property, even if a subclass has its own
    code = text(stored(error, "sqlstate"))
    cls = (loaded("psycopg.errors._sqlcodes") or {}).get(code)
    return _facts(error, declared, code, _name(cls, "psycopg"), lambda field: getattr(report, field))


def psycopg2(error: BaseException, declared: Declared) -> Found:
    report, code = stored(error, "diag"), text(stored(error, "pgcode"))
    cls = (loaded("psycopg2._psycopg.sqlstate_errors") or {}).get(code)
    return _facts(error, declared, code, _name(cls, "psycopg2"), lambda field: stored(report, field))


def asyncpg(error: BaseException, declared: Declared) -> Found:
    code = text(stored(error, "sqlstate"))
    cls = (loaded("asyncpg.exceptions._base.PostgresMessageMeta._message_map") or {}).get(code)
    if name := _name(cls, "asyncpg"):  # UniqueViolationError, but PostgresSyntaxError
        name = name.removeprefix("postgres_") if name.startswith("postgres_") else name.removesuffix("_error")
    own = {"message_primary": "message", "message_detail": "detail"}
    return _facts(error, declared, code, name, lambda field: stored(error, own.get(field, field)))


def _name(cls: type | None, driver: str) -> str | None:
    """An app's subclass can enter a code of its own into the driver's table."""
    if cls is None or cls.__module__.partition(".")[0] != driver:
        return None
    return _WORD_START.sub("_", cls.__name__).strip("_").lower()


def _facts(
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
    found |= named_in(message, _IN_MESSAGE.get(code, ()))
    if code == "23505" or (code == "23503" and message.startswith("insert or update")):
        found |= named_in(text(field("message_detail")), _KEY)
    yield from names(declared, **found)


def _not_connected(message: str) -> Found:
    if (match := _CONNECTING.match(message[:1000])) is None:
        return
    for opening, (code, name) in _REFUSALS.items():
        if match[1].startswith(f"FATAL:  {opening}"):
            yield from (("sqlstate", code), ("sqlstate_name", name))
    for name in _NETWORK:
        if match[1].startswith(os.strerror(getattr(errno, name))):
            yield "errno", name
