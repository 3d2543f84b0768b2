"""The error numbers of MySQL and MariaDB, under PyMySQL, mysqlclient and Connector/Python."""

from __future__ import annotations

from ..trust import namespace_of
from .declared import Declared
from .reading import Found, argument, text
from .tables import named_in, names

_COMMON = {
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
_DRIVERS_TABLES = (
    "pymysql.constants.ER",
    "pymysql.constants.CR",
    "MySQLdb.constants.ER",
    "MySQLdb.constants.CR",
    "mysql.connector.errorcode",
)
_IN_MESSAGE = (
    r"Duplicate entry .* for key '(?:(?P<table>\w+)\.)?(?P<constraint>\w+)'\Z",
    r"(?:Column|Field|Data too long for column|Out of range value for column) '(?P<column>\w+)'",
    r"Unknown column '(?:(?P<table>\w+)\.)?(?P<column>\w+)'",
    r"Table '[^'.]+\.(?P<table>\w+)' doesn't exist",
    r"Cannot [a-z :]+\(`[^`]+`\.`(?P<table>\w+)`, CONSTRAINT `(?P<constraint>\w+)`"
    r" FOREIGN KEY \((?P<column>[^)]+)",
    r"(?:Check constraint '|CONSTRAINT `)(?P<constraint>\w+)",
)


def facts(error: BaseException, declared: Declared) -> Found:
    if type(number := argument(error, 0)) is not int or meaning(number) is None:
        return
    if not declared.library_made(error):
        return
    yield "mysql_error", number
    found = named_in(text(argument(error, 1)), _IN_MESSAGE)
    if number == 1062:  # a unique column's key has the column's name
        found["column"] = found.get("constraint", "")
    yield from names(declared, **found)


def meaning(number: int) -> str | None:
    constants = (entry for module in _DRIVERS_TABLES for entry in list(namespace_of(module).items()))
    return _COMMON.get(number) or next((name for name, value in constants if value == number), None)
