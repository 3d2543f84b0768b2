"""What the two middlewares share: one request's context, and the recording of its failure."""

from __future__ import annotations

from collections.abc import Callable, MutableMapping
from contextlib import suppress
from types import TracebackType
from typing import Any

from .. import log
from .._capture import LEVELS, Event, Request, Safe, earlier_sighting
from ..errors import is_abort

EVENT_ID = "telemetry.event_id"
"""The key, in the ASGI scope or the WSGI environ, of the id of the request's latest error."""

RouteFinder = Callable[[Any], "str | Safe | None"]


class Handling(log.unit_of_work):
    """Enter it around each piece of work for one request. It records what escapes, and lets it go on."""

    def __init__(self, carrier: MutableMapping[str, Any], method: str, path: str, route: RouteFinder) -> None:
        super().__init__(self._annotate)
        self._carrier, self._method, self._path, self._route = carrier, method, path, route
        self._pattern: str | Safe | None = None

    def __exit__(self, cls: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            if isinstance(error, Exception) and not is_abort(error):
                log.emit("error", Safe("unhandled error in a request"), error, {}, None, log.unhandled)
        finally:
            super().__exit__(cls, error, traceback)

    def find_route(self) -> str | Safe | None:
        """Asked for late, because the app's router finds it after us."""
        with suppress(Exception):
            self._pattern = self._route(self._carrier) or self._pattern
        return self._pattern

    def _annotate(self, event: Event) -> None:
        event.request = Request(self._method, self.find_route(), self._path)
        if LEVELS[event.level] >= LEVELS["error"]:
            self._carrier[EVENT_ID] = earlier.first_id if (earlier := earlier_sighting(event)) else event.id
