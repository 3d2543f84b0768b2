"""The hooks that a plugin may implement. Mark each implementation with `@hookimpl`.

Hooks hand over objects, and the pipeline calls each implementation under its own guard.
An implementation may leave out arguments that it does not need.
"""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import pluggy

from ._config.schema import Config
from ._local.sinks import LocalSink
from ._privacy.safe_event import SafeEvent
from ._privacy.splitter import NativeCrash, Splitter
from ._remote.protocol import RemoteSink

__all__ = ["hookimpl"]

hookimpl = pluggy.HookimplMarker("telemetry_core")
hookspec = pluggy.HookspecMarker("telemetry_core")


@hookspec
def telemetry_local_sinks(config: Config) -> Iterable[LocalSink]:
    """Sinks that get every event in full, and keep it on this machine."""


@hookspec
def telemetry_remote_sinks(config: Config) -> Iterable[RemoteSink]:
    """Sinks that get safe events. Not called with `remote = false` or `DO_NOT_TRACK`."""


@hookspec
def telemetry_splitter(config: Config) -> Splitter | None:
    """The judge of which text may leave. A plugin given later outranks one given earlier."""


@hookspec
def telemetry_packages(config: Config) -> Iterable[str] | None:
    """More packages that are the app's own, as if `packages` listed them.

    Asked at the first error. Return None if it is too early to tell, and the next error asks again.
    """


@hookspec
def telemetry_start(config: Config) -> Callable[[], object] | None:
    """Start bringing in events from elsewhere. Return a function that stops doing so."""


@hookspec
def telemetry_native_crashes(config: Config) -> Iterable[NativeCrash]:
    """Crashes of earlier runs, asked for once the pipeline is up. Each is stored before the next is taken."""


@hookspec
def telemetry_trace() -> tuple[str, str] | None:
    """The calling thread's trace id and span id, as 32 and 16 hex digits."""


@hookspec
def telemetry_facts(exception: BaseException) -> Mapping[str, object] | None:
    """Facts about one exception of a chain. They stay local, except values wrapped in `Safe`."""


@hookspec
def telemetry_before_send(event: SafeEvent) -> SafeEvent | None:
    """Return the event, perhaps `tagged()` or `grouped_by()`, or None to keep it on this machine."""


@hookspec
def telemetry_mask(text: str) -> str:
    """Mask a message, note or string value before any sink sees it."""
