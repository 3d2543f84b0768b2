"""Facts that come from closed sets, and so cannot carry data. A value outside its set is left out.

    reading      how to look at an object without running the host's code
    bodies       what the body of a class or a module declares
    declared     which code is trusted to declare a name, or to fill in a code
    tables       which of a database's names a model declares
    validation   what the validation libraries have in common
    titles       the facts in a message

Each other module knows one library, and does not import it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

from telemetry_core import Safe

from ..trust import Trust
from . import (
    aws,
    django,
    grpc,
    http,
    imports,
    jsonschema,
    marshmallow,
    mysql,
    postgres,
    pydantic,
    redis,
    rest_framework,
    sqlite,
    system,
)
from .declared import Declared
from .reading import Found, derives, stored

Reader = Callable[[BaseException, Declared], Found]

_READERS: dict[str, Reader] = {
    "builtins.OSError": system.os_error,
    "builtins.ImportError": imports.facts,
    "subprocess.CalledProcessError": system.process,
    "telemetry_core.errors.ShellError": system.process,
    "asyncssh.process.ProcessError": system.process,
    "sqlite3.Error": sqlite.facts,
    "psycopg.Error": postgres.psycopg,
    "psycopg2.Error": postgres.psycopg2,
    "asyncpg.PostgresError": postgres.asyncpg,
    "pymysql.err.MySQLError": mysql.facts,
    "MySQLdb.MySQLError": mysql.facts,
    "mysql.connector.errors.Error": mysql.facts,
    "botocore.exceptions.ClientError": aws.facts,
    "grpc.RpcError": grpc.facts,
    "redis.exceptions.RedisError": redis.facts,
    "pydantic_core.ValidationError": pydantic.facts,
    "fastapi.exceptions.ValidationException": pydantic.under_fastapi,
    "django.core.exceptions.ValidationError": django.invalid,
    "django.core.exceptions.ObjectDoesNotExist": django.looked_up,
    "django.core.exceptions.MultipleObjectsReturned": django.looked_up,
    "rest_framework.exceptions.ValidationError": rest_framework.facts,
    "marshmallow.exceptions.ValidationError": marshmallow.facts,
    "jsonschema.exceptions.ValidationError": jsonschema.facts,
}
_READ_ATTRIBUTES = (postgres.psycopg, postgres.psycopg2, postgres.asyncpg, sqlite.facts, aws.facts)
"""A constructor of the app may put anything into the attributes that these take a code from."""
_WRAPPERS = {
    "django.db.utils.Error": "__cause__",
    "sqlalchemy.exc.DBAPIError": "orig",
    "sqlalchemy.dialects.postgresql.asyncpg.AsyncAdapt_asyncpg_dbapi.Error": "__cause__",
}
"""These have the facts of the driver's error, which they keep in that attribute."""
_MAX_WRAPPERS = 3


class Facts:
    def __init__(self, trust: Trust, packages: tuple[str, ...]) -> None:
        self._declared = Declared(trust, packages)
        self._readers = lru_cache(maxsize=1024)(self._readers_of)

    def of(self, error: BaseException) -> dict[str, Safe]:
        return {key: Safe(value) for key, value in self._found(error, _MAX_WRAPPERS) if value is not None}

    def _found(self, error: BaseException, depth: int) -> Found:
        readers, link = self._readers(type(error))  # type: ignore[arg-type]
        for reader in readers:
            yield from reader(error, self._declared)
        if link and depth and issubclass(type(wrapped := stored(error, link)), BaseException):
            yield from self._found(wrapped, depth - 1)

    def _readers_of(self, cls: type) -> tuple[list[Reader], str | None]:
        readers: list[Reader] = [] if self._declared.computes(cls, http.ATTRIBUTES) else [http.facts]
        readers += [reader for base, reader in _READERS.items() if derives(cls, base)]
        if not self._declared.library_fills(cls):
            readers = [reader for reader in readers if reader not in _READ_ATTRIBUTES]
        return readers, next((link for base, link in _WRAPPERS.items() if derives(cls, base)), None)
