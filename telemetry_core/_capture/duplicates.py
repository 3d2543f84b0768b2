"""Recognise an exception that comes by a second route, as when it is logged, re-raised and left uncaught."""

from __future__ import annotations

from .identity import ExceptionTable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from logging import LogRecord

    from .event import Event


class Sighting:
    """How an exception has been reported so far."""

    __slots__ = ("first_id", "routes", "was_handled")

    def __init__(self, event: Event, route: object) -> None:
        self.first_id = event.id
        self.was_handled = event.handled
        self.routes: tuple[object, ...] = (route,)


_sightings = ExceptionTable()

left_out: list[Callable[[LogRecord], bool]] = []
"""Each recognises records of `logging` that tell of a failure which is recorded in another way."""


def sighting_of(error: BaseException | None) -> Sighting | None:
    sighting: Sighting | None = None if error is None else _sightings.get(error)
    return sighting


def earlier_sighting(error: BaseException, event: Event) -> Sighting | None:
    """The same statement again is another occurrence, as with one exception that is raised many times."""
    note = sighting_of(error)
    return None if note is None or route_of(event) in note.routes else note


def note_sighting(error: BaseException, event: Event, is_sent: bool) -> bool:
    """Sets the event's `same_as` on a repeat. False if it is not even worth logging."""
    note, route = sighting_of(error), route_of(event)
    if note and route not in note.routes:
        if not note.was_handled and not event.handled and event.logger is not None:
            return False
        event.same_as = note.first_id
        note.was_handled &= event.handled
        note.routes += (route,)
    elif is_sent:
        _sightings.set(error, Sighting(event, route))
    return True


def forget_sightings() -> None:
    """For when the reports so far will never be sent."""
    _sightings.clear()


def route_of(event: Event) -> object:
    """What tells one way of reporting an exception from another: the statement, or else the message."""
    return (event.site.frames[-1], event.logger) if event.site.frames else event.message
