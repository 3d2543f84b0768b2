"""Build a record from a TOML table, with errors that name the file, the key and the fix."""

from __future__ import annotations

import inspect
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from .._base import InvalidOptions

T = TypeVar("T")

_UNSET = object()  # a setting that names an empty variable counts as left out
_WORDS: dict[object, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a string",
    Path: "a path",
    tuple: "a list",
    list: "a list",
    Mapping: "a table",
    dict: "a table",
}


def build(cls: type[T], table: object, source: str, prefix: str = "", /, **defaults: Any) -> T:
    """Values are never quoted in an error: one of them may be a key or a password."""
    table = _convert(table, Mapping[str, Any], source, prefix.rstrip(".") or "the config")
    assert isinstance(table, dict)
    fields = inspect.signature(cls).parameters
    for key in table:
        if key not in fields:
            raise InvalidOptions(f"{source}: unknown key '{prefix}{key}'. {_advice(key, fields, prefix)}")
    hints = get_type_hints(cls) if table else {}
    values = defaults | _set_only(
        {key: _convert(value, hints[key], source, prefix + key) for key, value in table.items()}
    )
    for name, field in fields.items():
        if field.default is field.empty and name not in values:
            raise InvalidOptions(f"{source}: '{prefix}{name}' is required")
    try:
        return cls(**values)
    except ValueError as error:
        raise InvalidOptions(f"{source}: {_explain(error, prefix)}") from None


def variable(name: str) -> str:
    value = os.environ.get(name, "").strip()
    return value[1:-1].strip() if value.startswith(("'", '"')) and value[1:].endswith(value[0]) else value


def require_positive(record: object, *names: str) -> None:
    for name in names:
        if not getattr(record, name) > 0:
            raise ValueError(f"'{name}' must be > 0")


def nearest(name: str, valid: Iterable[str], cutoff: float = 0.0) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(name.lower(), sorted(valid), n=1, cutoff=cutoff)), None)


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    names = sorted(valid)
    return (
        f"Did you mean '{nearest(name, names)}'? Valid: {', '.join(names)}."
        if names
        else "None is valid here."
    )


def _advice(unknown_key: str, valid: Collection[str], prefix: str) -> str:
    advice = did_you_mean(unknown_key, valid)
    if prefix and not nearest(
        unknown_key, valid, cutoff=0.8
    ):  # a line added to a file lands in its last table
        advice += " If it is a top-level setting, write it above the first [table]."
    return advice


def _explain(error: ValueError, prefix: str) -> str:
    text = str(error.args[0] if error.args else error)  # attrs' validators add further arguments
    return f"'{prefix}{text[1:]}" if text.startswith("'") else f"{prefix[:-1]}: {text}".removeprefix(": ")


def _set_only(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not _UNSET}


def _convert(value: Any, hint: Any, source: str, key: str) -> Any:
    kind, arguments = get_origin(hint) or hint, get_args(hint)
    if kind is UnionType and len(arguments) == 2 and arguments[1] is NoneType:
        return None if value is None else _convert(value, arguments[0], source, key)
    if kind in (str, Path, Literal) and isinstance(value, Mapping):
        if value.keys() != {"env"} or not isinstance(value["env"], str):
            raise InvalidOptions(f"{source}: '{key}' must be a string, or {{ env = \"NAME\" }}")
        if not (value := variable(value["env"])):
            return _UNSET
    if kind is Literal and value not in arguments:
        raise InvalidOptions(
            f"{source}: wrong value for '{key}'. {did_you_mean(str(value), map(str, arguments))}"
        )
    if any(hasattr(kind, mark) for mark in ("__struct_fields__", "__attrs_attrs__", "__dataclass_fields__")):
        return build(kind, value, source, f"{key}.")
    if kind in (tuple, list) and isinstance(value, list | tuple):
        item_hint = arguments[0] if arguments else Any
        items = (_convert(item, item_hint, source, f"{key}[{i}]") for i, item in enumerate(value))
        return kind(item for item in items if item is not _UNSET)
    if kind in (Mapping, dict) and isinstance(value, Mapping):
        item_hint = arguments[1] if arguments else Any
        return _set_only(
            {str(k): _convert(item, item_hint, source, f"{key}.{k}") for k, item in value.items()}
        )
    if kind is Path and isinstance(value, str | os.PathLike):
        return Path(os.path.expanduser(value))
    if kind is float and type(value) is int:
        return float(value)
    expected = _WORDS.get(kind)
    if expected is None or (isinstance(value, kind) and (kind is bool or not isinstance(value, bool))):
        return value
    raise InvalidOptions(f"{source}: '{key}' must be {expected}, not {type(value).__name__}")
