"""Record the errors of a Django project, on WSGI and ASGI.

    handlers   gives each request its own context, by wrapping Django's handlers
    failures   decides what a failed request is recorded as
    project    tells the project's own apps from the rest

Starting reads no setting, so `configure()` may be called from `settings.py`.
"""

# mypy: disable-error-code="import-untyped"
from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack

from django.core.signals import got_request_exception

from telemetry_core.bridge import attach_once, leave_out
from telemetry_core.config import Config
from telemetry_core.hooks import hookimpl
from telemetry_plugins._support import keep_originals

from . import failures, handlers, project


@hookimpl
def telemetry_start(config: Config) -> Callable[[], None]:
    keep_originals(config.packages, with_neighbours=True)  # which of those are its apps is known only later
    return attach_once(_attach)


@hookimpl
def telemetry_packages() -> list[str] | None:
    return project.own_packages()


def _attach(undo: ExitStack) -> None:
    undo.callback(handlers.wrap())
    undo.callback(leave_out(failures.is_logged_response))
    got_request_exception.connect(failures.record_exception)
    undo.callback(got_request_exception.disconnect, failures.record_exception)
