"""Copy the host's values into plain data for JSON, within a budget. A bad value spoils only itself.

An object becomes text, but no query is run for it, and nothing is rendered that would only be cut.
"""

from __future__ import annotations

from contextvars import ContextVar
from itertools import islice

from .._base import (
    ARGS,
    MAX_TEXT,
    SHORT,
    clean,
    conceal,
    is_clean,
    message_of,
    peek,
    raise_if_from_signal_handler,
)
from .._base.secrets import holds_a_secret, is_secret_name
from .._base.text import MASK, labels_the_next

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    Ancestors = tuple[int, ...]
    """The id of each collection that a value lies in."""

MAX_DEPTH = 50
MAX_FIELDS = 1_000
MAX_ITEMS = 100_000
MAX_CHARACTERS = 4 * MAX_TEXT

_FEW_ITEMS = 20
_LONGEST_ORDINARY_KEY = 100
_MAX_ORDINARY_KEYS = 4_096
_COLLECTIONS = (dict, list, tuple, set, frozenset)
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
_ordinary_keys: set[str] = set()
"""Keys that have been found to need no cleaning, and to be no secret's name."""


def snapshot_fields(fields: dict[str, Any], copier: Copier | None = None) -> tuple[str, ...]:
    """Turn the values of `fields` into plain data, in place. Returns the keys that were `Safe`.

    A value under a secret's name is masked here, before any sink or the gate sees it, even if it is `Safe`.
    """
    if len(fields) > MAX_FIELDS or not _ordinary_keys.issuperset(fields):
        _clean_keys_and_mask_secrets(fields)
    attested: tuple[str, ...] = ()
    for key, value in fields.items():
        if _is_plain(value):
            continue
        if type(value) is Safe:
            attested += (key,)
        copier = copier or Copier()
        fields[key] = copier.field(value)
    return attested


def _clean_keys_and_mask_secrets(fields: dict[str, Any]) -> None:
    kept = {}
    for key, value in islice(fields.items(), MAX_FIELDS):
        kept[clean(key, SHORT)] = _MASKED if _is_secret(key, value) else value
    if len(fields) > MAX_FIELDS:
        kept["<cut>"] = f"<{len(fields) - MAX_FIELDS} fields cut>"
    fields.clear()
    fields.update(kept)


def _is_secret(name: str, value: Any) -> bool:
    if is_secret_name(name):
        return holds_a_secret(name, value.value if type(value) is Safe else value)
    if len(name) <= _LONGEST_ORDINARY_KEY and name.isidentifier():
        if len(_ordinary_keys) >= _MAX_ORDINARY_KEYS:
            _ordinary_keys.clear()
        _ordinary_keys.add(name)
    return False


def _is_plain(value: object) -> bool:
    """Whether JSON can hold the value just as it is."""
    if type(value) is str:
        return is_clean(value)
    if type(value) is int:
        return value.bit_length() < 64
    if type(value) is float:
        return value - value == 0  # a finite one
    return type(value) is bool or value is None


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
        if type(args[0]) is str or is_tstring(args[0]):
            return repr(clean(message_text(args[0])))
        return message_text(args)[1:-1].removesuffix(",")  # the key's repr(), cut out of that of the tuple
    if args and (show is BaseException.__str__ or (is_tstring(args[0]) and type(show) is _BUILT_IN)):
        return message_text(args[0] if len(args) == 1 else args)
    return render(message_of, error)


_BUILT_IN = type(BaseException.__str__)


class Copier:
    """Copies the fields of an event, or the texts of its exceptions, within one budget for all of them."""

    def __init__(self) -> None:
        self._items = MAX_ITEMS
        self._characters = MAX_CHARACTERS

    def field(self, value: Any) -> Any:
        """However much the earlier fields have taken, a small one is copied whole."""
        if self._items < _FEW_ITEMS:
            self._items = _FEW_ITEMS
        if self._characters < SHORT:
            self._characters = SHORT
        return self._copy(value, ())

    @property
    def longest(self) -> int:
        """How long the next text may be."""
        return MAX_TEXT if self._characters >= MAX_TEXT else max(self._characters, SHORT)

    def text(self, text: str) -> str:
        if not is_clean(text):
            text = conceal(text, self.longest)
        self._characters -= len(text)
        return text

    def texts(self, values: Iterable[Any]) -> list[str]:
        """As many of `values` as the budget allows."""
        self._characters = max(self._characters, SHORT)
        kept = []
        for value in values:
            if self._characters <= 0:
                break
            kept.append(self.text(message_text(value)))
        return kept

    def _copy(self, value: Any, ancestors: Ancestors) -> Any:
        kind = type(value)  # unlike isinstance(), this cannot be answered by a proxy
        try:
            if kind is str:
                return self.text(value)
            if issubclass(kind, _COLLECTIONS):
                return self._collection(value, value, ancestors)
            if _is_plain(value):
                return value
            return self._converted(value, kind, ancestors)
        except Exception as error:
            raise_if_from_signal_handler(error)
            return Rendered(f"<{kind.__name__}: copying raised {type(error).__name__}>")

    def _converted(self, value: Any, kind: type, ancestors: Ancestors) -> Any:
        if kind is Safe:
            return self._copy(value.value, ancestors)
        if issubclass(kind, str):
            text = str.__str__(self.text(value))
            return Rendered(text) if kind is Rendered else text
        if issubclass(kind, int):
            return self._integer(int.__int__(value))
        if issubclass(kind, float):
            number = float.__float__(value)
            return number if _is_plain(number) else repr(number)
        if issubclass(kind, bytes | bytearray):
            return Rendered(self.text(self._bytes(value)))
        if issubclass(kind, BaseException):  # some clients put their request headers in repr()
            return Rendered(self.text(f"{kind.__name__}: {exception_text(value, ARGS(value))}"))
        if not is_cheap(value):
            name = stand_in(value)
            return Rendered(self.text(name)) if name else self._collection(value, contents(value), ancestors)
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

    def _collection(self, owner: object, parts: Any, ancestors: Ancestors) -> Any:
        identity = id(owner)
        if identity in ancestors:
            return Rendered("<cycle>")
        if len(ancestors) >= MAX_DEPTH:
            return Rendered("<deeper levels cut>")
        ancestors += (identity,)
        if isinstance(parts, dict):
            return self._mapping(parts, ancestors)
        return self._sequence(parts, ancestors)

    def _mapping(self, mapping: dict[Any, Any], ancestors: Ancestors) -> dict[str, Any]:
        size = len(mapping)
        copied: dict[str, Any] = {}
        # The list is made in one step, so another thread cannot resize the container under us.
        for key, item in [*islice(mapping.items(), self._items)]:
            if self._items <= 0 or self._characters <= 0:
                break
            self._items -= 1
            if type(key) is not str or key not in _ordinary_keys:
                if not issubclass(type(key), str):
                    key = message_text((key,))[1:-2]  # its repr(), cut out of that of a tuple
                key = str.__str__(self.text(key))
                if _is_secret(key.removeprefix("b'"), item):
                    item = _MASKED
            if key in copied:  # 1 and "1", say
                key = f"{key} <item {len(copied) + 1}>"
            copied[key] = self._copy(item, ancestors)
        if len(copied) < size:
            copied["<cut>"] = f"<{size - len(copied)} items cut>"
        return copied

    def _sequence(self, items: Any, ancestors: Ancestors) -> list[Any]:
        """An item has a name if it is a named tuple's field, or if the item before it gives it one."""
        size, name = len(items), ""
        copied: list[Any] = []
        fields = getattr(type(items), "_fields", ()) if issubclass(type(items), tuple) else ()
        for item in [*islice(items, self._items)]:
            if self._items <= 0 or self._characters <= 0:
                break
            self._items -= 1
            if len(copied) < len(fields):
                name = fields[len(copied)]
            copied.append(_MASKED if name and _is_secret(name, item) else self._copy(item, ancestors))
            name = labels_the_next(item, size)
        if len(copied) < size:
            copied.append(f"<{size - len(copied)} items cut>")
        return copied


_MAX_NESTING = 4
_MAX_PARTS = 10_000
_LOOKS_LIKE_A_LIST = frozenset({"array", "deque", "dict_items", "dict_keys", "dict_values", "UserList"})
_LOOKS_LIKE_A_DICT = frozenset({"ChainMap", "mappingproxy", "UserDict"})
_nesting = ContextVar("telemetry_render_nesting", default=0)


def render(show: Callable[[Any], str], value: object) -> str:
    """`show(value)`, guarded against a `__repr__` or `__str__` that raises or logs its own object."""
    nesting = _nesting.get()
    if nesting >= _MAX_NESTING:
        return f"<{type(value).__name__}>"
    token = _nesting.set(nesting + 1)
    try:
        return show(value)
    except Exception as error:
        raise_if_from_signal_handler(error)
        return f"<{type(value).__name__}: {show.__name__}() raised {type(error).__name__}>"
    finally:
        _nesting.reset(token)


def stand_in(value: Any) -> str | None:
    """A name for an ORM's query or row. Its own `repr()` may go to the database."""
    kind = type(value)
    if any(base.__name__ in ("QuerySet", "BaseQuerySet") for base in kind.__mro__):
        model = vars(value).get("model")
        return f"<{kind.__name__} of {model.__name__}>" if isinstance(model, type) else f"<{kind.__name__}>"
    if type(kind).__name__ == "ModelBase" or "_sa_class_manager" in vars(kind):  # Django, SQLAlchemy
        key = vars(value).get("id")
        return f"<{kind.__name__} id={key}>" if isinstance(key, int | str) else f"<{kind.__name__}>"
    return None


def contents(value: Any) -> Any:
    """What a collection or a record would show in its `repr()`. None for any other object."""
    kind = type(value)  # unlike isinstance(), this cannot be answered by a proxy
    if issubclass(kind, dict | list | tuple | set | frozenset) or kind.__name__ in _LOOKS_LIKE_A_LIST:
        return value
    if kind.__name__ in _LOOKS_LIKE_A_DICT:
        return dict(islice(value.items(), _MAX_PARTS + 1))
    if kind.__name__ in ("SimpleNamespace", "Namespace"):
        return vars(value)
    if _has_its_own_repr(kind):
        return None
    declared = getattr(kind, "__dataclass_fields__", None) or getattr(kind, "__pydantic_fields__", None)
    declared = declared or {field.name: field for field in getattr(kind, "__attrs_attrs__", ())}
    # A field whose `repr` is False or a function may be a secret.
    return {name: getattr(value, name, None) for name, f in declared.items() if f.repr is True} or None


def _has_its_own_repr(kind: type) -> bool:
    """As against one that dataclasses, attrs or pydantic have made for it."""
    name = peek(kind.__repr__, "__code__.co_qualname") or "built_in.__repr__"
    return name.endswith(".__repr__") and name != "BaseModel.__repr__"


def is_cheap(value: object) -> bool:
    """Whether showing `value` stays within the limit on a text, and touches no ORM."""
    found, size = list["Any"]([value]), 0
    try:
        for part in found:
            kind = type(part)
            if issubclass(kind, str | bytes | bytearray):
                size += len(part)
            elif kind not in (int, float, bool, type(None)):
                if stand_in(part) is not None:
                    return False
                inner = (part.args if issubclass(kind, BaseException) else contents(part)) or ()
                found += islice(inner, _MAX_PARTS)
                found += islice(inner.values(), _MAX_PARTS) if isinstance(inner, dict) else ()
            if size > MAX_TEXT or len(found) > _MAX_PARTS:
                return False
    except Exception as error:  # then `render` will find the same fault, and say so
        raise_if_from_signal_handler(error)
    return True


_CONVERSIONS: dict[str, Callable[[object], str]] = {"a": ascii, "r": repr, "s": str}


def is_tstring(value: object) -> bool:
    """Judged by name, because importing `string.templatelib` would slow every program's start."""
    kind = type(value)
    return kind.__name__ == "Template" and kind.__module__ == "string.templatelib"


def text_of(message: Any) -> str:
    """A t-string's rendered text, or `str()` of anything else. What fails becomes a placeholder."""
    if not is_tstring(message):
        return message_of(message)
    return "".join([part if isinstance(part, str) else _formatted(part) for part in message])


def _formatted(interpolation: Any) -> str:
    value = interpolation.value
    try:
        if is_tstring(value):
            value = text_of(value)
        if interpolation.conversion is not None:
            value = _CONVERSIONS[interpolation.conversion](value)
        return format(value, interpolation.format_spec)
    except Exception as error:
        raise_if_from_signal_handler(error)
        return f"<{type(interpolation.value).__name__}: format() raised {type(error).__name__}>"
