"""The table, column and constraint that a database complains of, if a trusted model declares them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from . import django, sqlalchemy
from .declared import Declared, Table
from .reading import Found

_MAX_NAME = 128
_MAX_MESSAGE = 2000


def named_in(message: str, patterns: Iterable[str]) -> dict[str, str]:
    """The groups of the first pattern that the message starts with. Until `names` agrees, they are data."""
    matches = (re.match(pattern, message[:_MAX_MESSAGE], re.DOTALL) for pattern in patterns)
    return next((match.groupdict("") for match in matches if match), {})


def names(declared: Declared, table: str = "", column: str = "", constraint: str = "") -> Found:
    """`column` may list several, with commas between them. Without `table`, any declared table will do."""
    if not (table or column or constraint):
        return
    candidates = (*django.tables(declared), *sqlalchemy.tables(declared))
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


def _is_made_of(table: Table, constraint: str) -> bool:
    """Whether it is a default name, such as `users_email_key`, that holds nothing but declared ones."""
    if table.name not in constraint or len(constraint) > _MAX_NAME:
        return False
    columns = "|".join(map(re.escape, sorted(table.columns)))
    ending = "(_(pkey|key|fkey|check|excl|not_null))?"
    pattern = f"((ix|uq|ck|fk|pk)_)?{re.escape(table.name)}(_({columns})){{0,4}}{ending}"
    return re.fullmatch(pattern, constraint) is not None
