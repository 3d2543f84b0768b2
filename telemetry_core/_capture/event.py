"""The event: all that is known about one log call, as local sinks read it."""

from __future__ import annotations

import os

from .chains import Chain
from .stamps import stamp, timestamp_of
from .text import clean, conceal, ends_of, is_clean
from .values import message_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .exceptions import ExceptionInfo
    from .request import Request
    from .sites import Site
    from .task import Task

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
