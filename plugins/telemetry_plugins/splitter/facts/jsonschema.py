"""The keyword that a value broke, and the property, if the schema is a constant of the app."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

from .declared import Declared, strings
from .reading import Found, entries, items, member, stored, text, variables
from .validation import ANY, OTHER, Problem, summary

_KEYWORDS = frozenset(
    """additionalItems additionalProperties anyOf const contains dependencies dependentRequired enum
    exclusiveMaximum exclusiveMinimum format items maxContains maxItems maxLength maxProperties maximum
    minContains minItems minLength minProperties minimum multipleOf not oneOf pattern required type
    unevaluatedItems unevaluatedProperties uniqueItems
    """.split()  # noqa: SIM905
)
_MAX_PARENTS = 10


def facts(error: BaseException, declared: Declared) -> Found:
    keyword, words = member(stored(error, "validator"), _KEYWORDS) or OTHER, _written(error, declared)
    path = tuple(_properties(_schema_path(error)))
    paths = [path]
    if keyword == "required":
        given = entries(stored(error, "instance"))
        missing = [name for name in map(text, items(stored(error, "validator_value"))) if name not in given]
        paths = [(*path, name) for name in missing] or paths
    return summary((Problem(keyword, tuple(member(n, words) or ANY for n in each)) for each in paths), None)


def _schema_path(error: Any) -> list[object]:
    path: list[object] = []
    for _ in range(_MAX_PARENTS):
        if type(part := stored(error, "relative_schema_path")) is not deque:
            break
        path, error = [*part, *path], stored(error, "parent")
    return path


def _properties(schema_path: list[object]) -> Iterator[str]:
    """From the path in the schema, because the one in the value has the value's own keys."""
    steps = map(text, schema_path[:-1])
    for keyword in steps:
        if keyword == "properties":
            yield next(steps, "")
        elif keyword in ("patternProperties", "dependentSchemas", "dependencies"):
            next(steps, None)
        if keyword in ("additionalProperties", "patternProperties"):
            yield ""


def _written(error: BaseException, declared: Declared) -> set[str]:
    """The literals of the module that holds the schema. A function may build its schema from data."""
    holders = variables(error, ("jsonschema",), "schema", "self")
    wanted = {id(value) for each in holders for value in (each, stored(each, "schema")) if value is not None}
    codes = [code for _, code in declared.holders(lambda value: id(value) in wanted)]
    return {word for words in map(strings, codes) if words & {"properties", "required"} for word in words}
