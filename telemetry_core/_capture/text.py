"""Make text fit to store and to print."""

from __future__ import annotations

from .credentials import mask_credentials

MAX_TEXT = 1_000_000
SHORT = 1_000
"""A text of this length is kept whole, even when an event's budget is spent."""

_MARGIN = 4_000
"""The mask reads this far past a cut, so that it still knows a credential that the cut runs through."""
_CONTROLS = (*range(0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _CONTROLS if chr(code) not in "\n\t"}


def clean(text: str, limit: int = MAX_TEXT) -> str:
    """`text` with URL credentials masked, valid as UTF-8, and cut in the middle past `limit`."""
    if len(text) > limit:
        half = limit // 2
        head, tail = mask_credentials(text[: half + _MARGIN]), mask_credentials(text[-half - _MARGIN :])
        text = f"{head[:half]}<{len(text) - 2 * half} characters cut>{tail[-half:]}"
    elif "=" in text or "@" in text:
        text = mask_credentials(text)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def is_clean(text: str) -> bool:
    """A quick test for the commonest texts, which `clean` would leave as they are."""
    return (
        len(text) <= SHORT and "=" not in text and "@" not in text and (text.isascii() or text.isprintable())
    )


def ends_of(text: str, limit: int = MAX_TEXT) -> str:
    """`text` without its middle if it is past `limit`, and otherwise untouched."""
    return text if len(text) <= limit else text[: limit // 2] + text[-limit // 2 :]


def printable(text: str) -> str:
    """`text` with every character that would steer a terminal spelled out."""
    return text.translate(_ESCAPES)
