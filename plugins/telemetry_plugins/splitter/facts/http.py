"""The answer that an HTTP client got, and the error codes of APIs."""

from telemetry_core.errors import http_failure, known_code

from .declared import Declared
from .reading import Found

ATTRIBUTES = ("code", "error_code", "platform_code", "request", "response", "status", "status_code", "type")
"""What the two functions ask an exception for."""


def facts(error: BaseException, declared: Declared) -> Found:
    if (failure := http_failure(error)) is not None:
        yield "http_status", failure.status
    yield "error_code", known_code(error)
