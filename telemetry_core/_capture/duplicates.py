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

    def __init__(self, error: BaseException, first_id: str) -> None:
        self.first_id = first_id
        self.was_handled = True
        self.routes: list[object] = []
        # A built-in exception allows no weak reference. But it has parts that no other object shares, and
        # whose ids cannot be reused while we hold them. An empty `__dict__` keeps nothing else alive.
        if type(error).__weakrefoffset__:
            self.proof: object = ref(error)
        else:
            attributes = getattr(error, "__dict__", None)
            self.proof = attributes if attributes == {} else error.args or attributes

    def is_of(self, error: BaseException) -> bool:
        if isinstance(self.proof, ref):
            return self.proof() is error
        part = peek(error, "args" if type(self.proof) is tuple else "__dict__")
        return part is not None and part is self.proof


_notes: dict[int, Sighting] = {}

left_out: list[Callable[[LogRecord], bool]] = []
"""Each recognises records of `logging` that tell of a failure which is recorded in another way."""


def sighting_of(error: BaseException | None) -> Sighting | None:
    note = _notes.get(id(error))
    return note if note is not None and error is not None and note.is_of(error) else None


def earlier_sighting(event: Event) -> Sighting | None:
    """The same statement again is another occurrence, as with one exception that is raised many times."""
    note = sighting_of(event.exception.live if event.exception else None)
    return None if note is None or _route(event) in note.routes else note


def note_sighting(event: Event, *, is_sent: bool) -> bool:
    """Sets `same_as` on a repeat. False if the event is not even worth logging."""
    if (note := earlier_sighting(event)) is not None:
        if not note.was_handled and not event.handled and event.logger is not None:
            return False
        event.same_as = note.first_id
    elif is_sent and event.exception is not None and (error := event.exception.live) is not None:
        if len(_notes) >= _MAX_NOTES:
            for oldest in list(_notes)[: _MAX_NOTES // 2]:
                _notes.pop(oldest, None)
        _notes.pop(id(error), None)  # so that it counts as the newest
        _notes[id(error)] = note = Sighting(error, event.id)
    else:
        return True
    note.was_handled &= event.handled
    note.routes.append(_route(event))
    return True


def forget_sightings() -> None:
    """For when the reports so far will never be sent."""
    _notes.clear()


def _route(event: Event) -> object:
    return (event.site.frames[-1], event.logger) if event.site.frames else event.message
