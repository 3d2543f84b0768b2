"""A log call on its way to the pipeline: the event, and what only the pipeline needs to know about it."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .event import Event
    from .sites import Site

    Attested = tuple[tuple[str, Site], ...]


class LogCall:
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
        self.breadcrumb: tuple[object, bytes] = (None, b"")
        """The gate that has made its safe form as a breadcrumb, and that form."""
