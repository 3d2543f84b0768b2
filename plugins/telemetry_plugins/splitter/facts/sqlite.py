"""SQLite's result codes."""

from ..trust import namespace_of
from .declared import Declared
from .reading import Found, argument, member, stored, text
from .tables import named_in, names

_IN_MESSAGE = (
    r"(?:UNIQUE|NOT NULL) constraint failed: (?P<table>\w+)\.(?P<column>[\w., ]+)\Z",
    r"CHECK constraint failed: (?P<constraint>\w+)\Z",
    r"no such table: (?:main\.)?(?P<table>\w+)\Z",
    r"no such column: (?:(?P<table>\w+)\.)?(?P<column>\w+)\Z",
    r"table (?P<table>\w+) has no column named (?P<column>\w+)\Z",
)
_OPENINGS = (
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


def opening(message: str) -> str | None:
    """For a wrapper that has no template: `SQLITE_ERROR` alone would cover most of these."""
    return next((known for known in _OPENINGS if message.startswith(known)), None)


def facts(error: BaseException, declared: Declared) -> Found:
    if code := member(stored(error, "sqlite_errorname"), namespace_of("_sqlite3")):
        yield "sqlite_error", code
        yield from names(declared, **named_in(text(argument(error, 0)), _IN_MESSAGE))
