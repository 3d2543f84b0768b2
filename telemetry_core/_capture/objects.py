"""Turn the host's objects into text, without running a query or rendering what would only be cut."""

from __future__ import annotations

from contextvars import ContextVar
from itertools import islice

from .._base import MAX_TEXT, message_of, peek, raise_if_from_signal_handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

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
