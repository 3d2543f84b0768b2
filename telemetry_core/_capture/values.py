"""Copy values into plain data for JSON, within a budget. A bad value spoils only itself."""

from __future__ import annotations

from itertools import islice

from .._base import ARGS, MAX_TEXT, SHORT, clean, conceal, is_clean, message_of, raise_if_from_signal_handler
from .._base.masking import MASK, labels_the_next, may_have_labels
from .._base.secrets import holds_a_secret, ordinary_names
from .objects import contents, is_cheap, is_tstring, render, stand_in, text_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

MAX_DEPTH = 50
MAX_FIELDS = 1_000
MAX_ITEMS = 100_000
MAX_CHARACTERS = 4 * MAX_TEXT

_FEW_ITEMS = 20
_BEST_AS_STR = frozenset({"datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid"})


class Safe:
    """Attests that a string, number, boolean or None may leave the machine, as a field or as a message.

    `log.error("sync failed", attempt=Safe(2), user=name)` sends `attempt` and keeps `user` local.
    """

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


_MASKED = Rendered(MASK)


def snapshot_fields(fields: dict[str, Any], copier: Copier | None = None) -> tuple[str, ...]:
    """Turn the values of `fields` into plain data, in place. Returns the keys that were `Safe`.

    A value under a secret's name is masked here, before any sink or the gate sees it, even if it is `Safe`.
    """
    attested: tuple[str, ...] = ()
    keys = "".join(fields)
    if len(keys) > SHORT or not keys.isascii():
        kept = {clean(key, SHORT): value for key, value in islice(fields.items(), MAX_FIELDS)}
        if len(fields) > MAX_FIELDS:
            kept["<cut>"] = f"<{len(fields) - MAX_FIELDS} fields cut>"
        fields.clear()
        fields.update(kept)
    for key, value in fields.items():
        if key not in ordinary_names and _is_secret(key, value):
            fields[key] = _MASKED
            continue
        kind = type(value)
        if is_clean(value) if kind is str else kind is bool or value is None or _is_plain_number(value):
            continue
        if kind is Safe:
            attested += (key,)
        copier = copier or Copier()
        fields[key] = copier.field(value)
    return attested


def _is_secret(name: str, value: Any) -> bool:
    return holds_a_secret(name, value.value if type(value) is Safe else value)


def _is_plain_number(value: Any) -> bool:
    if type(value) is int:
        return value.bit_length() < 64
    return type(value) is float and value - value == 0  # a finite one


def are_plain(fields: dict[str, Any]) -> bool:
    """Whether JSON can hold the values as they are, at little cost. URLs in them may still need masking."""
    for key, value in fields.items():
        if key not in ordinary_names and holds_a_secret(key, value):
            return False
        kind = type(value)
        if kind is str:
            if len(value) > SHORT or may_have_labels(value):
                return False
        elif kind is int:
            if value.bit_length() >= 64:
                return False
        elif not (kind is bool or value is None or (kind is float and value - value == 0)):  # a finite one
            return False
    return True


def message_text(message: object) -> str:
    """`str(message)`, or the like at less cost if that would be huge."""
    if type(message) is Safe:
        message = message.value
    if type(message) is str:
        return message
    if is_cheap(message):
        return render(text_of, message)
    if issubclass(type(message), BaseException):
        return exception_text(message, ARGS(message))  # type: ignore[arg-type]
    return str(Copier().field(message))


def exception_text(error: BaseException, args: tuple[Any, ...]) -> str:
    """`str(error)`. Where that would only show the arguments, they are shown as a message is."""
    show = type(error).__str__
    if show is KeyError.__str__ and len(args) == 1:
        is_text = type(args[0]) is str or is_tstring(args[0])
        return repr(clean(message_text(args[0]))) if is_text else message_text(args)[1:-1].removesuffix(",")
    if args and (show is BaseException.__str__ or (is_tstring(args[0]) and type(show) is _BUILT_IN)):
        return message_text(args[0] if len(args) == 1 else args)
    return render(message_of, error)


_BUILT_IN = type(BaseException.__str__)


class Copier:
    """Copies the fields of an event, or the texts of its exceptions, within one budget for all of them."""

    _items = MAX_ITEMS
    _characters = MAX_CHARACTERS
    _ancestors: tuple[int, ...] = ()

    def field(self, value: Any) -> Any:
        """However much the earlier fields have taken, a small one is copied whole."""
        self._items, self._characters = max(self._items, _FEW_ITEMS), max(self._characters, SHORT)
        return self._guarded(value)

    @property
    def longest(self) -> int:
        """How long the next text may be."""
        return min(max(self._characters, SHORT), MAX_TEXT)

    def text(self, text: str) -> str:
        text = conceal(text, self.longest)
        self._characters -= len(text)
        return text

    def texts(self, values: list[Any] | tuple[Any, ...]) -> list[str]:
        self._items, self._characters = max(self._items, _FEW_ITEMS), max(self._characters, SHORT)
        return [self.text(message_text(value)) for value in self._affordable(values)]

    def _guarded(self, value: Any) -> Any:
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
            text = str.__str__(self.text(value))
            return Rendered(text) if kind is Rendered else text
        if issubclass(kind, int):
            return self._integer(int.__int__(value))
        if issubclass(kind, float):
            number = float.__float__(value)
            return number if number - number == 0 else repr(number)
        if kind is Safe:
            return self._copy(value.value)
        if issubclass(kind, dict | list | tuple | set | frozenset):
            return self._container(value, value)
        if issubclass(kind, bytes | bytearray):
            return Rendered(self.text(self._bytes(value)))
        if issubclass(kind, BaseException):  # some clients put their request headers in repr()
            return Rendered(self.text(f"{kind.__name__}: {exception_text(value, ARGS(value))}"))
        if not is_cheap(value):
            name = stand_in(value)
            return Rendered(self.text(name)) if name else self._container(value, contents(value))
        show = str if kind.__module__.partition(".")[0] in _BEST_AS_STR else repr
        return Rendered(self.text(render(show, value)))

    def _bytes(self, data: bytes) -> str:
        half = self.longest // 10  # a byte can take four characters
        if len(data) <= 2 * half:
            return render(repr, data)
        return f"{data[:half]!r}<{len(data) - 2 * half} bytes cut>{data[-half:]!r}"

    def _integer(self, number: int) -> int | str:
        bits = number.bit_length()
        if bits < 64:
            return number
        # Python refuses to write more than 4,300 digits.
        return self.text(str(number)) if bits < 14_000 else f"<int of {bits} bits>"

    def _container(self, owner: object, parts: Any) -> Any:
        if id(owner) in self._ancestors:
            return Rendered("<cycle>")
        if len(self._ancestors) >= MAX_DEPTH:
            return Rendered("<deeper levels cut>")
        self._ancestors += (id(owner),)
        try:
            if isinstance(parts, dict):
                return self._mapping(parts)
            size, copied = len(parts), self._sequence(parts)
            return copied if len(copied) >= size else [*copied, f"<{size - len(copied)} items cut>"]
        finally:
            self._ancestors = self._ancestors[:-1]

    def _sequence(self, items: Any) -> list[Any]:
        """An item has a name if it is a named tuple's field, or if the item before it gives it one."""
        size, copied, name = len(items), [], ""
        fields = getattr(type(items), "_fields", ()) if issubclass(type(items), tuple) else ()
        for index, item in enumerate(self._affordable(items)):
            if index < len(fields):
                name = fields[index]
            copied.append(_MASKED if name and _is_secret(name, item) else self._guarded(item))
            name = labels_the_next(item, size)
        return copied

    def _mapping(self, mapping: dict[Any, Any]) -> dict[str, Any]:
        size, copied = len(mapping), dict[str, "Any"]()
        for key, item in self._affordable(mapping.items()):
            name = str.__str__(self.text(key if issubclass(type(key), str) else message_text((key,))[1:-2]))
            is_secret = _is_secret(name.removeprefix("b'"), item)
            if name in copied:  # 1 and "1", say
                name = f"{name} <item {len(copied) + 1}>"
            copied[name] = _MASKED if is_secret else self._guarded(item)
        if len(copied) < size:
            copied["<cut>"] = f"<{size - len(copied)} items cut>"
        return copied

    def _affordable(self, items: Iterable[Any]) -> Iterable[Any]:
        # list() copies in one step, so another thread cannot resize the container under us.
        for item in list(islice(items, max(self._items, 0))):
            if self._items <= 0 or self._characters <= 0:
                return
            self._items -= 1
            yield item
