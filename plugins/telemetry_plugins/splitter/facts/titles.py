"""Facts in an exception's message. A title holds nothing but its template and the facts."""

from __future__ import annotations

import re
import sys
from typing import Any

from telemetry_core.event import ExceptionInfo

from ..statements.bytecode import made_by_python
from ..template import HOLE, Template, count_words
from . import sqlite
from .phrases import phrase, system_text
from .reading import derives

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
        template = sqlite.opening((info.cause or info).raw_message)
    if not template or _adds_nothing(template, facts, info.site.cls):
        return phrase(facts | quoted) or template
    text = _filled(template, facts, info.raw_message) if _is_a_librarys_wording(info) else template
    left = {key: value for key, value in facts.items() if key not in _IN_THE_TEMPLATE} | quoted
    # The template may be the title of another error, which this one repeats.
    untold = {key: value for key, value in left.items() if not _tells(text, key, value)}
    return f"{text} ({phrase(untold)})" if untold else text


def _adds_nothing(template: str, facts: dict[str, Any], cls: type) -> bool:
    return (
        not count_words(template)
        or any(key in facts for key in _SAY_IT_ALL)
        or any(derives(cls, base) for base in (*_HAVE_ONLY_A_FRAME, *(_DRIVERS if "errno" in facts else ())))
    )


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
    for value in (value for key, value in facts.items() if key not in _IN_THE_TEMPLATE):
        forms = (str(value), f"'{value}'")
        found = [(n, form) for n, span in enumerate(spans) for form in forms if form == message[slice(*span)]]
        if len(found) == 1:  # of two, one is data
            position, form = found[0]
            shown[position] = form
    return "".join(literal + hole for literal, hole in zip(parsed.literals, (*shown, ""), strict=True))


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
