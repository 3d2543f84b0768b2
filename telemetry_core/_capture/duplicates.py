"""Know an exception again, as when it is logged, re-raised and left uncaught.

The exception is the host's, so nothing is written on it. Nor is it kept alive, with its frames.
Its id alone would not do, because the next exception often gets the same one. So each note also holds a
proof of identity. That is a weak reference where the class allows one. A compiled exception does not, but it
has parts that no other object shares, and whose ids cannot be reused while we hold them. An empty `__dict__`
keeps nothing else alive.
"""

from __future__ import annotations

from _weakref import ref  # `weakref` would double the facade's import time

from .._base import ARGS, TelemetryError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from logging import LogRecord
    from typing import Any

    from .event import Event

_GENERATION = 500
_ATTRIBUTES = vars(BaseException)["__dict__"].__get__
_PYTHONS_OWN_SLOT = vars(TelemetryError)["__weakref__"].__doc__


class ExceptionTable:
    """Holds a value for each of the latest 500 to 1,000 exceptions that it was given."""

    def __init__(self) -> None:
        self._newer: dict[int, tuple[object, Any]] = {}
        self._older: dict[int, tuple[object, Any]] = {}

    def get(self, error: BaseException) -> Any:
        found = self._newer.get(id(error)) or self._older.get(id(error))
        if found is not None and _is_proved(error, found[0]):
            return found[1]
        return None

    def set(self, error: BaseException, value: object) -> None:
        if len(self._newer) >= _GENERATION:
            self._newer, self._older = {}, self._newer
        self._newer[id(error)] = _proof_of(error), value

    def clear(self) -> None:
        self._newer, self._older = {}, {}


def _proof_of(error: BaseException) -> object:
    if _clears_weak_references(type(error)):
        return ref(error)
    attributes = _ATTRIBUTES(error)
    if attributes:  # which could hold anything
        return attributes.get("__notes__") or ARGS(error) or attributes
    return attributes


def _is_proved(error: BaseException, proof: object) -> bool:
    if type(proof) is ref:
        return proof() is error
    if _clears_weak_references(type(error)):
        return False
    attributes = _ATTRIBUTES(error)
    return proof is attributes or proof is attributes.get("__notes__") or proof is ARGS(error)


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


class Sighting:
    """How an exception has been reported so far."""

    __slots__ = ("first_id", "reporters", "was_handled")

    def __init__(self, event: Event, reporter: object) -> None:
        self.first_id = event.id
        self.was_handled = event.handled
        self.reporters: tuple[object, ...] = (reporter,)


_sightings = ExceptionTable()

left_out: list[Callable[[LogRecord], bool]] = []
"""Each recognises records of `logging` that tell of a failure which is recorded in another way."""


def sighting_of(error: BaseException | None) -> Sighting | None:
    sighting: Sighting | None = None if error is None else _sightings.get(error)
    return sighting


def earlier_sighting(event: Event) -> Sighting | None:
    """How another statement has reported the event's exception, if one has.

    The same statement again is another occurrence, as with one exception that is raised many times.
    """
    note = sighting_of(event.error)
    return None if note is None or reporter_of(event) in note.reporters else note


def note_sighting(error: BaseException, event: Event, is_sent: bool) -> bool:
    """Note that `event` reports `error`. If another statement has done so, set the event's `same_as`.

    Returns False if the event is not even worth logging: a server's logger repeats an unhandled error.
    """
    note, reporter = sighting_of(error), reporter_of(event)
    if note and reporter not in note.reporters:
        if not note.was_handled and not event.handled and event.logger is not None:
            return False
        event.same_as = note.first_id
        note.was_handled &= event.handled
        note.reporters += (reporter,)
    elif is_sent:
        _sightings.set(error, Sighting(event, reporter))
    return True


def forget_sightings() -> None:
    """For when the reports so far will never be sent."""
    _sightings.clear()


def reporter_of(event: Event) -> object:
    """What tells one way of reporting an exception from another: the statement, or else the message."""
    return (event.site.frames[-1], event.logger) if event.site.frames else event.message
