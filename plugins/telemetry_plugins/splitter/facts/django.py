"""Django's models: their tables, the one that a look-up was for, and what `full_clean()` refused."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from ..statements.expressions import Call
from .bodies import assigned, constraint_names, field_calls, given, metas, texts
from .declared import Candidate, Declared, Table
from .reading import Found, entries, items, loaded, member, pairs, receiver, stored, text
from .validation import OTHER, Problem, summary

CODES = frozenset(
    """blank contradiction empty invalid invalid_choice invalid_date invalid_datetime invalid_extension
    invalid_image invalid_list invalid_login invalid_pk_value invalid_time item_invalid max_decimal_places
    max_digits max_length max_value max_whole_digits min_length min_value missing null
    null_characters_not_allowed overflow password_entirely_numeric password_mismatch password_too_common
    password_too_short password_too_similar required step_size unique unique_for_date unique_together
    """.split()  # noqa: SIM905
)


def looked_up(error: BaseException, declared: Declared) -> Found:
    """Each model has exception classes of its own, which derive from those of its parents."""
    owners = {
        id(vars(model).get(name)): model
        for model in _models()
        for name in ("DoesNotExist", "MultipleObjectsReturned")
    }
    model = next((owners[id(base)] for base in type(error).__mro__ if id(base) in owners), None)
    yield "model", declared.name(model) if model else None


def invalid(error: BaseException, declared: Declared) -> Found:
    instance = receiver(error, "django.db.models.base.Model")
    model = None if instance is None else type(instance)
    known = declared.once(field_names, model) if model else frozenset()
    by_field = entries(stored(error, "error_dict")) or {"": stored(error, "error_list")}
    problems = (
        Problem(member(stored(each, "code"), CODES) or OTHER, (field,) if field in known else ())
        for field, errors in by_field.items()
        for each in items(errors)
    )
    return summary(problems, declared.name(model) if model else None)


def field_names(model: type, declared: Declared) -> frozenset[str]:
    fields = (
        field for base in model.__mro__ for field in _fields(base, "local_fields", "local_many_to_many")
    )
    written = {"id"}
    for name, call in _field_calls(model, declared):
        written |= given(call, "name") or {name}
    return frozenset(text(stored(field, "name")) for field in fields) & written


def tables(declared: Declared) -> Iterator[Candidate]:
    return ((declared.once(_live, model), partial(declared.once, _table, model)) for model in _models())


def _field_calls(model: type, declared: Declared) -> list[tuple[str, Call]]:
    return [found for body in declared.bodies(model) for found in field_calls(body, ("Field",), ())]


def _models() -> list[type]:
    apps = pairs(stored(loaded("django.apps.registry.apps"), "all_models"))
    return [model for _, models in apps for _, model in pairs(models)]


def _fields(model: type, *kinds: str) -> list[Any]:
    return [field for kind in kinds for field in items(stored(model, "_meta", kind))]


def _live(model: type, declared: Declared) -> Table:
    columns = (text(stored(field, "column")) for field in _fields(model, "local_fields"))
    constraints = (text(stored(each, "name")) for each in _fields(model, "constraints", "indexes"))
    return Table(text(stored(model, "_meta", "db_table")), frozenset(columns), frozenset(constraints))


def _table(model: type, declared: Declared) -> Table | None:
    if (name := declared.name(model)) is None:
        return None
    live, options = declared.once(_live, model), metas(declared.bodies(model))
    label = text(stored(model, "_meta", "app_label"))
    is_default = live.name == f"{label}_{name.lower()}" and _is_label(label, model, declared)
    if not is_default and live.name not in texts(assigned(options, "db_table")):
        return None
    columns = {field + ending for field in declared.once(field_names, model) for ending in ("", "_id")}
    for _, call in _field_calls(model, declared):
        columns |= given(call, "db_column")
    return Table(live.name, live.columns & columns, live.constraints & constraint_names(options))


def _is_label(label: str, model: type, declared: Declared) -> bool:
    if label in model.__module__.split("."):
        return True
    config = entries(stored(loaded("django.apps.registry.apps"), "app_configs")).get(label)
    in_the_model = assigned(metas(declared.bodies(model)), "app_label")
    return label in texts(in_the_model + assigned(declared.bodies(type(config)), "label"))
