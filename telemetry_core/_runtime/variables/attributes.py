"""Read attributes and classes without running the host's code.

Even `isinstance(value, ...)`, `cls.__name__` and `cls in (...)` can run it, so none of them is used.
"""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Iterator
from itertools import islice
from types import GetSetDescriptorType, MemberDescriptorType, ModuleType, WrapperDescriptorType
from typing import Any

MISSING: Any = object()

_MAX_FIELDS = 100
_MRO, _CLASS_DICT, _NAME = (vars(type)[name].__get__ for name in ("__mro__", "__dict__", "__name__"))
_TUPLE_FIELD = type(vars(namedtuple("Pair", "first"))["first"])
# Other compiled classes, such as proxies and thread-locals, may keep their attributes anywhere.
_USUAL_LOOKUP = ("builtins", "collections", "types")
_CLASS_HOOKS = ("__eq__", "__flags__", "__getattribute__", "__hash__", "__mro__", "__name__")


def attribute(owner: object, name: str) -> Any:
    """What `getattr` would give, or `MISSING` if that takes code, as a property or a method does."""
    cls = type(owner)
    if not _has_usual_lookup(cls):
        return MISSING
    declared = declared_by(cls, name)
    if type(declared) is MemberDescriptorType or type(declared) is _TUPLE_FIELD:
        try:
            return declared.__get__(owner)
        except (AttributeError, TypeError):  # an empty slot, or one of another class
            return MISSING
    if _defines(declared, "__get__") and (_defines(declared, "__set__") or _defines(declared, "__delete__")):
        return MISSING
    if issubclass(cls, type):
        declared = declared_by(owner, name)
    elif (own := dict.get(_instance_dict(owner), name, MISSING)) is not MISSING:
        return own
    return MISSING if _defines(declared, "__get__") else declared


def fields(owner: object) -> Iterator[tuple[str, object]]:
    """An object's public data, without the fields that its class keeps out of `repr()`."""
    cls = type(owner)
    if not _has_usual_lookup(cls):
        return
    stored = list(islice(dict.items(_instance_dict(owner)), _MAX_FIELDS))
    for base in _MRO(cls):
        for name, declared in list(islice(_CLASS_DICT(base).items(), _MAX_FIELDS)):
            if type(declared) is MemberDescriptorType and type(name) is str:
                stored.append((name, attribute(owner, name)))
    hidden = _hidden_fields(cls)
    for name, value in stored:
        if type(name) is str and not name.startswith("_") and name not in hidden and is_data(value):
            yield name, value


def is_data(value: object) -> bool:
    """As against a module, a class or a function."""
    is_import = issubclass(type(value), ModuleType) or name_of(type(value)) == "lazy_import"
    return not (value is MISSING or is_import or callable(value))


def declared_by(cls: object, name: str) -> Any:
    for base in _MRO(cls):
        if (found := _CLASS_DICT(base).get(name, MISSING)) is not MISSING:
            return found
    return MISSING


def name_of(cls: object) -> str:
    return str.__str__(_NAME(cls))[:100]


def plain_class(cls: type) -> type:
    """`cls` or its nearest base that can be hashed, compared and asked its name without running code."""
    return next(base for base in _MRO(cls) if _is_plain(base))  # type: ignore[no-any-return]


def _is_plain(cls: type) -> bool:
    meta = type(cls)
    if any(declared_by(meta, hook) is not declared_by(type, hook) for hook in _CLASS_HOOKS):
        return False
    modules = (_CLASS_DICT(owner).get("__module__", "") for owner in (cls, meta) if owner is not type)
    return all(type(module) is str for module in modules)


def _defines(value: object, method: str) -> bool:
    return declared_by(type(value), method) is not MISSING


def _has_usual_lookup(cls: type) -> bool:
    lookup = declared_by(cls, "__getattribute__")
    return type(lookup) is WrapperDescriptorType and lookup.__objclass__.__module__ in _USUAL_LOOKUP


def _instance_dict(owner: object) -> dict[Any, object]:
    getter = declared_by(type(owner), "__dict__")
    if type(getter) is not GetSetDescriptorType and type(getter) is not MemberDescriptorType:
        return {}
    found: dict[Any, object] = getter.__get__(owner)
    return found if issubclass(type(found), dict) else {}


def _hidden_fields(cls: type) -> set[str]:
    """Those that dataclasses, pydantic or attrs declare with a `repr` other than True."""
    declared: list[tuple[Any, object]] = []
    for table in ("__dataclass_fields__", "__pydantic_fields__", "__attrs_attrs__"):
        found = declared_by(cls, table)
        if type(found) is dict:
            declared += found.items()
        elif issubclass(type(found), tuple):
            declared += ((attribute(field, "name"), field) for field in tuple.__iter__(found))
    return {name for name, field in declared if type(name) is str and attribute(field, "repr") is not True}
