"""Failures that a stream reports as ordinary events."""

import traceback
from collections.abc import Mapping

from .._base import PlatformRequestFailed, peek
from ._codes import most_telling

_STREAM_HELPER = "openai.lib.streaming.responses."


def raise_if_failed(event: object) -> None:
    """Raise `PlatformRequestFailed` if a streamed event, or a whole response, reports a failure.

    Some streams do not raise, but end with a `response.failed` or an `error` event:

        for event in client.responses.create(model=model, input=prompt, stream=True):
            raise_if_failed(event)

    It takes an SDK's objects and plain dicts. The error has the stream's status, 200, and the server's code.
    """
    if (error := _reported_by(event)) is not None:
        raise error


def hidden_stream_failure(error: BaseException) -> PlatformRequestFailed | None:
    """The SDK's stream helper raises a RuntimeError if a failure comes first. Its frame has the event."""
    if type(error) is not RuntimeError or error.__traceback__ is None:
        return None
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if not str(frame.f_globals.get("__name__")).startswith(_STREAM_HELPER):
        return None
    return _reported_by(frame.f_locals.get("event"))


def _reported_by(event: object) -> PlatformRequestFailed | None:
    kind = _field(event, "type")
    if kind == "error":
        problem = _field(event, "error") or event
    elif kind == "response.failed":
        problem = _field(_field(event, "response"), "error")
    elif _field(event, "object") == "response" and _field(event, "status") == "failed":
        problem = _field(event, "error")
    else:
        return None
    stated = _field(problem, "code"), _field(problem, "type")
    code = most_telling([code for code in stated if isinstance(code, str) and code != "error"])
    message = problem if isinstance(problem, str) else _field(problem, "message")
    return PlatformRequestFailed(str(message or "the response failed"), 200, code)


def _field(value: object, name: str) -> object:
    return value.get(name) if isinstance(value, Mapping) else peek(value, name)
