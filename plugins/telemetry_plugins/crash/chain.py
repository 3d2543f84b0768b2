"""What all the hooks share: standing in front of another hook, and recording an exception."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from telemetry_core import Event, Safe, log
from telemetry_core.errors import is_abort


class Chained:
    """Takes the place of one of the interpreter's hooks, and then calls the one that it replaced."""

    def __init__(self, owner: object, name: str, record: Callable[..., Any]) -> None:
        """`record` returns True if it has shown the error, so that the interpreter's own hook need not."""
        self._owner, self._name = owner, name
        self._record: Callable[..., Any] | None = record
        self._earlier = getattr(owner, name)
        setattr(owner, name, self)

    def __call__(self, *args: Any, **options: Any) -> None:
        earlier = self._earlier
        while isinstance(earlier, Chained) and earlier._record is None:  # left by an earlier configure()
            earlier = earlier._earlier
        # sentry-sdk's hook goes first, so that the event has its scope, and the app's filters apply.
        sdk_goes_first = str(getattr(earlier, "__module__", "")).startswith("sentry_sdk.")
        if sdk_goes_first:
            earlier(*args, **options)
        shown = False
        try:
            shown = self._record is not None and self._record(*args)
        finally:
            if not (sdk_goes_first or (shown and earlier is sys.__excepthook__)):
                earlier(*args, **options)

    def remove(self) -> None:
        self._record = None  # a hook that was installed after this one still calls it
        if getattr(self._owner, self._name) is self:
            setattr(self._owner, self._name, self._earlier)


def record(level: str, message: str, error: BaseException | None, **fields: object) -> Event | None:
    recorded: list[Event] = []

    def unhandled(event: Event) -> None:
        log.unhandled(event)
        recorded.append(event)

    if error is not None and not isinstance(error, SystemExit) and not is_abort(error):
        known = {key: value for key, value in fields.items() if value is not None}
        log.emit(level, Safe(message), error, known, None, unhandled)
    return recorded[0] if recorded else None
