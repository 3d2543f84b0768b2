"""What was wrong with a validated value, and in which of the declared fields."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, get_args

from telemetry_plugins._support import stored

from ..statements.expressions import as_call
from .databases import django_fields
from .declared import Declared, annotated, assigned, keyed, listed, own_bodies, parts, texts
from .reading import (
    Found,
    derives,
    entries,
    is_class,
    items,
    loaded,
    member,
    pairs,
    receiver,
    text,
    variables,
)

OTHER = "custom"
"""Stands for a code that we do not know."""
ANY = "*"
"""Stands for a key that is not declared."""

_MAX_PROBLEMS = 1000
_MAX_DEPTH = 6
_MAX_LISTED = 8

Path = tuple[str, ...]
Step = Callable[[Any, Any], tuple[Path, Any]]
"""From a field and a key of its errors to the names that may be told, and the field that lies there."""


class Problem(NamedTuple):
    code: str
    path: Path
    """Declared names. Positions in a list are left out."""


def summary(problems: Iterable[Problem], model: str | None) -> Found:
    """As sets, so that neither the order nor the number of the problems matters."""
    found = list(islice(problems, _MAX_PROBLEMS))
    yield "model", model
    yield "validation_errors", _listed(problem.code for problem in found)
    yield "validation_fields", _listed(_dotted(problem.path) for problem in found)


def nested(errors: Any, field: Any, step: Step, path: Path = (), depth: int = 0) -> Iterator[Any]:
    """Each error with its path, in dicts and lists that mirror the input, as in DRF and marshmallow."""
    if not issubclass(type(errors), dict | list):
        yield errors, path
    elif depth < 2 * _MAX_DEPTH:
        for item in items(errors):
            yield from nested(item, field, step, path, depth + 1)
        for key, item in pairs(errors):
            names, inner = step(field, key)
            yield from nested(item, inner, step, path + names, depth + 1)


def _dotted(path: Path) -> str:
    """Each name once, or else the depth of a recursive value would show."""
    return ".".join(list(dict.fromkeys(path))[:_MAX_DEPTH]) if set(path) - {ANY} else ""


def _listed(names: Iterable[str]) -> str | None:
    listed = sorted(set(names) - {""})
    return ", ".join(listed[:_MAX_LISTED] + ["..."] * (len(listed) > _MAX_LISTED)) or None


# pydantic. A location mixes field names with the input's own keys, and only the model's schema tells which
# is which.


_MAX_STEPS = 100
_MAX_ERRORS = 10_000
_INNER = ("schema", "lax_schema", "python_schema")
_SCHEMA_AT = ("__pydantic_core_schema__", "core_schema")  # of a model or a dataclass, and of a TypeAdapter


def pydantic(error: Any, declared: Declared) -> Found:
    if type(error) is not loaded("pydantic_core.ValidationError"):
        return
    owners = variables(error, ("pydantic",), "self", "cls", "__dataclass_self__")
    schemas = (stored(owner, name) for owner in owners for name in _SCHEMA_AT)
    schema = next((each for each in schemas if type(each) is dict), {})
    details = []
    if error.error_count() <= _MAX_ERRORS:  # they can only be had all at once
        details = error.errors(include_url=False, include_context=False, include_input=False)
    problems = (
        Problem(_pydantic_code(each), tuple(_names_in_location(schema, each, declared))) for each in details
    )
    yield from summary(problems, _model(schema, declared))


def fastapi(error: BaseException, declared: Declared) -> Found:
    """FastAPI keeps the details, but not the model."""
    details = map(entries, items(stored(error, "_errors")))
    return summary((Problem(_pydantic_code(detail), ()) for detail in details), None)


def _pydantic_code(detail: dict[str, Any]) -> str:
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


def _names_in_location(root: dict[str, Any], detail: dict[str, Any], declared: Declared) -> Iterator[str]:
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
            yield member(name, declared.once(_pydantic_fields, owner)) or ANY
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


def _pydantic_fields(model: type, declared: Declared) -> set[str]:
    names = set[str]()
    for base in model.__mro__:
        constants = items(vars(base).get("__class_vars__"))
        for body in declared.once(own_bodies, base):
            names |= annotated(body).difference(constants)
    return names


# Django's `full_clean()`, and Django REST framework


_DJANGO_CODES = frozenset(
    """blank contradiction empty invalid invalid_choice invalid_date invalid_datetime invalid_extension
    invalid_image invalid_list invalid_login invalid_pk_value invalid_time item_invalid max_decimal_places
    max_digits max_length max_value max_whole_digits min_length min_value missing null
    null_characters_not_allowed overflow password_entirely_numeric password_mismatch password_too_common
    password_too_short password_too_similar required step_size unique unique_for_date unique_together
    """.split()  # noqa: SIM905
)


def django(error: BaseException, declared: Declared) -> Found:
    instance = receiver(error, "django.db.models.base.Model")
    model = None if instance is None else type(instance)
    known = declared.once(django_fields, model) if model else frozenset()
    by_field = entries(stored(error, "error_dict")) or {"": stored(error, "error_list")}
    problems = (
        Problem(member(stored(each, "code"), _DJANGO_CODES) or OTHER, (field,) if field in known else ())
        for field, errors in by_field.items()
        for each in items(errors)
    )
    return summary(problems, declared.name(model) if model else None)


_DRF_CODES = _DJANGO_CODES | frozenset(
    """date datetime does_not_exist incorrect_match incorrect_type invalid_unicode make_aware
    max_string_length no_match no_name not_a_dict not_a_list surrogate_characters_not_allowed
    """.split()  # noqa: SIM905
)


def rest_framework(error: BaseException, declared: Declared) -> Found:
    serializer = receiver(error, "rest_framework.serializers.BaseSerializer")
    found = nested(stored(error, "detail"), serializer, partial(_drf_step, declared))
    problems = (Problem(member(stored(each, "code"), _DRF_CODES) or OTHER, path) for each, path in found)
    return summary(problems, None if serializer is None else declared.name(type(_of_one(serializer))))


def _of_one(field: Any) -> Any:
    """With `many=True`, the serializer of each item."""
    is_many = derives(type(field), "rest_framework.serializers.ListSerializer")
    return stored(field, "child") if is_many else field


def _drf_step(declared: Declared, field: Any, key: object) -> tuple[Path, Any]:
    if derives(type(field), "rest_framework.fields.DictField"):
        return (ANY,), stored(field, "child")
    if type(key) is int:
        return (), stored(field, "child")
    if (name := text(key)) == "non_field_errors":
        return (), None
    serializer = _of_one(field)
    inner = entries(stored(serializer, "fields", "fields")).get(name)
    is_declared = inner is not None and name in declared.once(_drf_fields, type(serializer))
    return (name if is_declared else ANY,), inner


def _drf_fields(serializer: type, declared: Declared) -> set[str]:
    names = declared.collected(serializer, "rest_framework.fields.Field")
    model = stored(serializer, "Meta", "model")
    if not (is_class(model) and derives(serializer, "rest_framework.serializers.ModelSerializer")):
        return names
    chosen = texts(listed(assigned(declared.metas(serializer), "fields")))
    return names | chosen | declared.once(django_fields, model)


# marshmallow. It has no codes, so its texts select ours.


_MARSHMALLOW_OPENINGS = {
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


def marshmallow(error: BaseException, declared: Declared) -> Found:
    schema = receiver(error, "marshmallow.schema.Schema")
    found = nested(stored(error, "messages"), schema, partial(_marshmallow_step, declared))
    problems = (Problem(_marshmallow_code(message), path) for message, path in found)
    return summary(problems, None if schema is None else declared.name(type(schema)))


def _marshmallow_code(message: object) -> str:
    codes = (code for code, openings in _MARSHMALLOW_OPENINGS.items() if text(message).startswith(openings))
    return next(codes, OTHER)


def _marshmallow_step(declared: Declared, field: Any, key: object) -> tuple[Path, Any]:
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
            return (member(name, declared.once(_marshmallow_fields, type(schema))) or ANY,), inner
    return (ANY,), None


def _marshmallow_fields(schema: type, declared: Declared) -> set[str]:
    options = declared.metas(schema)
    names = declared.collected(schema, "marshmallow.fields.Field")
    names.update(name for name, _ in keyed(assigned(options, "include")))
    return names | texts(listed(assigned(options, "fields") + assigned(options, "additional")))


# jsonschema: the keyword that a value broke, and the property, if the schema is a constant of the app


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


def jsonschema(error: BaseException, declared: Declared) -> Found:
    keyword = member(stored(error, "validator"), _KEYWORDS) or OTHER
    words = _written_properties(error, declared)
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


def _written_properties(error: BaseException, declared: Declared) -> set[str]:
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
            # What `enum`, `default` or `examples` holds is no schema, however much it looks like one.
            if keyword == "required":
                names |= texts(listed(value))
            elif keyword in _HOLD_SCHEMAS:
                waiting += [value, listed(value)]
            elif keyword in _HOLD_NAMED_SCHEMAS:
                waiting += [inner for _, inner in keyed(value)]
            elif keyword == "properties":
                names.update(key for key, _ in keyed(value))
                waiting += [inner for _, inner in keyed(value)]
    return names
