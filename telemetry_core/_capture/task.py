"""The background task in which an event happened."""

from __future__ import annotations

from .text import clean

_MAX_RETRIES = 999


class Task:
    """One run of a queue's task. Any argument may come from the broker, so none is taken on trust.

    `function` is the dotted name of the function or class that the task runs. It leaves if trusted code
    defines it. `name` leaves in its place if that module declares the task with it, as a literal.
    `retries` counts the earlier attempts, and leaves. `id` does not.
    """

    __slots__ = ("function", "id", "name", "retries")

    def __init__(self, name: object, function: object, id: object = None, retries: object = None) -> None:
        self.name, self.function, self.id = _text(name), _text(function), _text(id)
        self.retries = min(retries, _MAX_RETRIES) if type(retries) is int and retries >= 0 else None


def _text(value: object) -> str | None:
    return clean(value) if type(value) is str else None
