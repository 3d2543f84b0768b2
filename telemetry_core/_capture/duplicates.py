"""Recognise an exception that comes by a second route, as when it is logged, re-raised and left uncaught.

The exception is the host's, so nothing is written on it. Nor is it kept alive, with its frames. Its id alone
would not do, because the next exception often gets the same one, so each note also holds a proof of identity.
"""

from __future__ import annotations

from _weakref import ref  # `weakref` would double the facade's import time

from .inspection import ARGS
from .taxonomy import TelemetryError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from logging import LogRecord

    from .event import Event

_GENERATION = 500
_ATTRIBUTES = vars(BaseException)["__dict__"].__get__
_PYTHONS_OWN_SLOT = vars(TelemetryError)["__weakref__"].__doc__


class Sighting:
    """How an exception has been reported so far."""

    __slots__ = ("first_id", "proof", "routes", "was_handled")

    first_id: str
    was_handled: bool
    routes: tuple[object, ...]
    proof: object
    """A weak reference. A compiled exception allows none, but it has parts that no other object shares,
    and whose ids cannot be reused while we hold them. An empty `__dict__` keeps nothing else alive."""


_newer: dict[int, Sighting] = {}
_older: dict[int, Sighting] = {}

left_out: list[Callable[[LogRecord], bool]] = []
"""Each recognises records of `logging` that tell of a failure which is recorded in another way."""


def sighting_of(error: BaseException | None) -> Sighting | None:
    if error is None or (note := _newer.get(id(error)) or _older.get(id(error))) is None:
        return None
    if type(proof := note.proof) is ref:
        return note if proof() is error else None
    if _clears_weak_references(type(error)):
        return None
    attributes = _ATTRIBUTES(error)
    return (
        note if proof is attributes or proof is attributes.get("__notes__") or proof is ARGS(error) else None
    )


def earlier_sighting(error: BaseException, event: Event) -> Sighting | None:
    """The same statement again is another occurrence, as with one exception that is raised many times."""
    note = sighting_of(error)
    return None if note is None or _route(event) in note.routes else note


def note_sighting(error: BaseException, event: Event, is_sent: bool) -> bool:
    """Sets the event's `same_as` on a repeat. False if it is not even worth logging."""
    global _newer, _older
    note, route = sighting_of(error), _route(event)
    if note and route not in note.routes:
        if not note.was_handled and not event.handled and event.logger is not None:
            return False
        event.same_as = note.first_id
        note.was_handled &= event.handled
        note.routes += (route,)
    elif is_sent:
        note = Sighting()
        note.first_id, note.was_handled, note.routes = event.id, event.handled, (route,)
        if _clears_weak_references(type(error)):
            note.proof = ref(error)
        else:
            attributes = _ATTRIBUTES(error)
            note.proof = (attributes and (attributes.get("__notes__") or ARGS(error))) or attributes
        if len(_newer) >= _GENERATION:
            _newer, _older = {}, _newer
        _newer[id(error)] = note
    return True


def forget_sightings() -> None:
    """For when the reports so far will never be sent."""
    _newer.clear()
    _older.clear()


def _clears_weak_references(cls: type) -> bool:
    """Whether a `class` statement gave it its slot for them.

    A class that mypyc has compiled takes a weak reference too, but leaves it pointing at freed memory.
    """
    if not cls.__weakrefoffset__:
        return False
    while cls.__base__ is not None and cls.__base__.__weakrefoffset__:
        cls = cls.__base__
    slot = vars(cls).get("__weakref__")
    return slot is not None and slot.__doc__ == _PYTHONS_OWN_SLOT


def _route(event: Event) -> object:
    return (event.site.frames[-1], event.logger) if event.site.frames else event.message
