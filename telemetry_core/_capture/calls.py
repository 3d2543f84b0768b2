"""A log call on its way to the pipeline: the event, and what only the pipeline needs to know about it."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .event import Event
    from .sites import Site

    Attested = tuple[tuple[str, Site], ...]


class LogCall:
    attested: Attested = ()
    """The keys whose values were `Safe`, each with the statement that named it."""
    has_attested_message = False
    trail: tuple[LogCall, ...] = ()
    """The calls that came before this one in its context. Emptied once it is dispatched."""
    breadcrumb: tuple[object, bytes] = (None, b"")
    """Its safe form as a breadcrumb, once a later error has needed that, and the gate that made it."""

    def __init__(self, event: Event, rank: int, has_consent: bool) -> None:
        self.event = event
        self.rank = rank
        self.has_consent = has_consent
        """Whether sending was allowed at that moment."""
