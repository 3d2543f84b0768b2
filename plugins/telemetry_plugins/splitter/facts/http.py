"""The answer that an HTTP client got, and the error codes of APIs."""

from telemetry_core.errors import TelemetryError, http_failure, known_code

from ..trust import HEAP_TYPE
from .declared import Declared
from .reading import Found, stored

ATTRIBUTES = ("code", "error_code", "platform_code", "request", "response", "status", "status_code", "type")
"""What the two functions ask an exception for."""


def facts(error: BaseException, declared: Declared) -> Found:
    failure = http_failure(error)
    if failure and failure.status and _is_an_answer(error, failure.status, declared):
        yield "http_status", failure.status
    code = known_code(error)
    if code and (_is_a_clients(type(error), declared) or not _holds(error, code)):
        yield "error_code", code


def _is_an_answer(error: BaseException, status: int, declared: Declared) -> bool:
    response = stored(error, "response")
    is_a_clients = declared.is_public(type(response)) and stored(response, "status_code") == status
    return is_a_clients or declared.library_fills(type(error))


def _is_a_clients(cls: type, declared: Declared) -> bool:
    """Whether a library says what the attributes mean. In a class of the app, `code` may be anything."""
    is_a_librarys = any(base.__flags__ & HEAP_TYPE and declared.is_public(base) for base in cls.__mro__)
    return issubclass(cls, TelemetryError) or (is_a_librarys and declared.library_fills(cls))


def _holds(error: BaseException, code: str) -> bool:
    """Whether the code is in the instance, as opposed to its class or the body of an answer."""
    own = (stored(error, name) for name in ATTRIBUTES if stored(error, name) is not stored(type(error), name))
    return any(known_code({"code": value}) == code for value in own)
