"""Record the errors of a Django project, on WSGI and ASGI.

    handlers   gives each request its own context, by wrapping Django's handlers
    failures   decides what a failed request is recorded as
    project    tells the project's own apps from the rest

Starting reads no setting, so `configure()` may be called from `settings.py`.
"""

# mypy: disable-error-code="import-untyped"
from __future__ import annotations

from collections.abc import Callable

from django.core.signals import got_request_exception

from telemetry_core.bridge import leave_out
from telemetry_core.hooks import hookimpl

from . import failures, handlers, project

_stops: list[Callable[[], object]] = []
_running = 0  # two, for a moment, while one pipeline replaces another


@hookimpl
def telemetry_start() -> Callable[[], None]:
    global _running
    if not _running:
        _stops[:] = handlers.wrap(), leave_out(failures.is_logged_response)
        got_request_exception.connect(failures.record_exception)
    _running += 1
    return _stop


@hookimpl
def telemetry_packages() -> list[str] | None:
    return project.own_packages()


def _stop() -> None:
    global _running
    _running -= 1
    if not _running:
        got_request_exception.disconnect(failures.record_exception)
        while _stops:
            _stops.pop()()
