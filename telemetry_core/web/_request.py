"""What the two middlewares share: one request's context, and the recording of its failure."""

from __future__ import annotations

import sys
from collections.abc import Callable, MutableMapping
from types import TracebackType
from typing import Any

from .. import log
from .._capture import LEVELS, NOWHERE, Event, Request, Safe, earlier_sighting, note_sighting, sighting_of
from .._capture.emit import trail
from ..errors import is_abort, raise_if_from_signal_handler

EVENT_ID = "telemetry.event_id"
"""The key, in the ASGI scope or the WSGI environ, of the id of the request's latest error."""

_HANDLING = "telemetry.handling"
"""The key by which a middleware finds another that is around it."""
_EXPLAINED = "telemetry.explained"
"""The key that says that something which is no error, such as a disconnect, accounts for a 5xx."""
_DISCONNECTS = {
    ("starlette.requests", "ClientDisconnect"),
    ("starlette.websockets", "WebSocketDisconnect"),
}

RouteFinder = Callable[[Any], "str | Safe | None"]


class Handling(log.unit_of_work):
    """Enter it around each piece of work for one request. It records what escapes, and lets it go on.

    A 5xx is a failure too, unless the request has recorded an error. Its exception is recorded at once, since
    the framework may clear the traceback. A bare status waits for `finish`, as an exception may yet escape.
    """

    def __init__(self, carrier: MutableMapping[str, Any], method: str, path: str, route: RouteFinder) -> None:
        super().__init__(self._annotate)
        self._carrier, self._method, self._path, self._route = carrier, method, path, route
        self._pattern: str | Safe | None = None
        self._around: Handling | None = None
        self._recorded_inside: BaseException | None = None
        self._send_error: OSError | None = None
        self._status = 0
        self._answered: tuple[Exception, str | None] | None = None
        """The exception that was recorded for a 5xx, and its event's id."""
        self._servers_error: BaseException | None = None
        """What the caller was handling on entry, which says nothing about this request."""
        if _HANDLING in carrier:
            self._trail = trail.get()  # the request began further out

    def __enter__(self) -> None:
        super().__enter__()
        self._servers_error = sys.exception()
        self._around = self._carrier.get(_HANDLING)
        self._carrier[_HANDLING] = self

    def __exit__(self, cls: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            if isinstance(error, Exception) and not is_abort(error):
                self._record(error)
            if error is not None:
                self.finish()
        finally:
            self._recorded_inside = self._send_error = self._servers_error = None  # exceptions hold frames
            if self._around is None:
                self._carrier.pop(_HANDLING, None)
            else:
                self._carrier[_HANDLING] = self._around
            super().__exit__(cls, error, traceback)

    def responding(self, status: object, uncaught: object = None) -> None:
        """The app begins its response. `uncaught` is the exception that it gives as the reason, if any."""
        self._status = int(status) if isinstance(status, int) and 500 <= status <= 599 else 0
        if not self._status or self._answered:
            return
        error = sys.exception() if uncaught is None else uncaught
        if not isinstance(error, Exception) or error is self._servers_error or is_abort(error):
            return
        # An error that the request logged earlier does not account for one that nobody has caught.
        is_news = error is uncaught and error is not self._recorded_inside and not sighting_of(error)
        if is_news or not self._is_explained():
            self._answered = error, self._record(error)

    def finish(self) -> None:
        """No exception is to be expected any more."""
        if self._status and not self._is_explained():
            log.emit("error", Safe(f"responded with status {self._status}"), None, {}, None)
        self._status, self._answered = 0, None

    def send_failed(self, error: OSError) -> None:
        self._send_error = error

    def find_route(self) -> str | Safe | None:
        """Asked for late, because the app's router finds it after us."""
        try:
            self._pattern = self._route(self._carrier) or self._pattern
        except Exception as error:
            raise_if_from_signal_handler(error)
        return self._pattern

    def _is_explained(self) -> bool:
        return EVENT_ID in self._carrier or _EXPLAINED in self._carrier

    def _record(self, error: Exception) -> str | None:
        if self._around is not None:
            self._around._recorded_inside = error
        answered, answered_id = self._answered or (None, None)
        if error is self._recorded_inside or error is answered:
            return None
        if self._is_disconnect(error):
            self._publish(_EXPLAINED, True)
            _note_disconnect(error)
            return None

        def annotate(event: Event) -> None:
            event.handled = False
            if answered is not None and _wraps(error, answered):
                event.same_as = answered_id

        return log.emit("error", Safe("unhandled error in a request"), error, {}, None, annotate)

    def _is_disconnect(self, error: BaseException) -> bool:
        if isinstance(error, BaseExceptionGroup):
            return all(self._is_disconnect(member) or is_abort(member) for member in error.exceptions)
        names = {(cls.__module__, cls.__name__) for cls in type(error).__mro__}
        return error is self._send_error or not names.isdisjoint(_DISCONNECTS)

    def _annotate(self, event: Event) -> None:
        event.request = Request(self._method, self.find_route(), self._path)
        if LEVELS[event.level] >= LEVELS["error"]:
            earlier = earlier_sighting(event)
            self._publish(EVENT_ID, earlier.first_id if earlier else event.same_as or event.id)

    def _publish(self, key: str, value: object) -> None:
        self._carrier[key] = value
        if self._around is not None:  # a router in between may have copied the scope
            self._around._publish(key, value)


def _wraps(error: BaseException, inner: BaseException) -> bool:
    """Whether `error` only passes `inner` on: it was raised from it, or is a group of nothing else."""
    if isinstance(error, BaseExceptionGroup):
        return all(_wraps(member, inner) for member in error.exceptions)
    return error is inner or error.__cause__ is inner


def _note_disconnect(error: Exception) -> None:
    """The server may yet log the exception as an error. This makes that a repeat, which is not sent."""
    event = Event("info", "the client disconnected", error, {}, NOWHERE)
    event.id = log.info(Safe(event.message)) or event.id
    event.handled = False
    note_sighting(error, event, is_sent=True)
