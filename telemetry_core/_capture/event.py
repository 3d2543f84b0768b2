"""The event: all that is known about one log call, as local sinks read it."""

from __future__ import annotations

import os
from time import gmtime, strftime, time_ns

from .._base import clean, conceal, ends_of, is_clean
from .._system.process import after_fork
from .chains import Chain
from .values import Safe, message_text

TYPE_CHECKING = False
if TYPE_CHECKING:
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

    __slots__ = (
        "boundary", "chain", "cwd", "earlier_run", "fields", "handled", "id", "level", "logger",
        "message", "raw_message", "reported_site", "request", "safe_form", "same_as", "site", "task",
        "timestamp", "trace",
    )  # fmt: skip

    chain: Chain | None
    """What `exception` is made from."""
    handled: bool
    """False if the application did not catch the exception."""
    boundary: str | None
    logger: str | None
    request: Request | None
    task: Task | None
    reported_site: Site | None
    """The stack that stands for the call in place of `site`, as `stacklevel` and `stack_info` ask."""
    trace: tuple[str, str] | None
    """The trace id and span id that were current, in hex."""
    same_as: str | None
    """The id of the event that has already reported this exception. This one is then not sent."""
    earlier_run: tuple[str, str | None, int] | None
    """For a native crash, which a later run reports: the crashed run's session id, version and pid."""
    safe_form: Any
    """What the gate has made of it: a `SafeForm`."""

    def __init__(self, level: str, message: object, exc: Any, fields: dict[str, Any], site: Site) -> None:
        """`fields` must be plain data by now. `message` may be the exception `exc`."""
        self.id, time = stamp()
        self.timestamp = timestamp_of(time)
        self.level = level
        self.fields = fields
        self.site = site
        self.handled = True
        self.chain = self.boundary = self.logger = self.request = self.reported_site = None
        self.task = self.trace = self.same_as = self.safe_form = self.earlier_run = None
        try:
            cwd = os.getcwd()
            self.cwd = cwd if cwd.isascii() else clean(cwd)
        except (FileNotFoundError, PermissionError, NotADirectoryError):  # the directory has been deleted
            self.cwd = ""
        if exc is not None:
            self.chain = chain = Chain(exc)
            if message is exc and chain.tree is not None:
                self.raw_message, self.message = chain.tree.raw_message, chain.tree.message
                return
            if message is exc:
                message = chain.messages[0]
        if type(message) is str and is_clean(message):
            self.raw_message = self.message = message
        else:
            text = message_text(message)
            self.raw_message, self.message = ends_of(text), conceal(text)

    @property
    def exception(self) -> ExceptionInfo | None:
        """The exception, with all that it links to."""
        return self.chain.unfold() if self.chain else None

    @property
    def safe(self) -> Any:
        """The `SafeEvent` that may leave, at `remote_level` and above. Otherwise None."""
        return self.safe_form and self.safe_form.event

    def drop_exceptions(self) -> None:
        """Let go of the live exceptions, and so of the frames and locals that they hold."""
        if self.chain is not None:
            self.chain.let_go()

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

    __slots__ = ("function", "id", "name", "retries")

    def __init__(self, name: object, function: object, id: object = None, retries: object = None) -> None:
        self.name, self.function, self.id = _text(name), _text(function), _text(id)
        self.retries = min(retries, _MAX_RETRIES) if type(retries) is int and retries >= 0 else None


def _text(value: object) -> str | None:
    return clean(value) if type(value) is str else None


SECOND = 1_000_000
"""Times are in microseconds since 1970."""

_ids: list[str] = []
"""Drawn in bulk, to spare each log call a system call."""
_second = (0, "1970-01-01T00:00:00")
"""The latest second that was written out: where it begins, and its text."""


def stamp() -> tuple[str, int]:
    """A new id, and the time."""
    try:
        new_id = _ids.pop()
    except IndexError:
        new_id, *rest = os.urandom(16 * 256).hex(" ", 16).split()
        _ids.extend(rest)
    return new_id, time_ns() // 1000


def timestamp_of(time: int) -> str:
    """RFC 3339, in UTC."""
    global _second
    start, text = _second
    if not 0 <= (fraction := time - start) < SECOND:
        second, fraction = divmod(time, SECOND)
        text = strftime("%Y-%m-%dT%H:%M:%S", gmtime(second))
        _second = time - fraction, text
    return f"{text}.{str(fraction).zfill(6)}Z"


after_fork(_ids.clear)
