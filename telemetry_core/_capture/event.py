"""The event, and what it takes from the calling context."""

from __future__ import annotations

import os
from contextvars import ContextVar
from time import gmtime, strftime, time_ns

from .environment import do_not_track
from .exceptions import snapshot_exception
from .text import MAX_TEXT, clean, ends_of
from .values import Safe, message_text, snapshot_fields

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .._privacy.safe_event import SafeEvent
    from .exceptions import ExceptionInfo
    from .frames import Stack
    from .request import Request

    Attested = tuple[tuple[str, Stack], ...]
    Scope = tuple[dict[str, Any], Attested, object, Any]

LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40, "critical": 50}

scope: ContextVar[Scope | None] = ContextVar("telemetry_scope", default=None)
"""The fields of the enclosing `log.context()` blocks, which of them are attested, the innermost
block, and the scope outside it."""


class Event:
    """Everything known about one log call. Local sinks get it, and must not change it."""

    __slots__ = (
        "attested", "attested_message", "boundary", "cwd", "do_not_track", "exception", "fields", "handled",
        "has_consent", "id", "level", "logger", "message", "raw_message", "request", "safe", "same_as",
        "stack", "time_ns", "trace", "trail",
    )  # fmt: skip

    def __init__(
        self, level: str, message: object, exc: object, fields: dict[str, Any], stack: Stack
    ) -> None:
        """Takes over `fields`. `message` may be an exception, which then serves as `exc` too."""
        try:
            self.id = _ids.pop()
        except IndexError:
            self.id = _refill_ids()
        self.time_ns = time_ns()
        self.level = level
        self.stack = stack
        """The call site, last, after as many of its callers as were taken."""
        try:
            cwd = os.getcwd()
            self.cwd = cwd if cwd.isascii() else clean(cwd)
        except (FileNotFoundError, PermissionError, NotADirectoryError):  # the directory has been deleted
            self.cwd = ""
        self.handled = True
        self.attested_message = False
        self.boundary: str | None = None
        self.logger: str | None = None
        self.request: Request | None = None
        self.trace: tuple[str, str] | None = None
        """The trace id and span id that were current, in hex."""
        self.trail: tuple[Event, ...] = ()
        """The events that came before this one in its context. Emptied once it is dispatched."""
        self.attested: Attested = ()
        """The keys whose values were `Safe`, each with the statement that named it."""
        self.exception: ExceptionInfo | None = None
        self.safe: SafeEvent | None = None
        """The form that may leave. Set at `remote_level` and above."""
        self.do_not_track = do_not_track()
        self.has_consent = False
        """Whether sending was allowed when it was dispatched."""
        self.same_as: str | None = None
        """The id of the event that has already reported this exception. This one is then not sent."""

        if exc is not None or type(message) is not str:
            message = self._take_subject(message, exc, fields)
        if len(message) < MAX_TEXT and message.isascii() and "=" not in message and "@" not in message:
            self.raw_message = self.message = message
        else:
            self.raw_message, self.message = ends_of(message), clean(message)
        """`raw_message` is the text before masking, for matching against templates. Not for storing."""
        if self.exception is not None and message is self.exception.raw_message:
            self.message = self.exception.message

        self.fields = fields
        if fields and (keys := snapshot_fields(fields)):
            self.attested = tuple((key, stack) for key in keys)
        if enclosing := scope.get():
            self.fields = enclosing[0] | fields
            self.attested += tuple(pair for pair in enclosing[1] if pair[0] not in fields)

    def _take_subject(self, message: object, exc: object, fields: dict[str, Any]) -> str:
        if exc is None and issubclass(type(message), BaseException):
            exc = message
        if issubclass(type(exc), BaseException):
            self.exception = snapshot_exception(exc)  # type: ignore[arg-type]
            if message is exc:
                return self.exception.raw_message
        elif exc is not None:
            fields["exc"] = exc
        if type(message) is str:
            return message
        self.attested_message = type(message) is Safe and isinstance(message.value, str)
        return message_text(message)

    @property
    def timestamp(self) -> str:
        """RFC 3339, in UTC, with microseconds."""
        global _second
        second, prefix = _second
        if self.time_ns // 1_000_000_000 != second:
            second = self.time_ns // 1_000_000_000
            _second = _, prefix = second, strftime("%Y-%m-%dT%H:%M:%S.", gmtime(second))
        microseconds = self.time_ns // 1000 - second * 1_000_000
        return f"{prefix}{_THREE_DIGITS[microseconds // 1000]}{_THREE_DIGITS[microseconds % 1000]}Z"

    def drop_exceptions(self) -> None:
        """Let go of the live exceptions, and so of the frames and locals that they hold."""
        if self.exception is not None:
            for info in self.exception.walk():
                info.live = None

    def __repr__(self) -> str:
        return f"<Event {self.id} {self.level} {self.message!r}>"


_THREE_DIGITS = [str(number)[1:] for number in range(1000, 2000)]  # twice as fast as formatting
_second = (-1, "")
"""The second that was formatted last, as a number and as text."""

# Drawn in bulk: one system call per id would be a fifth of a log call's cost.
_ids: list[str] = []


def _refill_ids() -> str:
    first, *rest = os.urandom(16 * 256).hex(" ", 16).split()
    _ids.extend(rest)
    return first


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ids.clear)
