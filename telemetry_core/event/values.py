"""Copy field values into plain data that JSON can hold. A bad value spoils only itself."""

from __future__ import annotations

from contextvars import ContextVar

from ..errors.inspection import message_of, raise_if_from_signal_handler
from .text import MAX_TEXT, clean

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

MAX_DEPTH = 50
MAX_ITEMS = 100_000
MAX_CHARACTERS = 4 * MAX_TEXT

_MAX_RENDER_NESTING = 4
_BEST_AS_STR = frozenset({"datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid"})
_render_nesting = ContextVar("telemetry_render_nesting", default=0)


class Safe:
    """Attests that a string, number, boolean or None may leave the machine."""

    __slots__ = ("value",)

    def __init__(self, value: str | float | None) -> None:
        self.value = value

    def __str__(self) -> str:
        return str(self.value)

    def __repr__(self) -> str:
        return f"Safe({self.value!r})"


class Rendered(str):
    """Text that stands in for an object. It never leaves, even under a safe key."""

    __slots__ = ()


def snapshot_fields(fields: dict[str, Any]) -> tuple[str, ...]:
    """Turn the values of `fields` into plain data, in place. Returns the keys that were `Safe`."""
    attested: tuple[str, ...] = ()
    if not "".join(fields).isascii():
        cleaned = {clean(key): value for key, value in fields.items()}
        fields.clear()
        fields.update(cleaned)
    for key, value in fields.items():
        # Every log call passes here, so the commonest values are let through without a call.
        kind = type(value)
        if kind is str:
            if value.isascii() and "=" not in value and "@" not in value and len(value) < MAX_TEXT:
                continue
        elif kind is int:
            if -(2**63) <= value < 2**63:
                continue
        elif (kind is float and value - value == 0) or kind is bool or value is None:
            continue
        elif kind is Safe:
            attested += (key,)
        fields[key] = _Copier().copy(value)
    return attested


def render(show: Callable[[Any], str], value: object) -> str:
    """`show(value)`, guarded against a `__repr__` or `__str__` that raises or logs its own object."""
    nesting = _render_nesting.get()
    if nesting >= _MAX_RENDER_NESTING:
        return f"<{type(value).__name__}>"
    token = _render_nesting.set(nesting + 1)
    try:
        return show(value)
    except Exception as error:
        raise_if_from_signal_handler(error)
        return f"<{type(value).__name__}: {show.__name__}() raised {type(error).__name__}>"
    finally:
        _render_nesting.reset(token)


class _Copier:
    """Copies one field, within that field's budget of items and characters."""

    def __init__(self) -> None:
        self._items = MAX_ITEMS
        self._characters = MAX_CHARACTERS
        self._ancestors: list[int] = []

    def copy(self, value: Any) -> Any:
        try:
            return self._copy(value)
        except Exception as error:
            raise_if_from_signal_handler(error)
            return Rendered(f"<{type(value).__name__}: copying raised {type(error).__name__}>")

    def _copy(self, value: Any) -> Any:
        kind = type(value)  # unlike isinstance(), this cannot be answered by a proxy
        if value is None or kind is bool:
            return value
        if issubclass(kind, str):
            text = self._text(str.__str__(value))
            return Rendered(text) if kind is Rendered else text
        if issubclass(kind, int):
            return self._integer(int.__int__(value))
        if issubclass(kind, float):
            number = float.__float__(value)
            return number if number - number == 0 else repr(number)
        if kind is Safe:
            return self._copy(value.value)
        if issubclass(kind, dict | list | tuple | set | frozenset):
            return self._container(value)
        if issubclass(kind, BaseException):  # some clients put their request headers in repr()
            return Rendered(self._text(f"{kind.__name__}: {render(message_of, value)}"))
        show = str if kind.__module__.partition(".")[0] in _BEST_AS_STR else repr
        return Rendered(self._text(render(show, value)))

    def _text(self, text: str) -> str:
        text = clean(text)
        self._characters -= len(text)
        return text

    def _integer(self, number: int) -> int | str:
        bits = number.bit_length()
        if bits < 64:
            return number
        # Python refuses to write more than 4,300 digits.
        return self._text(str(number)) if bits < 14_000 else f"<int of {bits} bits>"

    def _container(self, value: Any) -> Any:
        if id(value) in self._ancestors:
            return Rendered("<cycle>")
        if len(self._ancestors) >= MAX_DEPTH:
            return Rendered("<deeper levels cut>")
        self._ancestors.append(id(value))
        try:
            # list() copies in one step, so another thread cannot resize the container under us.
            if isinstance(value, dict):
                return self._mapping(list(value.items()))
            items = list(value)
            copied = [self.copy(item) for item in self._affordable(items)]
            if len(copied) < len(items):
                copied.append(f"<{len(items) - len(copied)} items cut>")
            return copied
        finally:
            self._ancestors.pop()

    def _mapping(self, items: list[tuple[Any, Any]]) -> dict[str, Any]:
        copied: dict[str, Any] = {}
        for key, item in self._affordable(items):
            name = self._text(str.__str__(key if isinstance(key, str) else render(repr, key)))
            if name in copied:  # 1 and "1", say
                name = f"{name} <item {len(copied) + 1}>"
            copied[name] = self.copy(item)
        if len(copied) < len(items):
            copied["<cut>"] = f"<{len(items) - len(copied)} items cut>"
        return copied

    def _affordable(self, items: list[Any]) -> Iterable[Any]:
        for item in items:
            if self._items <= 0 or self._characters <= 0:
                return
            self._items -= 1
            yield item
