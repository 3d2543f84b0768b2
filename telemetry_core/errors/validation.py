"""Tell a model what was wrong with its tool call, from a pydantic or jsonschema error. Imports neither."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from .formatting import shorten
from .inspection import message_of

_JSON_TYPES = {
    "NoneType": "null", "none": "null", "bool": "boolean", "int": "integer", "float": "number",
    "str": "string", "list": "array", "tuple": "array", "set": "array", "dict": "object", "model": "object",
    "dataclass": "object",
}  # fmt: skip
_MEMBER = re.compile(r"bool|float|int|str|constrained-\w+|[\w-]+\[.*\]")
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
        yield from _from_pydantic(error.errors())
    else:
        yield message_of(error)


def _from_pydantic(details: list[dict[str, Any]]) -> Iterator[str]:
    """A union gives one detail for each of its members, with the member's type as a step of the path."""
    paths = ((tuple(s for s in d["loc"] if not _MEMBER.fullmatch(str(s))), d) for d in details)
    for path, pairs in groupby(paths, itemgetter(0)):
        here = [detail for _, detail in pairs]
        if all(expected := [_expected_type(detail["type"]) for detail in here]):
            yield _mistyped(path, expected, here[0].get("input"))
        else:
            yield from (_pydantic_problem(path, d) for d in here if not _expected_type(d["type"]))


def _expected_type(kind: str) -> str:
    """Empty unless it is one of JSON's. A malformed URL is a string as it should be."""
    name = (match[1] or match[2]) if (match := _MISTYPED.fullmatch(kind)) else ""
    return name if name == "string" else _JSON_TYPES.get(name, "")


def _pydantic_problem(path: tuple[Any, ...], detail: dict[str, Any]) -> str:
    if detail["type"].startswith("missing"):
        return _missing(path)
    if detail["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return _unexpected(path)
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
        yield _mistyped(path, _allowed_types(error), value)
    elif error.context:  # the alternatives of anyOf or oneOf; those of the right type know best what is wrong
        if closer := [inner for inner in error.context if inner.validator != "type" or inner.relative_path]:
            yield from (line for inner in closer for line in _from_jsonschema(inner))
        else:
            yield _mistyped(path, [name for inner in error.context for name in _allowed_types(inner)], value)
    else:
        yield f"{_name(path)}: {error.message}"


def _allowed_types(error: Any) -> list[str]:
    return [error.validator_value] if isinstance(error.validator_value, str) else list(error.validator_value)


def _missing(path: tuple[Any, ...]) -> str:
    return f"{_name(path)} is required but missing"


def _unexpected(path: tuple[Any, ...]) -> str:
    return f"{_name(path)} is not a parameter of this tool"


def _mistyped(path: tuple[Any, ...], expected: list[str], value: object) -> str:
    received, allowed = type(value).__name__, " or ".join(dict.fromkeys(expected))
    return f"{_name(path)} should be {allowed}, but is {_JSON_TYPES.get(received, received)}"


def _name(path: tuple[Any, ...]) -> str:
    dotted = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
    return f"`{dotted}`" if dotted else "the input"
