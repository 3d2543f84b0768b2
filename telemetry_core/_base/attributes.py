"""Read attributes and classes without running the host's code, which `peek` and `getattr` may do.

Even `isinstance(value, ...)`, `cls.__name__` and `cls in (...)` can run it, so none of them is used.
"""

from __future__ import annotations

from collections import namedtuple
from types import GetSetDescriptorType, MemberDescriptorType, WrapperDescriptorType
from typing import Any

MISSING: Any = object()

MRO, CLASS_DICT, _NAME = (vars(type)[name].__get__ for name in ("__mro__", "__dict__", "__name__"))
_TUPLE_FIELD = type(vars(namedtuple("Pair", "first"))["first"])
_SLOTS = (id(MemberDescriptorType), id(_TUPLE_FIELD))
_SLOTS_AND_GETTERS = (*_SLOTS, id(GetSetDescriptorType))
# Other compiled classes, such as proxies and thread-locals, may keep their attributes anywhere.
_USUAL_LOOKUP = ("builtins", "collections", "types")


def attribute(owner: object, name: str) -> Any:
    """What `getattr` would give, or `MISSING` if that takes code, as a property or a method does."""
    return _look_up(owner, name, _SLOTS) if has_usual_lookup(type(owner)) else MISSING


def stored(owner: object, *path: str) -> Any:
    """What a known library keeps at `path` in its own objects, or None.

    Since we know the names, a compiled getter may run, and a subclass's `__getattribute__` is passed over.
    """
    for name in path:
        owner = _look_up(owner, name, _SLOTS_AND_GETTERS)
        if owner is MISSING:
            return None
    return owner


def _look_up(owner: object, name: str, readable: tuple[int, ...]) -> Any:
    """Python's own order of look-up. `readable` has the `id` of each kind of descriptor that may be asked."""
    cls = type(owner)
    declared = declared_by(cls, name)
    if id(type(declared)) in readable:
        try:
            return declared.__get__(owner)
        except (AttributeError, TypeError):  # an empty slot, or one of another class
            return MISSING
    if _defines(declared, "__get__") and (_defines(declared, "__set__") or _defines(declared, "__delete__")):
        return MISSING
    if issubclass(cls, type):
        declared = declared_by(owner, name)
    elif (own := dict.get(instance_dict(owner), name, MISSING)) is not MISSING:
        return own
    return MISSING if _defines(declared, "__get__") else declared


def declared_by(cls: object, name: str) -> Any:
    for base in MRO(cls):
        if (found := CLASS_DICT(base).get(name, MISSING)) is not MISSING:
            return found
    return MISSING


def name_of(cls: object) -> str:
    return str.__str__(_NAME(cls))[:100]


def _defines(value: object, method: str) -> bool:
    return value is not MISSING and declared_by(type(value), method) is not MISSING


def has_usual_lookup(cls: type) -> bool:
    lookup = declared_by(cls, "__getattribute__")
    return type(lookup) is WrapperDescriptorType and lookup.__objclass__.__module__ in _USUAL_LOOKUP


def instance_dict(owner: object) -> dict[Any, object]:
    getter = declared_by(type(owner), "__dict__")
    if type(getter) is not GetSetDescriptorType and type(getter) is not MemberDescriptorType:
        return {}
    found: dict[Any, object] = getter.__get__(owner)
    return found if issubclass(type(found), dict) else {}
