"""Django REST framework's validation codes, and the serializer's declared fields."""

from __future__ import annotations

from functools import partial
from typing import Any

from . import django
from .bodies import assigned, listed, metas, texts
from .declared import Declared
from .reading import Found, derives, entries, is_class, member, receiver, stored, text
from .validation import ANY, OTHER, Path, nested, summary

_CODES = django.CODES | frozenset(
    """date datetime does_not_exist incorrect_match incorrect_type invalid_unicode make_aware
    max_string_length no_match no_name not_a_dict not_a_list surrogate_characters_not_allowed
    """.split()  # noqa: SIM905
)


def facts(error: BaseException, declared: Declared) -> Found:
    serializer = receiver(error, "rest_framework.serializers.BaseSerializer")
    problems = nested(stored(error, "detail"), serializer, partial(_step, declared), _code)
    return summary(problems, None if serializer is None else declared.name(type(_of_one(serializer))))


def _code(detail: object) -> str:
    return member(stored(detail, "code"), _CODES) or OTHER


def _of_one(field: Any) -> Any:
    """With `many=True`, the serializer of each item."""
    is_many = derives(type(field), "rest_framework.serializers.ListSerializer")
    return stored(field, "child") if is_many else field


def _step(declared: Declared, field: Any, key: object) -> tuple[Path, Any]:
    if derives(type(field), "rest_framework.fields.DictField"):
        return (ANY,), stored(field, "child")
    if type(key) is int:
        return (), stored(field, "child")
    if (name := text(key)) == "non_field_errors":
        return (), None
    serializer = _of_one(field)
    inner = entries(stored(serializer, "fields", "fields")).get(name)
    is_declared = inner is not None and name in declared.once(_field_names, type(serializer))
    return (name if is_declared else ANY,), inner


def _field_names(serializer: type, declared: Declared) -> set[str]:
    names = declared.collected(serializer, "rest_framework.fields.Field")
    model = stored(serializer, "Meta", "model")
    if not (is_class(model) and derives(serializer, "rest_framework.serializers.ModelSerializer")):
        return names
    chosen = texts(listed(assigned(metas(declared.bodies(serializer)), "fields")))
    return names | chosen | declared.once(django.field_names, model)
