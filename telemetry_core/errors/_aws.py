"""What botocore's `ClientError` says about the service's answer. botocore is not imported."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._capture import peek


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


def _section(parent: object, name: str) -> Mapping[str, Any]:
    section = parent.get(name) if isinstance(parent, Mapping) else None
    return section if isinstance(section, Mapping) else {}
