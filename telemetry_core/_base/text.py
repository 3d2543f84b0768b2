"""Make text fit to store and to print."""

from __future__ import annotations

from .masking import mask_credentials, mask_labelled, may_have_labels

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

MAX_TEXT = 1_000_000
SHORT = 1_000
"""A text of this length is kept whole, even when an event's budget is spent."""

_MARGIN = 4_000
"""The mask reads this far past a cut, so that it still knows a credential that the cut runs through."""
_CONTROLS = (*range(0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _CONTROLS if chr(code) not in "\n\t"}


def clean(text: str, limit: int = MAX_TEXT) -> str:
    """`text` with URL credentials masked, valid as UTF-8, and cut in the middle past `limit`."""
    return _fit(text, limit, mask_credentials)


def conceal(text: str, limit: int = MAX_TEXT) -> str:
    """Like `clean`, for the host's data: a labelled secret, as in `password=hunter2`, is masked too."""
    return _fit(text, limit, _mask_secrets)


def _mask_secrets(text: str) -> str:
    return mask_labelled(mask_credentials(text))


def _fit(text: str, limit: int, mask: Callable[[str], str]) -> str:
    if len(text) > limit:
        half = limit // 2
        head, tail = mask(text[: half + _MARGIN]), mask(text[-half - _MARGIN :])
        text = f"{head[:half]}<{len(text) - 2 * half} characters cut>{tail[-half:]}"
    else:
        text = mask(text)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def is_clean(text: str) -> bool:
    """A quick test for the commonest texts, which `conceal` would leave as they are."""
    if len(text) > SHORT or "=" in text or "@" in text:
        return False
    if (":" in text or "'" in text or '"' in text or "--" in text) and may_have_labels(text):
        return False
    return text.isascii() or text.isprintable()


def ends_of(text: str, limit: int = MAX_TEXT) -> str:
    """`text` without its middle if it is past `limit`, and otherwise untouched."""
    return text if len(text) <= limit else text[: limit // 2] + text[-limit // 2 :]


def printable(text: str) -> str:
    """`text` with every character that would steer a terminal spelled out."""
    return text.translate(_ESCAPES)
