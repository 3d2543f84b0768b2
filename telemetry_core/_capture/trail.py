"""Log calls as the pipeline knows them, and the trail of the latest ones in each thread or task."""

from __future__ import annotations

from contextvars import ContextVar

from .event import LEVELS, Event
from .sites import Site

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Attested = tuple[tuple[str, Site], ...]

_LENGTH = 20


class LogCall:
    """An event on its way to the pipeline, with what only the pipeline needs to know about it."""

    __slots__ = ("attested", "breadcrumb", "event", "has_attested_message", "has_consent", "rank", "trail")

    def __init__(self, event: Event, rank: int, has_consent: bool) -> None:
        self.event = event
        self.rank = rank
        self.has_consent = has_consent
        """Whether sending was allowed at that moment."""
        self.attested: Attested = ()
        """The keys whose values were `Safe`, each with the statement that named it."""
        self.has_attested_message = False
        self.trail: tuple[LogCall, ...] = ()
        """The calls that came before this one in its context. Emptied once it is dispatched."""
        self.breadcrumb: tuple[object, Any] = (None, None)
        """The gate that has made its safe form as a breadcrumb, and that form."""


EMPTY: tuple[Any, ...] = (0, (), None)
trail = ContextVar("telemetry_trail", default=EMPTY)
"""A linked list, so that adding is cheap and a task cannot add to its parent's: (depth, entry, older).

An entry is a `LogCall`, or a note from which one can be made. A note holds nothing of the host's, which
would change the order in which the host's objects are finalized. At depth 0 stands a tuple of entries.
"""


def add_to_the_trail(entry: LogCall | tuple[Any, ...]) -> None:
    older = trail.get()
    if older[0] >= 4 * _LENGTH:
        older = 0, _entries(older), None
    trail.set((older[0] + 1, entry, older))


def calls_so_far() -> tuple[LogCall, ...]:
    node = trail.get()
    if node[0]:
        calls = [entry if type(entry) is LogCall else _call_from(*entry) for entry in _entries(node)]
        trail.set(node := (0, tuple(calls), None))
    return node[1]  # type: ignore[no-any-return]


def _entries(node: tuple[Any, ...]) -> tuple[Any, ...]:
    newest_first: list[Any] = []
    while node[0] and len(newest_first) < _LENGTH:
        _, entry, node = node
        newest_first.append(entry)
    return (*(() if node[0] else node[1]), *reversed(newest_first))[-_LENGTH:]


def _call_from(timestamp: str, level: str, message: str, fields: Any, consent: bool, site: Site) -> LogCall:
    event = Event(level, message, None, fields, site)
    event.timestamp = timestamp
    return LogCall(event, LEVELS[level], consent)
