"""What a failed request is recorded as: its exception or, if it had none, its status."""

# mypy: disable-error-code="import-untyped"
from __future__ import annotations

import logging
import sys
from collections.abc import MutableMapping
from functools import partial
from typing import Any

from django.http import UnreadablePostError

from telemetry_core import Safe, log
from telemetry_core.errors import is_abort, peek
from telemetry_core.event import Event, Request
from telemetry_core.web import EVENT_ID

_EXPLAINED = "telemetry.explained"
"""A key in the scope or environ: an exception accounts for this request's 500. The middleware heeds it."""


def record_exception(request: object = None, **signal: object) -> None:
    """Receives `got_request_exception`, which Django does not send for what it answers with a 4xx."""
    error, carrier = sys.exception(), carrier_of(request)
    if error is None:
        return
    carrier[_EXPLAINED] = True
    if isinstance(error, UnreadablePostError):
        log.info(Safe("the client disconnected"))
    elif not is_abort(error):
        _record(request, "unhandled error in a request", error)


def record_response(request: object, response: object) -> None:
    """A 5xx is an error of its own, unless the request has recorded one that explains it."""
    status, carrier = peek(response, "status_code"), carrier_of(request)
    if (
        isinstance(status, int)
        and 500 <= status <= 599
        and not (_EXPLAINED in carrier or EVENT_ID in carrier)
    ):
        _record(request, f"responded with status {int(status)}", None)


def is_logged_response(record: logging.LogRecord) -> bool:
    """Whether Django is logging a response as an error. It is recorded already, or is the client's fault."""
    is_djangos = f"{record.name}.".startswith(("django.request.", "django.security.", "django.server."))
    return is_djangos and record.levelno >= logging.ERROR and hasattr(record, "status_code")


def carrier_of(request: object) -> MutableMapping[str, Any]:
    """The request's ASGI scope or WSGI environ."""
    found = (peek(request, name) for name in ("scope", "environ"))
    return next((carrier for carrier in found if isinstance(carrier, dict)), {})


def route_of(request: object) -> str | None:
    """Not attested, because a URLconf can be built from data. The splitter decides what of it leaves."""
    route = peek(request, "resolver_match.route")
    return f"/{route.removeprefix('^')}" if isinstance(route, str) else None


def _record(request: object, message: str, error: BaseException | None) -> None:
    if event_id := log.emit("error", Safe(message), error, {}, None, partial(_annotate, request)):
        carrier_of(request).setdefault(EVENT_ID, event_id)


def _annotate(request: object, event: Event) -> None:
    """The middleware adds the request too, but Django's test client does not pass through it."""
    event.handled = event.exception is None
    if request is not None:
        event.request = Request(peek(request, "method"), route_of(request), peek(request, "path"))
