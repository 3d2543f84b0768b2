"""The keyword that a value broke, and the property, if the schema is a constant of the app."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

from ..statements.expressions import Value, as_call
from .bodies import assigned, keyed, listed, parts, texts
from .declared import Declared
from .reading import Found, entries, items, member, stored, text, variables
from .validation import ANY, OTHER, Problem, summary

_KEYWORDS = frozenset(
    """additionalItems additionalProperties anyOf const contains dependencies dependentRequired enum
    exclusiveMaximum exclusiveMinimum format items maxContains maxItems maxLength maxProperties maximum
    minContains minItems minLength minProperties minimum multipleOf not oneOf pattern required type
    unevaluatedItems unevaluatedProperties uniqueItems
    """.split()  # noqa: SIM905
)
_HOLD_SCHEMAS = frozenset(
    """additionalItems additionalProperties allOf anyOf contains else if items not oneOf prefixItems then
    unevaluatedItems unevaluatedProperties
    """.split()  # noqa: SIM905
)
_HOLD_NAMED_SCHEMAS = ("$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties")
_MAX_PARENTS = 10
_MAX_SCHEMAS = 2000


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
    """The properties in a module's literal. A function may build its schema from data."""
    holders = variables(error, ("jsonschema",), "schema", "self")
    wanted = {id(value) for each in holders for value in (each, stored(each, "schema")) if value is not None}
    names = set[str]()
    for _, module, variable in declared.holders(lambda value: id(value) in wanted):
        names |= declared.once(_of_variable, (module, variable))
    return names


def _of_variable(variable: tuple[str, str], declared: Declared) -> set[str]:
    module, name = variable
    names, seen = set[str](), set[object]()
    waiting = [assigned(declared.module_body(module), name)]
    while waiting and len(seen) < _MAX_SCHEMAS:
        schema = tuple(part for part in parts(waiting.pop()) if part[:2] not in seen)
        seen.update(part[:2] for part in schema)
        for call in filter(None, map(as_call, schema)):  # such as a validator's class
            waiting += [*call.arguments[:1], call.keywords.get("schema", ())]
        for keyword, value in keyed(schema):
            if keyword == "required":
                names |= texts(listed(value))
            elif keyword == "properties":
                names.update(key for key, _ in keyed(value))
            waiting += _inner_schemas(keyword, value)
    return names


def _inner_schemas(keyword: str, value: Value) -> list[Value]:
    """What `enum`, `default` or `examples` holds is no schema, however much it looks like one."""
    if keyword == "properties" or keyword in _HOLD_NAMED_SCHEMAS:
        return [schema for _, schema in keyed(value)]
    return [value, listed(value)] if keyword in _HOLD_SCHEMAS else []
