"""How long a server asks its client to wait."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime


def retry_after(headers: Mapping[str, str], now: float | None = None) -> float | None:
    """The wait in seconds that a response asks for, or None. Junk is ignored."""
    lowered = {name.lower(): value for name, value in headers.items()}
    if (precise := from_milliseconds(lowered.get("retry-after-ms"))) is not None:
        return precise
    value = lowered.get("retry-after", "")
    if (stated := seconds(value)) is not None:
        return stated
    try:
        date = parsedate_to_datetime(value)
        moment = date.replace(tzinfo=date.tzinfo or UTC).timestamp()  # the asctime form has no zone
    except (ValueError, OverflowError):
        return None
    return max(moment - (time.time() if now is None else now), 0.0)


def from_milliseconds(value: object) -> float | None:
    return None if (number := seconds(value)) is None else number / 1000


def seconds(value: object) -> float | None:
    """`value` as a finite number that is not negative, or None."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and number >= 0 else None
