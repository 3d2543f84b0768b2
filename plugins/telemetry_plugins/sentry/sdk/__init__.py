"""The `sentry_sdk` plugin: the app's own sentry-sdk collects, and we decide and send.

hold        takes hold of every client, and notes which statements name things
events      turns the SDK's errors, messages and scope into our events
transport   what each client gets in place of its own
items       rebuilds spans, check-ins and sessions from an allow-list

Nothing here imports the SDK before the app does.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

from telemetry_core.config import Config
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import RemoteSink
from telemetry_plugins._support import ImportWatch, ignoring, long_life, notice

from ..sink import ClientSink

_KNOWN_VERSIONS = ("2", "3")


@hookimpl
def telemetry_start() -> Callable[[], None]:
    return ImportWatch("sentry_sdk", take_hold).remove


@hookimpl
def telemetry_remote_sinks(config: Config) -> list[RemoteSink]:
    """For a client that was made before `configure()`, so that what waits for its server is sent."""
    with ignoring(AttributeError, KeyError, ValueError):
        options = sys.modules["sentry_sdk"].get_client().options
        dsn = options["dsn"]
        if dsn and "sentry" not in config.enable:
            return [ClientSink(str(dsn), options)]
    return []


@cache
def take_hold(sdk: ModuleType) -> None:
    """Once and for good: a client that outlives our pipeline must not go back to sending by itself."""
    version = str(getattr(sdk, "VERSION", "unknown"))
    if version.partition(".")[0] in _KNOWN_VERSIONS:
        with ignoring(ImportError, AttributeError, TypeError):
            from .hold import install

            install()
            long_life.expect()  # the SDK names spans and reports errors on the event loops of servers
            return
    _silence(sdk)
    notice(
        __name__, f"sentry-sdk {version} is not supported, so it is switched off and what it captures is lost"
    )


def _silence(sdk: Any) -> None:
    """Leave no client a way out, by public names alone."""
    client = getattr(sdk, "Client", None)
    if not isinstance(client, type):
        sdk.init = lambda *arguments, **options: None
        return
    for way_out in ("transport", "spotlight"):
        setattr(client, way_out, property(lambda self: None, lambda self, value: None))
    sdk.Client.capture_event = lambda *arguments, **options: None
