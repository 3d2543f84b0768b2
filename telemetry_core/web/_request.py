"""What the two middlewares share: one request's context, and the recording of its failure."""

from __future__ import annotations

from collections.abc import Callable, MutableMapping
from types import TracebackType
from typing import Any

from .. import log
from .._capture import LEVELS, NOWHERE, Event, Request, Safe, earlier_sighting, note_sighting
from .._capture.trail import trail
from ..errors import is_abort, raise_if_from_signal_handler

EVENT_ID = "telemetry.event_id"
"""The key, in the ASGI scope or the WSGI environ, of the id of the request's latest error."""

_HANDLING = "telemetry.handling"
"""The key by which a middleware finds another that is around it."""
_DISCONNECTS = {
    ("starlette.requests", "ClientDisconnect"),
    ("starlette.websockets", "WebSocketDisconnect"),
}

RouteFinder = Callable[[Any], "str | Safe | None"]


class Handling(log.unit_of_work):
    """Enter it around each piece of work for one request. It records what escapes, and lets it go on."""

    def __init__(self, carrier: MutableMapping[str, Any], method: str, path: str, route: RouteFinder) -> None:
        super().__init__(self._annotate)
        self._carrier, self._method, self._path, self._route = carrier, method, path, route
        self._pattern: str | Safe | None = None
        self._around: Handling | None = None
        self._recorded_inside: BaseException | None = None
        self._send_error: OSError | None = None
        if _HANDLING in carrier:
            self._trail = trail.get()  # the request began further out

    def __enter__(self) -> None:
        super().__enter__()
        self._around = self._carrier.get(_HANDLING)
        self._carrier[_HANDLING] = self

    def __exit__(self, cls: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            if isinstance(error, Exception) and not is_abort(error):
                self._record(error)
        finally:
            self._recorded_inside = self._send_error = None  # exceptions hold frames
            if self._around is None:
                self._carrier.pop(_HANDLING, None)
            else:
                self._carrier[_HANDLING] = self._around
            super().__exit__(cls, error, traceback)

    def send_failed(self, error: OSError) -> None:
        self._send_error = error

    def find_route(self) -> str | Safe | None:
        """Asked for late, because the app's router finds it after us."""
        try:
            self._pattern = self._route(self._carrier) or self._pattern
        except Exception as error:
            raise_if_from_signal_handler(error)
        return self._pattern

    def _record(self, error: Exception) -> None:
        if self._around is not None:
            self._around._recorded_inside = error
        if error is self._recorded_inside:
            return
        if self._is_disconnect(error):
            _note_disconnect(error)
        else:
            log.emit("error", Safe("unhandled error in a request"), error, {}, None, log.unhandled)

    def _is_disconnect(self, error: BaseException) -> bool:
        if isinstance(error, BaseExceptionGroup):
            return all(self._is_disconnect(member) or is_abort(member) for member in error.exceptions)
        names = {(cls.__module__, cls.__name__) for cls in type(error).__mro__}
        return error is self._send_error or not names.isdisjoint(_DISCONNECTS)

    def _annotate(self, event: Event) -> None:
        event.request = Request(self._method, self.find_route(), self._path)
        if LEVELS[event.level] >= LEVELS["error"]:
            errors = event.chain and event.chain.errors
            earlier = earlier_sighting(errors[0], event) if errors else None
            self._publish(earlier.first_id if earlier else event.id)

    def _publish(self, event_id: str) -> None:
        self._carrier[EVENT_ID] = event_id
        if self._around is not None:  # a router in between may have copied the scope
            self._around._publish(event_id)


def _note_disconnect(error: Exception) -> None:
    """The server may yet log the exception as an error. This makes that a repeat, which is not sent."""
    event = Event("info", "the client disconnected", error, {}, NOWHERE)
    event.id = log.info(Safe(event.message)) or event.id
    event.handled = False
    note_sighting(error, event, is_sent=True)
