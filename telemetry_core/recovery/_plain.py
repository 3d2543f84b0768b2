"""The SDKs' objects as plain data, spelled as the APIs spell it."""

from typing import Any

Entry = dict[str, Any]


def as_plain(entry: Any) -> Any:
    """The SDKs' messages, blocks and calls are pydantic models. An entry that has none is returned itself."""
    if hasattr(entry, "model_dump"):
        options = {"mode": "json", "by_alias": True}
        return _joined(
            entry.model_dump(**options, exclude_none=True), entry.model_dump(**options, exclude_unset=True)
        )
    for key in ("content", "tool_calls") if isinstance(entry, dict) else ():
        if isinstance(items := entry.get(key), list) and not all(isinstance(item, dict) for item in items):
            entry = entry | {key: list(map(as_plain, items))}
    return entry


def without(entry: Entry, *keys: str) -> Entry:
    return {key: value for key, value in entry.items() if key not in keys}


def _joined(filled: Any, given: Any) -> Any:
    """Defaults that are not null, and the nulls that were given: the APIs require some, such as a title."""
    if isinstance(filled, dict) and isinstance(given, dict):
        return given | {key: _joined(value, given.get(key)) for key, value in filled.items()}
    if isinstance(filled, list) and isinstance(given, list) and len(filled) == len(given):
        return list(map(_joined, filled, given))
    return filled
