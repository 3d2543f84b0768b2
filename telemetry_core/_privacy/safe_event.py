"""The only form in which an event leaves the machine. It refers to no `Event` and no exception."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import attrs

from .._system.encoding import from_json

Scalar = str | int | float | bool | None

_NOTHING: Mapping[str, Scalar] = MappingProxyType({})


def _mapping() -> Any:
    return attrs.field(default=_NOTHING, converter=MappingProxyType)


class SafeFrame(NamedTuple):
    """A frame of trusted code. `in_app` tells the app's own from a library's."""

    module: str
    function: str
    line: int
    in_app: bool


OTHER_FRAME = SafeFrame("<other>", "<other>", 0, False)
"""Stands for one or more frames that are not trusted, or that were cut from a long stack."""


@attrs.frozen
class SafeException:
    """One exception of a chain: its class, its template and its frames."""

    type: str
    message: str | None = None
    frames: tuple[SafeFrame, ...] = ()
    """Outermost first."""
    facts: Mapping[str, Scalar] = _mapping()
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

    def to_dict(self) -> dict[str, Any]:
        data = {"type": self.type, "message": self.message, "frames": _plain(self.frames)}
        links = {name: getattr(self, name) for name in ("facts", "cause", "context", "members")}
        return data | {name: _plain(value) for name, value in links.items() if value}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> SafeException:
        links = {name: cls.from_dict(data[name]) for name in ("cause", "context") if name in data}
        members = tuple(map(cls.from_dict, data.get("members", ())))
        return cls(**{**data, **links, "frames": _frames(data["frames"]), "members": members})


@attrs.frozen
class Breadcrumb:
    """A lower-level event that came before the error, in the same thread or task."""

    timestamp: str
    level: str
    message: str | None
    fields: Mapping[str, Scalar] = _mapping()

    def to_dict(self) -> dict[str, Any]:
        return _fields_of(self)


@attrs.frozen(kw_only=True)
class SafeEvent:
    """All that a remote sink gets. It has the same `id` as the full event in the log."""

    id: str
    timestamp: str
    """RFC 3339, in UTC."""
    level: str
    session_id: str
    app: str
    version: str | None
    environment: str
    python: str
    os: str
    fingerprint: str
    message: str | None = None
    """The attested text or the template of the log call's message."""
    site: SafeFrame = OTHER_FRAME
    """Where the log call stands."""
    exception: SafeException | None = None
    handled: bool = True
    boundary: str | None = None
    logger: str | None = None
    method: str | None = None
    route: str | None = None
    """The pattern that a web request matched, such as `/users/{id}`."""
    fields: Mapping[str, Scalar] = _mapping()
    breadcrumbs: tuple[Breadcrumb, ...] = ()
    trace_id: str | None = None
    span_id: str | None = None
    folded: int = 0
    """If not 0, this event stands for that many repeats that were not sent one by one, itself included."""

    @property
    def time(self) -> datetime:
        return datetime.fromisoformat(self.timestamp)

    def to_dict(self) -> dict[str, Any]:
        """The event as data that is ready for JSON."""
        return _fields_of(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> SafeEvent:
        parts = {
            "site": SafeFrame(**data["site"]),
            "exception": data["exception"] and SafeException.from_dict(data["exception"]),
            "breadcrumbs": tuple(Breadcrumb(**crumb) for crumb in data["breadcrumbs"]),
        }
        return cls(**{**data, **parts})


class SafeForm:
    """A safe event as the gate hands it on. The log and the outbox need only its JSON."""

    def __init__(self, id: str, fingerprint: str, json: bytes) -> None:
        self.id = id
        self.fingerprint = fingerprint
        self.json = json

    @cached_property
    def event(self) -> SafeEvent:
        return SafeEvent.from_dict(from_json(self.json))


def _fields_of(record: Any) -> dict[str, Any]:
    return {field.name: _plain(getattr(record, field.name)) for field in attrs.fields(type(record))}


def _plain(value: Any) -> Any:
    if isinstance(value, SafeFrame):
        return value._asdict()
    if isinstance(value, SafeException | Breadcrumb):
        return value.to_dict()
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return dict(value) if isinstance(value, MappingProxyType) else value


def _frames(data: list[dict[str, Any]]) -> tuple[SafeFrame, ...]:
    return tuple(SafeFrame(**frame) for frame in data)
