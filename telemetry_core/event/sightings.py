"""Recognise an exception that comes by a second route, as when it is logged, re-raised and left uncaught.

The note is kept on the exception, like `__notes__`. Built-in exceptions allow no weak reference, a strong one
would keep their frames alive, and their ids are reused at once. It holds only values that can be pickled.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .core import Event

SIGHTING = "__telemetry__"


def earlier_sighting(event: Event) -> tuple[str, bool] | None:
    """The id of the event that first reported this exception, and whether every report so far was handled."""
    error = event.exception.live if event.exception else None
    note = None if error is None else vars(error).get(SIGHTING)
    # The same statement again is another occurrence, as with an exception object that is raised many times.
    return None if note is None or _route(event) in note[2] else note[:2]


def reported_as(error: BaseException) -> str | None:
    """The id under which an exception was sent."""
    return vars(error).get(SIGHTING, (None,))[0]  # type: ignore[no-any-return]


def note_sighting(event: Event) -> None:
    if event.exception is not None and (error := event.exception.live) is not None:
        first, handled, routes = vars(error)[SIGHTING] if event.same_as else (event.id, True, ())
        vars(error)[SIGHTING] = first, handled and event.handled, (*routes, _route(event))


def _route(event: Event) -> int:
    site = event.stack[-1] if event.stack else None
    return hash((site.path, site.line, event.logger) if site else event.raw_message)
