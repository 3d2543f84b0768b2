"""Django's models: their tables, the one that a look-up was for, and what `full_clean()` refused."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .declared import Declared, Table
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
    known = field_names(model, declared) if model else frozenset()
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
    return frozenset(text(stored(field, "name")) for field in fields) & (declared.words(model) | {"id"})


def tables(declared: Declared) -> Iterator[Table]:
    return filter(None, (declared.once(_table, model) for model in _models()))


def _models() -> list[type]:
    apps = pairs(stored(loaded("django.apps.registry.apps"), "all_models"))
    return [model for _, models in apps for _, model in pairs(models)]


def _fields(model: type, *kinds: str) -> list[Any]:
    return [field for kind in kinds for field in items(stored(model, "_meta", kind))]


def _table(model: type, declared: Declared) -> Table | None:
    if (name := declared.name(model)) is None:
        return None
    table, words = text(stored(model, "_meta", "db_table")), declared.words(model)
    label = text(stored(model, "_meta", "app_label"))
    if table not in words and not (table == f"{label}_{name.lower()}" and _is_label(label, model, declared)):
        return None
    fields = field_names(model, declared)
    columns = {text(stored(field, "column")) for field in _fields(model, "local_fields")}
    constraints = {text(stored(each, "name")) for each in _fields(model, "constraints", "indexes")}
    return Table(
        table,
        frozenset(c for c in columns if c and (c in words or c.removesuffix("_id") in fields)),
        frozenset(filter(None, constraints & words)),
    )


def _is_label(label: str, model: type, declared: Declared) -> bool:
    config = entries(stored(loaded("django.apps.registry.apps"), "app_configs")).get(label)
    return label in (*model.__module__.split("."), *declared.words(model), *declared.words(type(config)))
