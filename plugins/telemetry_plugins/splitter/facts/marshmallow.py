"""marshmallow's complaints, and the schema's declared fields. It has no codes, so its texts select ours."""

from __future__ import annotations

from functools import partial
from typing import Any

from .bodies import assigned, keyed, listed, metas, texts
from .declared import Declared
from .reading import Found, derives, entries, member, receiver, stored, text
from .validation import ANY, OTHER, Path, nested, summary

_OPENINGS = {
    "required": ("Missing data for required field.",),
    "null": ("Field may not be null.",),
    "unknown": ("Unknown field.",),
    "type": ("Invalid input type.", "Invalid type."),
    "invalid": ("Not a valid ", "Invalid value."),
    "length": ("Length must be ", "Shorter than minimum length ", "Longer than maximum length "),
    "range": ("Must be greater than ", "Must be less than "),
    "one_of": ("Must be one of: ", "One or more of the choices you made "),
    "equal": ("Must be equal to ",),
    "regexp": ("String does not match expected pattern.",),
}


def facts(error: BaseException, declared: Declared) -> Found:
    schema = receiver(error, "marshmallow.schema.Schema")
    problems = nested(stored(error, "messages"), schema, partial(_step, declared), _code)
    return summary(problems, None if schema is None else declared.name(type(schema)))


def _code(message: object) -> str:
    return next((code for code, openings in _OPENINGS.items() if text(message).startswith(openings)), OTHER)


def _step(declared: Declared, field: Any, key: object) -> tuple[Path, Any]:
    if derives(type(field), "marshmallow.fields.Mapping"):
        return (ANY,), {"value": stored(field, "value_field")}
    if type(field) is dict:  # the errors of a mapping's entry stand under "key" and "value"
        return (), field.get(text(key))
    if type(key) is int:
        return (), stored(field, "inner") if derives(type(field), "marshmallow.fields.List") else field
    if text(key) == "_schema":
        return (), None
    schema = stored(field, "_schema") if derives(type(field), "marshmallow.fields.Nested") else field
    for name, inner in entries(stored(schema, "load_fields")).items():
        if text(key) == (text(stored(inner, "data_key")) or name):
            return (member(name, declared.once(_field_names, type(schema))) or ANY,), inner
    return (ANY,), None


def _field_names(schema: type, declared: Declared) -> set[str]:
    options = metas(declared.bodies(schema))
    names = declared.collected(schema, "marshmallow.fields.Field")
    names.update(name for name, _ in keyed(assigned(options, "include")))
    return names | texts(listed(assigned(options, "fields") + assigned(options, "additional")))
