"""The only form in which an event leaves the machine. It refers to no `Event` and no exception."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import Any, NamedTuple

import attrs

Scalar = str | int | float | bool | None

_NOTHING: Mapping[str, Scalar] = MappingProxyType({})


def _mapping() -> Any:
    return attrs.field(default=_NOTHING, converter=MappingProxyType)


class SafeFrame(NamedTuple):
    module: str
    function: str
    line: int
    in_app: bool


OTHER_FRAME = SafeFrame("<other>", "<other>", 0, False)
"""Stands for one or more frames that are not trusted, or that were cut from a long stack."""


@attrs.frozen
class SafeException:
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
        return self._dict

    @cached_property
    def _dict(self) -> dict[str, Any]:
        data: dict[str, Any] = {
            "type": self.type,
            "message": self.message,
            "frames": _frame_dicts(self.frames),
        }
        if self.facts:
            data["facts"] = dict(self.facts)
        if self.cause is not None:
            data["cause"] = self.cause.to_dict()
        if self.context is not None:
            data["context"] = self.context.to_dict()
        if self.members:
            data["members"] = [member.to_dict() for member in self.members]
        return data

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
        fields = dict(self.fields)
        return {"timestamp": self.timestamp, "level": self.level, "message": self.message, "fields": fields}


@attrs.frozen(kw_only=True)
class SafeEvent:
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
        """The event as JSON-ready data. Parts of it are shared, so copy before changing anything."""
        return {
            "id": self.id,
            "timestamp": self.timestamp,
            "level": self.level,
            "session_id": self.session_id,
            "app": self.app,
            "version": self.version,
            "environment": self.environment,
            "python": self.python,
            "os": self.os,
            "fingerprint": self.fingerprint,
            "message": self.message,
            "site": _frame_dicts((self.site,))[0],
            "exception": self.exception and self.exception.to_dict(),
            "handled": self.handled,
            "boundary": self.boundary,
            "logger": self.logger,
            "method": self.method,
            "route": self.route,
            "fields": dict(self.fields),
            "breadcrumbs": [crumb.to_dict() for crumb in self.breadcrumbs],
            "trace_id": self.trace_id,
            "span_id": self.span_id,
            "folded": self.folded,
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> SafeEvent:
        parts = {
            "site": SafeFrame(**data["site"]),
            "exception": data["exception"] and SafeException.from_dict(data["exception"]),
            "breadcrumbs": tuple(Breadcrumb(**crumb) for crumb in data["breadcrumbs"]),
        }
        return cls(**{**data, **parts})


@lru_cache(maxsize=1024)
def _frame_dicts(frames: tuple[SafeFrame, ...]) -> list[dict[str, Any]]:
    return [frame._asdict() for frame in frames]


def _frames(data: list[dict[str, Any]]) -> tuple[SafeFrame, ...]:
    return tuple(SafeFrame(**frame) for frame in data)
