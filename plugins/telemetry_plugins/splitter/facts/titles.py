"""Facts in an exception's message. A title holds nothing but its template and the facts."""

from __future__ import annotations

import errno
import os
import re
import sys
from functools import lru_cache
from http import HTTPStatus
from typing import Any

from telemetry_core.event import ExceptionInfo

from ..statements.bytecode import made_by_python
from ..template import HOLE, Template, count_words
from .databases import mysql_meaning, sqlite_opening
from .reading import derives
from .services import REDIS_MEANINGS
from .system import WINDOWS_ERRORS

_SAY_IT_ALL = ("sqlstate", "mysql_error", "grpc_status", "redis_error", "winerror")
"""The complaint is in the server's or the system's words, which no template holds."""
_HAVE_ONLY_A_FRAME = (
    "pydantic_core.ValidationError",
    "fastapi.exceptions.ValidationException",
    "jsonschema.exceptions.ValidationError",
)
"""Their templates are the same whatever went wrong."""
_IN_THE_TEMPLATE = ("errno", "sqlite_error")
"""A template with words says the same."""
_QUOTE_THE_SYSTEM = frozenset({"django", "pymysql", "redis", "requests", "sqlalchemy", "urllib3"})
_WRITE_THEIR_FACTS = frozenset(
    """aiobotocore aiohttp anthropic asyncssh boto3 botocore django httpx httpx2 openai requests
    telemetry_core
    """.split()  # noqa: SIM905
) | (sys.stdlib_module_names - {"builtins"})
_DRIVERS = ("psycopg.Error", "psycopg2.Error", "django.db.utils.Error", "sqlalchemy.exc.DBAPIError")


def titled(template: str | None, info: ExceptionInfo) -> str | None:
    facts = {key: info.facts[key] for key in info.safe_facts if type(info.facts[key]) in (str, int)}
    quoted = _quoted_errno(info)
    if not facts and not quoted:
        return template
    if not template and "sqlite_error" in facts:
        template = sqlite_opening((info.cause or info).raw_message)
    if not template or _adds_nothing(template, facts, info.site.cls):
        return _phrase(facts | quoted) or template
    left = {key: value for key, value in facts.items() if key not in _IN_THE_TEMPLATE}
    text = template
    if left and _is_a_librarys_wording(info):
        text = _filled(template, left, info.raw_message)
    # The template may be the title of another error, which this one repeats.
    untold = {key: value for key, value in (left | quoted).items() if not _tells(text, key, value)}
    return f"{text} ({_phrase(untold)})" if untold else text


def _adds_nothing(template: str, facts: dict[str, Any], cls: type) -> bool:
    if not count_words(template) or not facts.keys().isdisjoint(_SAY_IT_ALL):
        return True
    if "errno" in facts and _derives_from_any(cls, _DRIVERS):
        return True
    return _derives_from_any(cls, _HAVE_ONLY_A_FRAME)


@lru_cache(maxsize=1024)
def _derives_from_any(cls: type, bases: tuple[str, ...]) -> bool:
    return any(derives(cls, base) for base in bases)


def _is_a_librarys_wording(info: ExceptionInfo) -> bool:
    """A hole in the app's wording may hold data that only happens to equal a fact."""
    cls, frames = info.site.cls, info.site.frames
    author = str(next(base for base in cls.__mro__ if "__str__" in vars(base)).__module__)
    if author == "builtins" and frames:  # it shows what it was given
        if not made_by_python(frames[-1].code, frames[-1].offset):
            return True
        author = frames[-1].module
    return author.partition(".")[0] in _WRITE_THEIR_FACTS


def _filled(template: str, facts: dict[str, Any], message: str) -> str:
    """A fact shows in the one hole whose whole text it is. What is written is the fact, not the hole."""
    parsed = Template.from_rendered(template)
    spans = parsed.match(message)
    if spans is None:
        return template
    shown = [HOLE] * len(spans)
    for value in facts.values():
        forms = (str(value), f"'{value}'")
        found = [(n, form) for n, span in enumerate(spans) for form in forms if form == message[slice(*span)]]
        if len(found) == 1:  # of two, one is data
            position, form = found[0]
            shown[position] = form
    return parsed.filled(shown)


def _tells(text: str, key: str, value: Any) -> bool:
    said = system_text(value) if key == "errno" else str(value)
    return re.search(rf"(?<!\w){re.escape(said or '')}(?!\w)", text) is not None


def _quoted_errno(info: ExceptionInfo) -> dict[str, Any]:
    """These libraries put the text of the system's error into their own, where it ends up in a hole."""
    if str(info.site.cls.__module__).partition(".")[0] in _QUOTE_THE_SYSTEM:
        for linked in info.walk()[1:]:
            name = linked.facts["errno"] if "errno" in linked.safe_facts else None
            if type(name) is str and (text := system_text(name)) and text in info.raw_message:
                return {"errno": name}
    return {}


# Facts, put into words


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


def system_text(name: object) -> str | None:
    return os.strerror(_ERRNOS[name]) if name in _ERRNOS else None


def _phrase(facts: dict[str, Any]) -> str:
    """Every fact is told, also one that another plugin has added. Those told together leave `facts`."""
    phrases = []
    if "validation_errors" in facts:
        model, fields = facts.pop("model", None), facts.pop("validation_fields", None)
        codes = facts.pop("validation_errors")
        phrases.append(f"invalid {model or 'input'}: {codes}" + (f" in {fields}" if fields else ""))
    if "sqlstate" in facts and "sqlstate_name" in facts:
        phrases.append(f"{str(facts.pop('sqlstate_name')).replace('_', ' ')} ({facts.pop('sqlstate')})")
    if "winerror" in facts:
        facts.pop("errno", None)
    phrases += [_alone(key, value) for key, value in facts.items()]
    return ", ".join(filter(None, phrases))


def _alone(key: str, value: Any) -> str:
    if key == "http_status":
        return f"{value} {_STATUS_PHRASES.get(value, '')}".strip()
    if key == "errno" and (text := system_text(value)):
        return f"[Errno {_ERRNOS[value]}] {text}"
    if key == "winerror":
        return f"[WinError {value}] {WINDOWS_ERRORS.get(value, '')}".strip()
    if key == "mysql_error":
        return f"{mysql_meaning(value) or 'error'} ({value})"
    if key == "redis_error":
        return f"{value} {REDIS_MEANINGS.get(value, '')}".strip()
    return f"{_LABELS.get(key, '')} {value}".strip()
