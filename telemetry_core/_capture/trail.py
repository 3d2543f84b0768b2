"""Log calls as the pipeline knows them, and the trail of the latest ones in each thread or task."""

from __future__ import annotations

from contextvars import ContextVar

from .event import LEVELS, Event, timestamp_of
from .sites import Site, site_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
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
        self.trail: Sequence[LogCall] = ()
        """The calls that came before this one in its context. Emptied once it is dispatched."""
        self.breadcrumb: tuple[object, Any] = (None, None)
        """The gate that has made its safe form as a breadcrumb, and that form."""


EMPTY: tuple[int, Any, Any] = (0, [], [])
trail = ContextVar("telemetry_trail", default=EMPTY)
"""How many entries are new, those entries, and the ones before them.

Entries are linked as (entry, earlier), so that adding is cheap and a task cannot add to its parent's. The
links end in a list, which is never changed. An entry is a `LogCall`, or a note from which one can be made.
A note holds nothing of the host's, which would change the order in which the host's objects are finalized.
"""


def add_to_the_trail(entry: LogCall | tuple[Any, ...]) -> None:
    count, newer, older = trail.get()
    trail.set((count + 1, (entry, newer), older) if count < _LENGTH else (1, (entry, []), newer))


def calls_so_far() -> list[LogCall]:
    count, newer, older = trail.get()
    if count:
        entries = (_unlinked(older) + _unlinked(newer))[-_LENGTH:]
        newer = [entry if type(entry) is LogCall else _call_from(*entry) for entry in entries]
        trail.set((0, newer, []))
    return newer  # type: ignore[no-any-return]


def _unlinked(link: Any) -> list[Any]:
    newest_first = []
    while type(link) is tuple:
        entry, link = link
        newest_first.append(entry)
    return [*link, *reversed(newest_first)]


def _call_from(time: int, level: str, message: str, fields: Any, consent: bool, place: Any) -> LogCall:
    event = Event(level, message, None, fields, site_at(place))
    event.timestamp = timestamp_of(time)
    return LogCall(event, LEVELS[level], consent)
