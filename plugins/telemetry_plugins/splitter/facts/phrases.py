"""Facts, put into words."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from typing import Any

from . import mysql, redis
from .system import WINDOWS_ERRORS

_STATUS_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_ERRNOS = {name: number for number, name in errno.errorcode.items()}
_LABELS = {
    "exit_status": "exit status",
    "model": "model",
    "module": "module",
    "signal": "killed by",
    "db_table": "table",
    "db_column": "column",
    "db_constraint": "constraint",
}


def phrase(facts: Mapping[str, Any]) -> str:
    """Every fact is told, also one that another plugin has added."""
    return ", ".join(filter(None, _phrases(dict(facts))))


def system_text(name: object) -> str | None:
    return os.strerror(_ERRNOS[name]) if name in _ERRNOS else None


def _phrases(facts: dict[str, Any]) -> Iterator[str]:
    if "validation_errors" in facts:
        model, fields = facts.pop("model", None), facts.pop("validation_fields", None)
        codes = facts.pop("validation_errors")
        yield f"invalid {model or 'input'}: {codes}" + (f" in {fields}" if fields else "")
    if "sqlstate" in facts and "sqlstate_name" in facts:
        yield f"{str(facts.pop('sqlstate_name')).replace('_', ' ')} ({facts.pop('sqlstate')})"
    if "winerror" in facts:
        facts.pop("errno", None)
    yield from (_alone(key, value) for key, value in facts.items())


def _alone(key: str, value: Any) -> str:
    if key == "http_status":
        return f"{value} {_STATUS_PHRASES.get(value, '')}".strip()
    if key == "errno" and (text := system_text(value)):
        return f"[Errno {_ERRNOS[value]}] {text}"
    if key == "winerror":
        return f"[WinError {value}] {WINDOWS_ERRORS.get(value, '')}".strip()
    if key == "mysql_error":
        return f"{mysql.meaning(value) or 'error'} ({value})"
    if key == "redis_error":
        return f"{value} {redis.MEANINGS.get(value, '')}".strip()
    return f"{_LABELS.get(key, '')} {value}".strip()
