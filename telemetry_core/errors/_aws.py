"""What botocore's errors say about the request and the service's answer. botocore is not imported."""

import re
import traceback
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from .._base import peek

_RANDOM_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


class AwsAnswer(NamedTuple):
    status: int | None
    code: str | None
    headers: dict[str, str]


def aws_answer(error: BaseException) -> AwsAnswer | None:
    classes = ((cls.__module__, cls.__name__) for cls in type(error).__mro__)
    if ("botocore.exceptions", "ClientError") not in classes:
        return None
    response = peek(error, "response")
    metadata = _section(response, "ResponseMetadata")
    status, code = metadata.get("HTTPStatusCode"), _section(response, "Error").get("Code")
    return AwsAnswer(
        status if type(status) is int else None,
        # In an event stream, the same codes start with a small letter.
        code[0].upper() + code[1:] if type(code) is str and code else None,
        {str(name).lower(): str(value) for name, value in _section(metadata, "HTTPHeaders").items()},
    )


def client_token(error: BaseException) -> Literal["the caller's", "new each time"] | None:
    """Whose idempotency token the failed operation carried, if it takes one.

    botocore writes a random UUID into the caller's own arguments, so only its form tells it from theirs.
    """
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("botocore.client", "_make_api_call"):
            arguments = _section(frame.f_locals, "api_params")
            names = peek(frame.f_locals.get("operation_model"), "idempotent_members") or ()
            tokens = [arguments.get(name) for name in names]
            if any(not isinstance(token, str) or _RANDOM_UUID.fullmatch(token) for token in tokens):
                return "new each time"
            return "the caller's" if tokens else None
    return None


def _section(parent: object, name: str) -> Mapping[str, Any]:
    section = parent.get(name) if isinstance(parent, Mapping) else None
    return section if isinstance(section, Mapping) else {}
