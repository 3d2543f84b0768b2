"""Recognise an exception that comes by a second route, as when it is logged, re-raised and left uncaught.

The exception is the host's, so nothing is written on it. Nor is it kept alive, with its frames. Its id alone
would not do, because the next exception often gets the same one, so each note also holds a proof of identity.
"""

from __future__ import annotations

from _weakref import ref  # `weakref` would double the facade's import time

from .inspection import peek

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from logging import LogRecord

    from .event import Event

_MAX_NOTES = 1_000


class Sighting:
    """How an exception has been reported so far."""

    __slots__ = ("first_id", "proof", "routes", "was_handled")

    def __init__(self, error: BaseException, first: Event) -> None:
        self.first_id = first.id
        self.was_handled = first.handled
        self.routes: tuple[object, ...] = (_route(first),)
        # A built-in exception allows no weak reference. But it has parts that no other object shares, and
        # whose ids cannot be reused while we hold them. An empty `__dict__` keeps nothing else alive.
        if type(error).__weakrefoffset__:
            self.proof: object = ref(error)
        else:
            attributes = getattr(error, "__dict__", None)
            self.proof = attributes if attributes == {} else error.args or attributes


_notes: dict[int, Sighting] = {}

left_out: list[Callable[[LogRecord], bool]] = []
"""Each recognises records of `logging` that tell of a failure which is recorded in another way."""


def sighting_of(error: BaseException | None) -> Sighting | None:
    if (note := _notes.get(id(error))) is None or (proof := note.proof) is None:
        return None
    if type(proof) is ref:
        return note if proof() is error is not None else None
    return note if peek(error, "args" if type(proof) is tuple else "__dict__") is proof else None


def earlier_sighting(error: BaseException, event: Event) -> Sighting | None:
    """The same statement again is another occurrence, as with one exception that is raised many times."""
    note = sighting_of(error)
    return None if note is None or _route(event) in note.routes else note


def note_sighting(error: BaseException, event: Event, is_sent: bool) -> bool:
    """Sets the event's `same_as` on a repeat. False if it is not even worth logging."""
    if note := earlier_sighting(error, event):
        if not note.was_handled and not event.handled and event.logger is not None:
            return False
        event.same_as = note.first_id
        note.was_handled &= event.handled
        note.routes += (_route(event),)
    elif is_sent:
        # Taken out first, so that it counts as the newest.
        if _notes.pop(key := id(error), None) is None and len(_notes) >= _MAX_NOTES:
            for oldest in list(_notes)[: _MAX_NOTES // 2]:
                _notes.pop(oldest, None)
        _notes[key] = Sighting(error, event)
    return True


def forget_sightings() -> None:
    """For when the reports so far will never be sent."""
    _notes.clear()


def _route(event: Event) -> object:
    return (event.site.frames[-1], event.logger) if event.site.frames else event.message
