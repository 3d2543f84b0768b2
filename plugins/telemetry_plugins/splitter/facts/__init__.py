"""Facts that come from closed sets, and so cannot carry data. A value outside its set is left out."""

from __future__ import annotations

import errno
import signal
from collections.abc import Iterator
from typing import Any, get_args

from telemetry_core import Safe
from telemetry_core.errors import errno_of, http_failure, known_code, peek

from ..trust import namespace_of

_SIGNALS = {-member.value: member.name for member in signal.Signals}
_SSL_REASONS = frozenset(
    {
        "CERTIFICATE_VERIFY_FAILED",
        "UNEXPECTED_EOF_WHILE_READING",
        "UNSUPPORTED_PROTOCOL",
        "WRONG_VERSION_NUMBER",
    }
)


def safe_facts(error: BaseException) -> dict[str, Safe] | None:
    return {key: Safe(value) for key, value in closed_set_facts(error) if value is not None}


def closed_set_facts(error: BaseException) -> Iterator[tuple[str, str | int | None]]:
    if (failure := http_failure(error)) is not None:
        yield "http_status", failure.status
    yield "error_code", known_code(error)
    package = str(type(error).__module__).partition(".")[0]
    if package == "ssl":  # whose errno is no errno
        yield "ssl_reason", _member(peek(error, "reason"), _SSL_REASONS)
    elif isinstance(error, OSError):
        yield "errno", errno.errorcode.get(errno_of(error) or 0)
    elif type(status := peek(error, "returncode")) is int:
        yield ("exit_status", status) if 0 <= status <= 255 else ("signal", _SIGNALS.get(status))
    elif package == "sqlite3":
        yield "sqlite_error", _member(peek(error, "sqlite_errorname"), namespace_of("_sqlite3"))
    elif package == "pydantic_core":
        yield "validation_errors", _validation_kinds(error)


def _member(value: object, members: Any) -> str | None:
    return value if type(value) is str and value in members else None


def _validation_kinds(error: Any) -> str | None:
    known = get_args(namespace_of("pydantic_core.core_schema").get("ErrorType"))
    if not hasattr(error, "errors"):
        return None
    details = error.errors(include_url=False, include_context=False, include_input=False)
    return ", ".join(sorted({_member(kind, known) or "custom" for kind in {d["type"] for d in details}}))
