"""The only form in which an event leaves the machine. It refers to no `Event` and no exception."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct, convert
from msgspec.structs import replace

from .._system.encoding import from_json, to_json

Scalar = str | int | float | bool | None
"""What a safe field or a fact can hold."""


class SafeFrame(Struct, frozen=True, omit_defaults=True):
    """A frame of trusted code. `in_app` tells the app's own from a library's."""

    module: str
    function: str
    line: int
    in_app: bool
    filename: str | None = None
    """Relative to the package's parent, such as `shop/orders.py`."""
    statement: str | None = None
    """The app's source of the statement, without comments, texts and large numbers."""
    variables: Mapping[str, str] | None = None
    """With `variables = "types"`: what the app's statement names, each with the name of its type.

    With `"shapes"`, the value's shape may follow, as in `str '9,9.9'` or `list (empty)`.
    """


OTHER_FRAME = SafeFrame("<other>", "<other>", 0, False)
"""Stands for one or more frames that are not trusted, or that were cut from a long stack."""


class _Record(Struct, frozen=True):
    def to_dict(self) -> dict[str, Any]:
        """A copy as plain data, ready for JSON."""
        return dict(from_json(to_json(self)))


class SafeException(_Record, frozen=True, omit_defaults=True):
    """One exception of a chain: its class, its template, and its frames with the outermost first."""

    type: str
    message: str | None
    frames: tuple[SafeFrame, ...]
    facts: Mapping[str, Scalar] = {}
    """Values from closed sets, such as an errno name or an HTTP status."""
    cause: SafeException | None = None
    context: SafeException | None = None
    members: tuple[SafeException, ...] = ()

    def links(self) -> Iterator[tuple[str, SafeException]]:
        """The exceptions linked from this one, each with the name of its link."""
        if self.cause is not None:
            yield "cause", self.cause
        if self.context is not None:
            yield "context", self.context
        for member in self.members:
            yield "member", member

    def all_facts(self) -> dict[str, Scalar]:
        """The facts of the whole chain. Where two differ, the outer exception's wins."""
        facts = dict(self.facts)
        for _, linked in self.links():
            facts = linked.all_facts() | facts
        return facts


class Breadcrumb(_Record, frozen=True):
    """A lower-level event that came before the error, in the same thread or task."""

    timestamp: str
    level: str
    message: str | None
    fields: Mapping[str, Scalar] = {}


class SafeEvent(_Record, frozen=True, kw_only=True):
    """All that a remote sink gets. It has the same `id` as the full event in the log."""

    id: str
    timestamp: str
    """RFC 3339, in UTC."""
    level: str
    session_id: str
    app: str
    version: str | None
    release: str | None = None
    """As the app has given it to its own sentry-sdk. It stands for `app` and `version` there."""
    environment: str
    python: str
    os: str
    fingerprint: str
    message: str | None = None
    """The attested text or the template of the log call's message."""
    site: SafeFrame = OTHER_FRAME
    """Where the log call stands, or the caller that its `stacklevel` names."""
    callers: tuple[SafeFrame, ...] = ()
    """What led to `site`, the outermost first: with `stack_info`, or for a message with no words."""
    exception: SafeException | None = None
    handled: bool = True
    boundary: str | None = None
    logger: str | None = None
    method: str | None = None
    route: str | None = None
    """The pattern that a web request matched, such as `/users/{id}`."""
    task: str | None = None
    """The background task that was running, as the program names it."""
    retries: int | None = None
    """How often that task had been tried before."""
    fields: Mapping[str, Scalar] = {}
    tags: Mapping[str, str] = {}
    user: str | None = None
    """With `user_field` or `installation_id` in the config: who was affected."""
    libraries: Mapping[str, str] = {}
    """The versions of the public distributions that appear in the stack, or that the app declares."""
    breadcrumbs: tuple[Breadcrumb, ...] = ()
    trace_id: str | None = None
    span_id: str | None = None
    folded: int = 0
    """If not 0, this event stands for that many repeats that were not sent one by one, itself included."""

    @property
    def time(self) -> datetime:
        return datetime.fromisoformat(self.timestamp)

    def tagged(self, /, **tags: str) -> SafeEvent:
        """For `telemetry_before_send`: this event, with more tags."""
        return replace(self, tags={**self.tags, **tags})

    def grouped_by(self, *parts: object) -> SafeEvent:
        """For `telemetry_before_send`: this event, in one issue with all that are given the same `parts`."""
        return replace(self, fingerprint="\0".join(map(str, parts)))

    def copy(self) -> SafeEvent:
        """An equal event that shares nothing with this one."""
        return self.from_dict(self.to_dict())

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> SafeEvent:
        """The reverse of `to_dict()`, and so the way to read the `safe` key of a log line."""
        return convert(data, cls)
