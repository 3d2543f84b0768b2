"""Turn a t-string (Python 3.14 and later) into the text that the same f-string would give."""

from __future__ import annotations

from .inspection import message_of, raise_if_from_signal_handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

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
