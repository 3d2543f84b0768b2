"""pydantic's error types, and the declared fields that they are about.

A location mixes field names with the input's own keys. Only the model's schema tells which is which.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, get_args

from .bodies import annotated
from .declared import Declared, own_bodies
from .reading import Found, entries, is_class, items, loaded, member, stored, text, variables
from .validation import ANY, OTHER, Problem, summary

_MAX_STEPS = 100
_MAX_ERRORS = 10_000
_INNER = ("schema", "lax_schema", "python_schema")
_SCHEMA_AT = ("__pydantic_core_schema__", "core_schema")  # of a model or a dataclass, and of a TypeAdapter


def facts(error: Any, declared: Declared) -> Found:
    if type(error) is not loaded("pydantic_core.ValidationError"):
        return
    owners = variables(error, ("pydantic",), "self", "cls", "__dataclass_self__")
    schemas = (stored(owner, name) for owner in owners for name in _SCHEMA_AT)
    schema = next((each for each in schemas if type(each) is dict), {})
    if error.error_count() > _MAX_ERRORS:  # they can only be had all at once
        yield "model", _model(schema, declared)
        return
    details = error.errors(include_url=False, include_context=False, include_input=False)
    problems = (Problem(_code(each), tuple(_names(schema, each, declared))) for each in details)
    yield from summary(problems, _model(schema, declared))


def under_fastapi(error: BaseException, declared: Declared) -> Found:
    """FastAPI keeps the details, but not the model."""
    return summary((Problem(_code(entries(each)), ()) for each in items(stored(error, "_errors"))), None)


def _code(detail: dict[str, Any]) -> str:
    return member(detail.get("type"), get_args(loaded("pydantic_core.core_schema.ErrorType"))) or OTHER


def _model(root: dict[str, Any], declared: Declared) -> str | None:
    schema = root
    for _ in range(_MAX_STEPS):
        if "cls" in schema or not schema:
            break
        schema = _unwrapped(schema, root) or schema.get("items_schema", {})
        schema = schema if type(schema) is dict else {}
    cls = schema.get("generic_origin") or schema.get("cls")
    return declared.name(cls) if is_class(cls) else None


def _unwrapped(schema: dict[str, Any], root: dict[str, Any]) -> Any:
    """The schema inside one that adds nothing to a location."""
    if schema.get("type") == "definition-ref":
        return next((d for d in root.get("definitions", ()) if d.get("ref") == schema["schema_ref"]), None)
    return next((schema[key] for key in _INNER if key in schema), None)


def _names(root: dict[str, Any], detail: dict[str, Any], declared: Declared) -> Iterator[str]:
    location, schema, owner = list(detail["loc"]), root, object
    if detail["type"] in ("extra_forbidden", "unexpected_keyword_argument", "no_such_attribute"):
        location[-1:] = [None]  # the input's key, whatever it looks like
    for _ in range(_MAX_STEPS):
        if not location or type(schema) is not dict:
            return
        owner = schema["cls"] if is_class(schema.get("cls")) else owner
        if (inner := _unwrapped(schema, root)) is not None:
            schema = inner
            continue
        key = location.pop(0)
        if "fields" in schema:
            name, schema = _field(schema["fields"], text(key))
            yield member(name, declared.once(_field_names, owner)) or ANY
            owner = object
        elif "values_schema" in schema:
            schema = schema["values_schema"] if location[:1] != ["[key]"] else {}
            yield ANY
        elif schema.get("type") == "tagged-union":
            schema = entries(schema["choices"]).get(text(key), {})
        else:
            schema = schema.get("items_schema", {})


def _field(fields: Any, key: str) -> tuple[str, Any]:
    by_name = entries(fields) or {field["name"]: field for field in items(fields)}
    name = next((name for name, field in by_name.items() if key in _aliases(field)), key)
    return (name, by_name[name]) if name in by_name else ("", {})


def _aliases(field: dict[str, Any]) -> list[object]:
    """One name, or the choices of `AliasChoices`."""
    alias = field.get("validation_alias")
    return [alias, *(path[0] for path in map(items, items(alias)) if len(path) == 1)]


def _field_names(model: type, declared: Declared) -> set[str]:
    names = set[str]()
    for base in model.__mro__:
        constants = items(vars(base).get("__class_vars__"))
        for body in declared.once(own_bodies, base):
            names |= annotated(body).difference(constants)
    return names
