"""The event: all that is known about one log call, as local sinks read it."""

from __future__ import annotations

import os
from time import gmtime, strftime, time_ns

from .._base import clean, conceal, ends_of, is_clean
from .._system.process import after_fork
from .exceptions import snapshot_exceptions
from .values import Safe, message_text, snapshot_fields

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from .exceptions import ExceptionInfo
    from .sites import Site

LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40, "critical": 50}
"""The rank of each level, on the scale of the `logging` module."""


class Event:
    """A snapshot of one log call, in full. A local sink gets it, and must not change it.

    It always has `id`, `timestamp` (RFC 3339, in UTC), `level`, `message`, `fields`, `cwd` and `site`.
    Do not store its `raw_message`, which is the text before masking.
    """

    exception: ExceptionInfo | None = None
    """The exception, with all that it links to."""
    handled = True
    """False if the application did not catch the exception."""
    boundary: str | None = None
    logger: str | None = None
    request: Request | None = None
    task: Task | None = None
    reported_site: Site | None = None
    """The stack that stands for the call in place of `site`, as `stacklevel` and `stack_info` ask."""
    trace: tuple[str, str] | None = None
    """The trace id and span id that were current, in hex."""
    same_as: str | None = None
    """The id of the event that has already reported this exception. This one is then not sent."""
    earlier_run: tuple[str, str | None, int] | None = None
    """For a native crash, which a later run reports: the crashed run's session id, version and pid."""

    # The rest is for the pipeline alone.
    all_exceptions: Sequence[ExceptionInfo] = ()
    """`exception` and every one linked from it."""
    has_consent = True
    """Whether sending was allowed at the moment of the call."""
    attested: tuple[tuple[str, Site], ...] = ()
    """The keys whose values were `Safe`, each with the statement that named it."""
    has_attested_message = False
    trail: Sequence[Event] = ()
    """The events that came before this one in its context. Emptied once it is dispatched."""
    breadcrumb: Any = None
    """Its safe form as a breadcrumb, kept for the next error."""
    breadcrumb_by: object = None
    """The gate that made `breadcrumb`. Any other gate makes its own."""
    is_for_sending: bool | None = None
    """Outranks `remote_level`, for a source that has a say of its own."""
    destination: str | None = None
    """The DSN of the sentry-sdk client that the event belongs to."""
    deployment: Mapping[str, str] | None = None
    """The release and the environment that the author has given to that client."""
    grouping: tuple[tuple[object, ...], tuple[Site, ...]] | None = None
    """The parts of a fingerprint that the app has set, and the code in which they may be written."""
    scrubbed_text: str | None = None
    """What the app's `before_send` has left of the messages, if it changed them. No other words leave."""
    is_a_breadcrumb = False
    """Whether it was never logged, and is there only to be a breadcrumb."""
    is_a_query = False
    """Whether its message is SQL."""
    safe_form: Any = None
    """The gate's `SafeEvent`. The repeats of a failure share parts of it, so only a copy is handed out."""
    _safe: Any = None

    def __init__(self, level: str, message: object, exc: Any, fields: dict[str, Any], site: Site) -> None:
        """It takes over `fields`. `message` may be the exception `exc`."""
        if fields and (attested := snapshot_fields(fields)):
            self.attested = tuple((key, site) for key in attested)
        self.id = _new_id()
        self.timestamp = _now()
        self.level = level
        self.rank = LEVELS[level]
        self.fields = fields
        self.site = site
        try:
            cwd = os.getcwd()
            self.cwd = cwd if cwd.isascii() else clean(cwd)
        except (FileNotFoundError, PermissionError, NotADirectoryError):  # the directory has been deleted
            self.cwd = ""
        if exc is not None:
            self.all_exceptions = snapshot_exceptions(exc)
            self.exception = self.all_exceptions[0]
        if type(message) is str and is_clean(message):
            self.raw_message = self.message = message
        elif self.exception is not None and message is exc:
            self.raw_message, self.message = self.exception.raw_message, self.exception.message
        else:
            text = message_text(message)
            self.raw_message, self.message = ends_of(text), conceal(text)
            self.has_attested_message = type(message) is Safe and isinstance(message.value, str)

    @property
    def safe(self) -> Any:
        """The `SafeEvent` that may leave, at `remote_level` and above. Otherwise None."""
        if self._safe is None and self.safe_form is not None:
            self._safe = self.safe_form.copy()
        return self._safe

    @property
    def error(self) -> BaseException | None:
        """The exception itself, until the hooks have seen it."""
        return self.exception.live if self.exception else None

    def drop_exceptions(self) -> None:
        """Let go of the live exceptions, and so of the frames and locals that they hold."""
        for info in self.all_exceptions:
            info.live = None

    def __repr__(self) -> str:
        return f"<Event {self.id} {self.level} {self.message!r}>"


_METHODS = frozenset(
    {"CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "QUERY", "TRACE"}
)


class Request:
    """`method` may leave the machine, and so may what the program spells out of `route`. `path` may not."""

    __slots__ = ("attested_route", "method", "path", "route")

    def __init__(self, method: object, route: object, path: object) -> None:
        # A client can send any text as the method.
        self.method = method if isinstance(method, str) and method in _METHODS else "_OTHER"
        self.attested_route = type(route) is Safe
        route = route.value if isinstance(route, Safe) else route
        self.route = clean(route) if type(route) is str else None
        self.path = clean(path) if isinstance(path, str) else None


_MAX_RETRIES = 999


class Task:
    """One run of a queue's task. Any argument may come from the broker, so none is taken on trust.

    `function` is the dotted name of the function or class that the task runs. It leaves if trusted code
    defines it. `name` leaves in its place if that module declares the task with it, as a literal.
    `retries` counts the earlier attempts, and leaves. `id` does not.
    """

    named_at: tuple[Site, ...] = ()
    """Statements that may have given it its `name` as a literal."""

    def __init__(self, name: object, function: object, id: object = None, retries: object = None) -> None:
        self.has_attested_name = type(name) is Safe
        name = name.value if type(name) is Safe else name
        self.name, self.function, self.id = _text(name), _text(function), _text(id)
        self.retries = min(retries, _MAX_RETRIES) if type(retries) is int and retries >= 0 else None


def _text(value: object) -> str | None:
    return clean(value) if type(value) is str else None


_ids: list[str] = []
"""Drawn in bulk, to spare each log call a system call."""
_second = ("", "")
"""The latest second that was written out: its number since 1970, and its text."""

after_fork(_ids.clear)


def _new_id() -> str:
    try:
        return _ids.pop()
    except IndexError:
        new_id, *rest = os.urandom(16 * 256).hex(" ", 16).split()
        _ids.extend(rest)
        return new_id


def _now() -> str:
    global _second
    nanoseconds = str(time_ns()).zfill(10)
    number, text = _second
    if nanoseconds[:-9] != number:
        number = nanoseconds[:-9]
        text = strftime("%Y-%m-%dT%H:%M:%S", gmtime(int(number)))
        _second = number, text
    return f"{text}.{nanoseconds[-9:-3]}Z"
