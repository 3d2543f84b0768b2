"""The shape of a value: enough to see what is wrong with it, without its letters, digits or size.

A shape leaves the machine, so a value in doubt has none. A subclass is read through the methods of its
built-in base. The gate checks the result, and knows each form that is made here.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable
from decimal import Decimal
from enum import Enum
from string import punctuation
from typing import Any
from unicodedata import category

from ..._base.attributes import declared_by
from ..._privacy.gate import MAX_SHAPE
from .showing import MAX_STRING, SHORTEST_SECRET, is_path, text_of

_KEPT = frozenset(punctuation + " ")
_SIZED: tuple[Any, ...] = (str, bytes, bytearray, list, tuple, set, frozenset, deque, dict)


class Shaper:
    """Gives the shapes of one event's variables."""

    def __init__(self, credentials: Iterable[object]) -> None:
        """A value that repeats one of `credentials`, in whole or in part, has no shape."""
        self._credentials = list(credentials)
        self._texts = set(filter(None, map(text_of, self._credentials)))

    def shape(self, value: Any) -> str | None:
        cls = type(value)
        # The shape of one of a few known values would say which it is.
        if cls is bool or issubclass(cls, Enum):
            return None
        text = text_of(value)
        if text and any(_overlap(text, secret) for secret in self._texts):
            return None
        if text is None and any(value is credential for credential in self._credentials):
            return None
        if text and (issubclass(cls, str) or is_path(value)):
            return _outline(text)
        if _is_empty(value):
            return "(empty)"
        return _of_a_number(value)


def _overlap(text: str, secret: str) -> bool:
    shorter, longer = sorted((text, secret), key=len)
    return text == secret or (len(shorter) >= SHORTEST_SECRET and shorter in longer)


def _outline(text: str) -> str:
    """`84,317.25` gives `'9,9.9'`. Dots after the closing quote say that it was cut."""
    shape = ""
    for character in text[:MAX_STRING]:
        kind = category(character)
        if character in _KEPT:
            shape += character
        elif kind.startswith("L") or (kind.startswith("M") and shape.endswith("a")):  # or a mark in a word
            shape = shape.removesuffix("a") + "a"
        elif kind == "Nd":
            shape = shape.removesuffix("9") + "9"
        else:
            shape = shape.removesuffix("?") + "?"
    if len(shape) > MAX_SHAPE or len(text) > MAX_STRING:
        return f"'{shape[:MAX_SHAPE]}'..."
    return f"'{shape}'"


def _is_empty(value: object) -> bool:
    """A subclass with a `__len__` of its own may keep its items anywhere, so it is not judged."""
    cls = type(value)
    for base in _SIZED:
        if issubclass(cls, base):
            return declared_by(cls, "__len__") is base.__len__ and base.__len__(value) == 0
    return False


def _of_a_number(value: Any) -> str | None:
    cls = type(value)
    if issubclass(cls, int):
        return _state(True, not int.__bool__(value), int.__lt__(value, 0))
    if issubclass(cls, float):
        plain = float.__float__(value)
        return _state(math.isfinite(plain), plain == 0, plain < 0)
    if issubclass(cls, Decimal):  # a comparison could raise, or set a flag in the host's context
        return _state(Decimal.is_finite(value), Decimal.is_zero(value), Decimal.is_signed(value))
    if cls is complex:
        return _state(math.isfinite(value.real) and math.isfinite(value.imag), value == 0, False)
    return None


def _state(is_finite: bool, is_zero: bool, is_negative: bool) -> str | None:
    if not is_finite:
        return "(not finite)"
    if is_zero:
        return "(zero)"
    return "(negative)" if is_negative else None
