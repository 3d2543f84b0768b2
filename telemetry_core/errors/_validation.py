"""Tell a model what was wrong with its tool call, from a pydantic or jsonschema error. Imports neither."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from .._base import message_of
from ._formatting import shorten

_JSON_TYPES = {
    "NoneType": "null", "none": "null", "bool": "boolean", "int": "integer", "float": "number",
    "str": "string", "list": "array", "tuple": "array", "set": "array", "dict": "object", "model": "object",
    "dataclass": "object",
}  # fmt: skip
_MEMBER = re.compile(r"bool|float|int|str|constrained-\w+|(dict|list|literal|set|tuple|\w+-[\w-]+)\[.*\]")
_OR = "; or "
_MISTYPED = re.compile(r"([a-z]+)_(?:attributes_)?(?:type|parsing|from_float)|(none)_required")


def format_validation_error(tool: str, error: BaseException | Iterable[BaseException]) -> str:
    """A line for each bad argument, from one pydantic or jsonschema error or from all of `iter_errors`."""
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
    """A union gives one detail for each of its members."""
    for path, found in groupby(details, _path):
        here = list(found)
        expected = [name for detail in here if (name := _expected_type(detail["type"]))]
        mistyped = [_mistyped(path, expected, here[0].get("input"))] if expected else []
        yield _OR.join(mistyped + [_pydantic_problem(path, d) for d in here if not _expected_type(d["type"])])


def _path(detail: dict[str, Any]) -> tuple[Any, ...]:
    """Without the steps that name a union's member. One that is first, missing or extra is a parameter's."""
    steps = detail["loc"]
    named = {0, len(steps) - 1} if detail["type"].startswith(("missing", "extra")) else {0}
    return tuple(step for at, step in enumerate(steps) if at in named or not _MEMBER.fullmatch(str(step)))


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
    elif error.context and all(inner.validator == "type" and not inner.path for inner in error.context):
        yield _mistyped(path, [name for inner in error.context for name in _allowed_types(inner)], value)
    elif error.context:
        yield from _from_alternatives(error.context)
    else:
        yield f"{_name(path)}: {error.message}"


def _from_alternatives(errors: list[Any]) -> list[str]:
    """Of anyOf or oneOf. That an optional parameter is not null is no help."""
    telling = (error for error in errors if error.validator_value != "null")
    groups = groupby(telling, lambda error: error.schema_path[0])
    alternatives = [[line for error in group for line in _from_jsonschema(error)] for _, group in groups]
    return alternatives[0] if len(alternatives) == 1 else [_OR.join(map(" and ".join, alternatives))]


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
