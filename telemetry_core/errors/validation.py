"""Tell a model what was wrong with its tool call, from a pydantic or jsonschema error. Imports neither."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from .formatting import shorten
from .inspection import message_of

_JSON_TYPES = {
    "NoneType": "null", "none": "null", "bool": "boolean", "int": "integer", "float": "number",
    "str": "string", "list": "array", "tuple": "array", "set": "array", "dict": "object", "model": "object",
    "dataclass": "object",
}  # fmt: skip
_MISTYPED = re.compile(r"([a-z]+)_(?:attributes_)?(?:type|parsing|from_float)|(none)_required")


def format_validation_error(tool: str, error: BaseException | Iterable[BaseException]) -> str:
    """Also takes several errors, as jsonschema's `iter_errors` gives them."""
    errors = [error] if isinstance(error, BaseException) else error
    problems = dict.fromkeys(line for each in errors for line in _problems(each))
    return shorten("\n- ".join([f"The call to {tool} has invalid arguments:", *problems]))


def _problems(error: Any) -> Iterator[str]:
    if hasattr(error, "validator_value"):
        yield from _from_jsonschema(error)
    elif callable(getattr(error, "errors", None)):
        yield from map(_from_pydantic, error.errors())
    else:
        yield message_of(error)


def _from_pydantic(detail: dict[str, Any]) -> str:
    kind, path = detail["type"], detail["loc"]
    if kind.startswith("missing"):
        return _missing(path)
    if kind in ("extra_forbidden", "unexpected_keyword_argument"):
        return _unexpected(path)
    if match := _MISTYPED.fullmatch(kind):
        expected = match[1] or match[2]
        return _mistyped(path, _JSON_TYPES.get(expected, expected), detail.get("input"))
    return f"{_name(path)}: {detail['msg']}"


def _from_jsonschema(error: Any) -> Iterator[str]:
    path, rule, value = tuple(error.absolute_path), error.validator_value, error.instance
    if error.validator == "required" and isinstance(rule, list):
        yield from (_missing((*path, name)) for name in rule if name not in value)
    elif error.validator == "additionalProperties":
        named, patterns = error.schema.get("properties", ()), error.schema.get("patternProperties", ())
        extra = (key for key in value if key not in named and not any(re.search(p, key) for p in patterns))
        yield from (_unexpected((*path, key)) for key in extra)
    elif error.validator == "type":
        yield _mistyped(path, rule if isinstance(rule, str) else " or ".join(rule), value)
    else:
        yield f"{_name(path)}: {error.message}"


def _missing(path: tuple[Any, ...]) -> str:
    return f"{_name(path)} is required but missing"


def _unexpected(path: tuple[Any, ...]) -> str:
    return f"{_name(path)} is not a parameter of this tool"


def _mistyped(path: tuple[Any, ...], expected: str, value: object) -> str:
    received = type(value).__name__
    return f"{_name(path)} should be {expected}, but is {_JSON_TYPES.get(received, received)}"


def _name(path: tuple[Any, ...]) -> str:
    dotted = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
    return f"`{dotted}`" if dotted else "the input"
