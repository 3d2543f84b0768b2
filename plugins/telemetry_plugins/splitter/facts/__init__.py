"""Facts that come from closed sets, and so cannot carry data. A value outside its set is left out.

`system`, `databases`, `services` and `validation` each know a family of libraries, and import none of them.

    reading    how to look at an object without running the host's code
    declared   which code is trusted to declare a name or to fill in a code, and what it declares
    titles     the facts in a message
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from telemetry_core import Safe
from telemetry_plugins._support import stored

from ..trust import HEAP_TYPE, Trust
from . import databases, services, system, validation
from .declared import Declared
from .reading import Found, derives

Reader = Callable[[BaseException, Declared], Found]

_READERS: dict[str, Reader] = {
    "builtins.OSError": system.os_error,
    "builtins.ImportError": system.import_error,
    "subprocess.CalledProcessError": system.process,
    "telemetry_core.errors.ShellError": system.process,
    "asyncssh.process.ProcessError": system.process,
    "sqlite3.Error": databases.sqlite,
    "psycopg.Error": databases.psycopg,
    "psycopg2.Error": databases.psycopg2,
    "asyncpg.PostgresError": databases.asyncpg,
    "pymysql.err.MySQLError": databases.mysql,
    "MySQLdb.MySQLError": databases.mysql,
    "mysql.connector.errors.Error": databases.mysql,
    "botocore.exceptions.ClientError": services.aws,
    "grpc.RpcError": services.grpc,
    "redis.exceptions.RedisError": services.redis,
    "pydantic_core.ValidationError": validation.pydantic,
    "fastapi.exceptions.ValidationException": validation.fastapi,
    "django.core.exceptions.ValidationError": validation.django,
    "django.core.exceptions.ObjectDoesNotExist": databases.django_look_up,
    "django.core.exceptions.MultipleObjectsReturned": databases.django_look_up,
    "rest_framework.exceptions.ValidationError": validation.rest_framework,
    "marshmallow.exceptions.ValidationError": validation.marshmallow,
    "jsonschema.exceptions.ValidationError": validation.jsonschema,
}
_READ_ATTRIBUTES = (databases.psycopg, databases.psycopg2, databases.asyncpg, databases.sqlite, services.aws)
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
        self.declared = Declared(trust, packages)
        self._readers = lru_cache(maxsize=1024)(self._readers_of)

    def of(self, error: BaseException) -> dict[str, Safe]:
        facts: dict[str, Safe] = {}
        for _ in range(_MAX_WRAPPERS + 1):
            readers, link = self._readers(type(error))  # type: ignore[arg-type]
            for reader in readers:
                facts |= {
                    key: Safe(value) for key, value in reader(error, self.declared) if value is not None
                }
            wrapped: Any = link and stored(error, link)
            if not issubclass(type(wrapped), BaseException):
                break
            error = wrapped
        return facts

    def _readers_of(self, cls: type) -> tuple[list[Reader], str | None]:
        readers = [reader for base, reader in _READERS.items() if derives(cls, base)]
        is_built_in = cls.__module__ == "builtins" and not cls.__flags__ & HEAP_TYPE  # so no client's
        if not is_built_in and not self.declared.computes(cls, services.HTTP_ATTRIBUTES):
            readers.insert(0, services.http)
        if not self.declared.library_fills(cls):
            readers = [reader for reader in readers if reader not in _READ_ATTRIBUTES]
        return readers, next((link for base, link in _WRAPPERS.items() if derives(cls, base)), None)
