"""Build a record from a TOML table, with errors that name the file, the key and the fix.

msgspec converts and checks each value. This module walks the tables and lists around them, for two reasons.
Any string may be written as `{ env = "NAME" }`. And msgspec's errors may quote a value, which ours never do,
since it could be a key or a password.
"""

import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from enum import EnumType
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec

from .._base import InvalidOptions

T = TypeVar("T")

_UNSET = object()  # a setting that names an empty variable counts as left out
_LISTS = (tuple, list, set, frozenset, Sequence)
_TABLES = (dict, Mapping)
_WORDS: dict[object, str] = {
    int: "a whole number",
    float: "a number",
    str: "a string",
    Path: "a path",
    **dict.fromkeys(_LISTS, "a list"),
    **dict.fromkeys(_TABLES, "a table"),
}


def build(cls: type[T], table: Any, source: str, prefix: str = "", /, **defaults: Any) -> T:
    """Make a dataclass, attrs class or Struct of `table`. Errors name `source`, and `prefix` before a key."""
    table = _convert(table, Mapping[str, Any], source, prefix.rstrip(".") or "the config")
    fields = inspect.signature(cls).parameters
    for key in table:
        if key not in fields:
            advice = did_you_mean(key, fields)
            if prefix and not nearest(key, fields, cutoff=0.8):  # a line added to a file is in its last table
                advice += " If it is a top-level setting, write it above the first [table]."
            raise InvalidOptions(f"{source}: unknown key '{prefix}{key}'. {advice}")
    hints = get_type_hints(cls, include_extras=True) if table else {}
    given = {key: _convert(value, hints[key], source, prefix + key) for key, value in table.items()}
    values = defaults | _set_only(given)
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
    if not names:
        return "None is valid here."
    return f"Did you mean '{nearest(name, names)}'? Valid: {', '.join(names)}."


def _explain(error: ValueError, prefix: str) -> str:
    text = str(error.args[0] if error.args else error)  # attrs' validators add further arguments
    return f"'{prefix}{text[1:]}" if text.startswith("'") else f"{prefix[:-1]}: {text}".removeprefix(": ")


def _set_only(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not _UNSET}


def _convert(value: Any, hint: Any, source: str, key: str) -> Any:
    """The value as the type `hint`, or as the first member of that union which takes it."""
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if value is None and NoneType in members:
        return None
    members = tuple(member for member in members if member is not NoneType) or members
    # A switch such as `remote` is no string setting: an unset variable must not turn it on.
    if isinstance(value, Mapping) and any(map(_is_text, members)) and bool not in members:
        if value.keys() == {"env"} and isinstance(value["env"], str):
            value = variable(value["env"])
            if not value:
                return _UNSET
        elif len(members) == 1:
            raise InvalidOptions(f"{source}: '{key}' must be a string, or {{ env = \"NAME\" }}")
    if len(members) == 1:
        return _convert_to(members[0], value, source, key)
    for member in members:
        with suppress(InvalidOptions):
            return _convert_to(member, value, source, key)
    raise InvalidOptions(f"{source}: '{key}' must be {_in_words(*members)}")


def _convert_to(hint: Any, value: Any, source: str, key: str) -> Any:
    """As `_convert`, for a type that is no union."""
    kind, arguments = get_origin(hint) or hint, get_args(hint)
    if _is_record(kind):
        return build(kind, value, source, f"{key}.")
    if kind is Path and isinstance(value, str | os.PathLike):
        return Path(os.path.expanduser(value))
    if kind is Annotated:
        value = _convert(value, arguments[0], source, key)
        if value is _UNSET:
            return value
    elif kind in _LISTS and arguments and isinstance(value, list | tuple):
        is_fixed = kind is tuple and ... not in arguments
        hints = arguments if is_fixed else arguments[:1] * len(value)
        if len(hints) != len(value):
            raise InvalidOptions(f"{source}: '{key}' must be a list of {len(hints)}")
        items = [_convert(item, hints[i], source, f"{key}[{i}]") for i, item in enumerate(value)]
        value, hint = [item for item in items if item is not _UNSET], kind
    elif kind in _TABLES and arguments and isinstance(value, Mapping):
        table = {str(k): _convert(item, arguments[1], source, f"{key}.{k}") for k, item in value.items()}
        value, hint = _set_only(table), dict[arguments[0], Any]  # type: ignore[valid-type]
    try:
        return msgspec.convert(value, hint, str_keys=kind in _TABLES)
    except TypeError:  # a type that cannot be checked, such as a protocol
        return value
    except ValueError as error:
        if choices := _choices(hint):
            problem = f"wrong value for '{key}'. {did_you_mean(str(value), map(str, choices))}"
        elif kind is Annotated:  # the type fits, so this only states a limit
            problem = f"wrong value for '{key}'. {error}"
        else:
            problem = f"'{key}' must be {_in_words(hint)}, not {type(value).__name__}"
    raise InvalidOptions(f"{source}: {problem}")  # out here, so that msgspec's error is not its context


def _is_record(kind: object) -> bool:
    return any(
        hasattr(kind, mark) for mark in ("__struct_fields__", "__attrs_attrs__", "__dataclass_fields__")
    )


def _is_text(hint: Any) -> bool:
    if get_origin(hint) is Annotated:
        return _is_text(get_args(hint)[0])
    return hint in (str, Path) or any(isinstance(choice, str) for choice in _choices(hint))


def _choices(hint: Any) -> Sequence[object]:
    """The values that an enum or a `Literal` allows. Any other type has none."""
    if isinstance(hint, EnumType):
        return [member.value for member in hint.__members__.values()]  # type: ignore[var-annotated]
    return get_args(hint) if get_origin(hint) is Literal else ()


def _in_words(*hints: Any) -> str:
    """What the types take, as in `true, false or "ask"`."""
    words: list[str] = []
    for hint in hints:
        kind = get_origin(hint) or hint
        if kind is bool:
            words += ["true", "false"]
        elif choices := _choices(hint):
            words += [repr(choice).replace("'", '"') for choice in choices]
        elif _is_record(kind):
            words.append("a table")
        else:
            words.append(_WORDS.get(kind) or f"a valid {getattr(kind, '__name__', kind)}")
    return " or ".join(filter(None, (", ".join(words[:-1]), words[-1])))
