"""Errors as short text, for an end user, a terminal or a model's tool result.

Validation errors are read by their attributes, so neither pydantic nor jsonschema is imported.
"""

import math
import re
import traceback
from collections.abc import Iterable, Iterator
from itertools import groupby
from subprocess import CalledProcessError
from typing import Any

from .._base import ShellError, is_abort, message_of, to_exception
from . import messages
from ._classification import Failure, classify, is_image_too_large
from ._codes import Action
from .messages import Message, Wording

MAX_LENGTH = 10_000

_BY_ACTION = {
    Action.ABORT: messages.INTERRUPTED,
    Action.WAIT: messages.RATE_LIMITED,
    Action.BACK_OFF: messages.UNAVAILABLE,
    Action.OVERLOADED: messages.REPEATED_OVERLOAD,
    Action.CHECK_OUTCOME: messages.OUTCOME_UNKNOWN,
    Action.NEW_TOKEN: messages.TOKEN_EXPIRED,
    Action.LOG_IN: messages.NOT_LOGGED_IN,
    Action.PLAN_LIMIT: messages.PLAN_LIMIT,
    Action.DEVELOPER: messages.UNAVAILABLE,
    Action.QUOTA: messages.QUOTA_SPENT,
    Action.TOP_UP: messages.LOW_CREDIT,
    Action.ENABLE: messages.NOT_ALLOWED,
    Action.SHRINK: messages.REQUEST_TOO_LARGE,
    Action.COMPACT: messages.PROMPT_TOO_LONG,
    Action.FEWER_TOKENS: messages.PROMPT_TOO_LONG,
    Action.START_ANEW: messages.SESSION_ARCHIVED,
    Action.FIX: messages.REQUEST_REFUSED,
}
_PLAIN_URL = re.compile(r"https://[!-~]{1,300}")
_JSON_TYPES = {
    "NoneType": "null", "none": "null", "bool": "boolean", "int": "integer", "float": "number",
    "str": "string", "list": "array", "tuple": "array", "set": "array", "dict": "object", "model": "object",
    "dataclass": "object", "string": "string",
}  # fmt: skip
_MEMBER = re.compile(r"bool|float|int|str|constrained-\w+|(dict|list|literal|set|tuple|\w+-[\w-]+)\[.*\]")
_OR = "; or "
_MISTYPED = re.compile(r"([a-z]+)_(?:attributes_)?(?:type|parsing|from_float)|(none)_required")


def user_message(
    error: BaseException, interactive: bool | None = None, wording: Wording | None = None
) -> str:
    """What went wrong and what to do, for an end user. Of the server's words it quotes only an upgrade link.

    `interactive` picks advice for a prompt or for a headless job; by default, whether stdin is a terminal.
    `wording` replaces texts of `errors.messages` by name, as in `{"NOT_LOGGED_IN": "Run myapp login."}`.
    """
    failure = classify(error)
    parts = [message_for(failure).text(interactive, wording)]
    if failure.action is Action.PLAN_LIMIT:
        if failure.retry_after is not None:
            wait = messages.WAIT.text(interactive, wording)
            parts.append(wait.replace("{seconds}", str(math.ceil(failure.retry_after))))
        if isinstance(url := failure.detail.get("upgradeUrl"), str) and _PLAIN_URL.fullmatch(url):
            parts.append(messages.UPGRADE.text(interactive, wording).replace("{url}", url))
    return " ".join(parts)


def message_for(failure: Failure) -> Message:
    if failure.status in (401, 403) and "revoked" in failure.text:
        return messages.TOKEN_REVOKED
    if is_image_too_large(failure):
        return messages.IMAGE_TOO_LARGE
    if failure.action is Action.BACK_OFF and failure.timed_out:
        return messages.TIMEOUT
    if failure.action is Action.BACK_OFF and failure.status is None and failure.code is None:
        return messages.NO_CONNECTION
    if failure.action is Action.WAIT and not failure.is_rate_limit:
        return messages.UNAVAILABLE
    return _BY_ACTION.get(failure.action, messages.UNEXPECTED)


def format_error(error: object, wording: Wording | None = None) -> str:
    """The message, or a failed command's exit code and output. Past 10,000 characters the middle is cut."""
    if is_abort(error):
        said = "" if isinstance(error, BaseExceptionGroup) else message_of(error)
        return cut_the_middle(said or messages.INTERRUPTED.text(wording=wording))
    parts = [message_of(error)]
    if isinstance(error, ShellError | CalledProcessError):
        parts = [f"Exit code {error.returncode}", _text(error.stderr), _text(error.stdout)]
    text = "\n".join(part.rstrip() for part in parts if part.strip())
    return cut_the_middle(text or messages.NO_OUTPUT.text(wording=wording))


def short_stack(error: object, max_frames: int = 5) -> str:
    """The type and message, then the innermost frames, innermost first."""
    error = to_exception(error)
    frames = list(traceback.walk_tb(error.__traceback__))[::-1][: max(max_frames, 0)]
    lines = [f"  at {f.f_code.co_filename}:{line} in {f.f_code.co_qualname}" for f, line in frames]
    header = f"{type(error).__name__}: {message_of(error)}".removesuffix(": ")
    return "\n".join([cut_the_middle(header), *lines])


def cut_the_middle(text: str) -> str:
    if len(text) <= MAX_LENGTH:
        return text
    half = MAX_LENGTH // 2
    return f"{text[:half]}\n\n... [{len(text) - MAX_LENGTH} characters left out] ...\n\n{text[-half:]}"


def _text(output: str | bytes | None) -> str:
    return output.decode(errors="replace") if isinstance(output, bytes) else output or ""


def format_validation_error(tool: str, error: BaseException | Iterable[BaseException]) -> str:
    """A line for each bad argument, from one pydantic or jsonschema error or from all of `iter_errors`."""
    errors = [error] if isinstance(error, BaseException) else error
    problems = dict.fromkeys(line for each in errors for line in _problems(each))
    return cut_the_middle("\n- ".join([f"The call to {tool} has invalid arguments:", *problems]))


def _problems(error: Any) -> Iterator[str]:
    if hasattr(error, "validator_value"):
        yield from _from_jsonschema(error)
    elif callable(getattr(error, "errors", None)):
        yield from _from_pydantic(error.errors())
    else:
        yield message_of(error)


def _from_pydantic(details: list[dict[str, Any]]) -> Iterator[str]:
    """A line for each path. A union has a detail for each of its members, and these are joined."""
    for path, found in groupby(details, _path):
        here = list(found)
        expected = list(filter(None, map(_expected_type, here)))
        problems = [_pydantic_problem(path, detail) for detail in here if not _expected_type(detail)]
        if expected:
            problems.insert(0, _mistyped(path, expected, here[0].get("input")))
        yield _OR.join(problems)


def _path(detail: dict[str, Any]) -> tuple[Any, ...]:
    """Where the fault is, without the steps by which pydantic names a member of a union."""
    steps = detail["loc"]
    # These steps are surely parameters, even if one is named like a type.
    named = {0, len(steps) - 1} if detail["type"].startswith(("missing", "extra")) else {0}
    return tuple(step for at, step in enumerate(steps) if at in named or not _MEMBER.fullmatch(str(step)))


def _expected_type(detail: dict[str, Any]) -> str:
    """The JSON type that was wanted, or nothing if the fault is of another kind, as in a malformed URL."""
    match = _MISTYPED.fullmatch(detail["type"])
    return _JSON_TYPES.get(match[1] or match[2], "") if match else ""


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
    """The problems under anyOf or oneOf, except that an optional parameter is not null."""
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
