"""Remember something about an exception, without writing on it and without keeping it alive.

Its id alone would not do, because the next exception often gets the same one. So each note also holds a
proof of identity. That is a weak reference where the class allows one. A compiled exception does not, but it
has parts that no other object shares, and whose ids cannot be reused while we hold them. An empty `__dict__`
keeps nothing else alive.
"""

from __future__ import annotations

from _weakref import ref  # `weakref` would double the facade's import time

from .._base import ARGS, TelemetryError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_GENERATION = 500
_ATTRIBUTES = vars(BaseException)["__dict__"].__get__
_PYTHONS_OWN_SLOT = vars(TelemetryError)["__weakref__"].__doc__


class ExceptionTable:
    """Holds a value for each of the latest 500 to 1,000 exceptions that it was given."""

    def __init__(self) -> None:
        self._newer: dict[int, tuple[object, Any]] = {}
        self._older: dict[int, tuple[object, Any]] = {}

    def get(self, error: BaseException) -> Any:
        found = self._newer.get(id(error)) or self._older.get(id(error))
        if found is not None and _is_proved(error, found[0]):
            return found[1]
        return None

    def set(self, error: BaseException, value: object) -> None:
        if len(self._newer) >= _GENERATION:
            self._newer, self._older = {}, self._newer
        self._newer[id(error)] = _proof_of(error), value

    def clear(self) -> None:
        self._newer, self._older = {}, {}


def _proof_of(error: BaseException) -> object:
    if _clears_weak_references(type(error)):
        return ref(error)
    attributes = _ATTRIBUTES(error)
    if attributes:  # which could hold anything
        return attributes.get("__notes__") or ARGS(error) or attributes
    return attributes


def _is_proved(error: BaseException, proof: object) -> bool:
    if type(proof) is ref:
        return proof() is error
    if _clears_weak_references(type(error)):
        return False
    attributes = _ATTRIBUTES(error)
    return proof is attributes or proof is attributes.get("__notes__") or proof is ARGS(error)


def _clears_weak_references(cls: type) -> bool:
    """Whether a `class` statement gave it its slot for them.

    A class that mypyc has compiled takes a weak reference too, but leaves it pointing at freed memory.
    """
    if not cls.__weakrefoffset__:
        return False
    while cls.__base__ is not None and cls.__base__.__weakrefoffset__:
        cls = cls.__base__
    slot = vars(cls).get("__weakref__")
    return slot is not None and slot.__doc__ == _PYTHONS_OWN_SLOT
