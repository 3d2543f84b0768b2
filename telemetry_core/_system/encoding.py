"""JSON and times as the log and the outbox store them. JSON is compact, in UTF-8, with keys in order."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

import msgspec


def timestamp_of(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def from_json(data: bytes) -> Any:
    """Decode one document. Any kind of damage is a ValueError."""
    try:
        return msgspec.json.decode(data)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def _without_subclass(value: object) -> str | int:
    """msgspec knows only the exact types. A subclass's own `__str__` or `__int__` is not asked."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int.__int__(value)
    raise TypeError(f"{type(value).__name__} cannot be stored as JSON")


to_json = msgspec.json.Encoder(enc_hook=_without_subclass).encode
"""Encode plain data. Text must have been through `clean`, since a lone surrogate is a ValueError."""
Fragment = msgspec.Raw
"""Wraps what is encoded already, so that `to_json` copies it into the document."""
