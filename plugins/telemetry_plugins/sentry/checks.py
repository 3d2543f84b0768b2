"""Checks for the single values that we take from sentry-sdk. Each gives None for a value that fails."""

import re
from collections.abc import Collection
from datetime import datetime

_HEX = re.compile("[0-9a-f]+")
_YEAR_2100 = 4_102_444_800


def long_id(value: object) -> str | None:
    """The id of an event or a trace."""
    return _hex(value, 32)


def short_id(value: object) -> str | None:
    """The id of a span."""
    return _hex(value, 16)


def timestamp(value: object) -> float | None:
    """Seconds since 1970, from a number or from ISO text."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value).timestamp()
        except (ValueError, OverflowError):
            return None
    return float(value) if isinstance(value, int | float) and 0 < value < _YEAR_2100 else None


def rate(value: object) -> float | None:
    """A number from 0 to 1, which may come as text."""
    try:
        number = float(str(value))
    except ValueError:
        return None
    return number if 0 <= number <= 1 else None


def one_of(words: Collection[str], value: object) -> str | None:
    return value if isinstance(value, str) and value in words else None


def _hex(value: object, length: int) -> str | None:
    return value if isinstance(value, str) and len(value) == length and _HEX.fullmatch(value) else None
