"""The way of an event: hooks, the split, the local sinks, the outboxes."""

from __future__ import annotations

from collections.abc import Iterable
from contextvars import ContextVar
from functools import partial
from typing import Any

from .._capture import LEVELS, AssemblyFailed, Event, earlier_sighting, note_sighting
from .._config.schema import Config
from .._local.reports import Faults
from .._local.sink_state import SinkState
from .._local.sinks import LocalSinks
from .._privacy.gate import Gate
from .._remote.protocol import LocalSink
from .._remote.sender import Sender
from .._remote.sending import is_sending
from .enrich import Enricher
from .plugins import Plugins, is_async, unique

_MAX_NESTING = 4
_nesting = ContextVar("telemetry_hook_nesting", default=0)


class Pipeline:
    """Building one starts nothing, so a failure leaves the running pipeline as it was."""

    def __init__(self, config: Config, objects: Iterable[object], only_sink: LocalSink | None = None) -> None:
        """`only_sink`, for tests, takes the place of the plugins' local sinks."""
        self.config = config
        self.faults = Faults()
        self.plugins = Plugins(config, objects)
        splitters = self.plugins.assemble("telemetry_splitter")
        self._enricher = Enricher(self.plugins, self.faults)
        self._gate = Gate(
            config, splitters[-1] if splitters else None, self._enricher.mask, self.faults.report
        )
        self._remote_rank = LEVELS[config.remote_level]

        names: dict[str, Any] = {}
        local = {"test": only_sink} if only_sink else self._sinks("telemetry_local_sinks", ("write",), names)
        self.local = LocalSinks(local, self.faults)
        needed = ("send", "name", "destination")
        remote = self._sinks("telemetry_remote_sinks", needed, names) if config.consent else {}
        self.senders = [Sender(name, sink, config, self.faults) for name, sink in remote.items()]
        if len({sender.directory for sender in self.senders}) < len(self.senders):
            raise AssemblyFailed("two remote sinks have the same destination, and would share one outbox")
        self.outlets: list[SinkState | Sender] = [*self.local.states, *self.senders]
        self.faults.write = self.local.write

    def dispatch(self, event: Event, on_its_thread: bool = True) -> None:
        routine = event.exception is None and LEVELS[event.level] < self._remote_rank
        # An event that already has its safe form was handed on by a pipeline that was closing.
        if (routine and not self._enricher.sees_every_event) or event.safe is not None:
            event.trail = ()
            if event.safe is None:
                event.has_consent = self._gate.allows(event)
            self.local.write(event)
            return
        event.has_consent = self._gate.allows(event)
        if event.exception is not None and LEVELS[event.level] >= self._remote_rank:
            if (earlier := earlier_sighting(event)) is not None:
                if not earlier.was_handled and not event.handled and event.logger is not None:
                    return  # a server is logging what the middleware has just recorded, and adds nothing
                event.same_as = earlier.first_id
            note_sighting(event, earlier)
        self._prepare(event, on_its_thread)
        self.local.write(event)
        # What a sink logs while sending would otherwise be sent, and logged, for ever.
        if event.safe is not None and event.has_consent and event.same_as is None and not is_sending():
            for sender in self.senders:
                sender.put(event.safe)

    def replay(self, event: Event) -> None:
        self.dispatch(event, on_its_thread=False)

    def before_fork(self) -> None:
        for sender in self.senders:
            sender.before_fork()
        self.local.before_fork()

    def after_fork_in_parent(self) -> None:
        self.local.after_fork_in_parent()
        for sender in self.senders:
            sender.after_fork_in_parent()

    def after_fork_in_child(self) -> None:
        self.faults.start_afresh()
        for sender in self.senders:
            sender.after_fork_in_child()
        self.local.after_fork_in_child()

    def _prepare(self, event: Event, on_its_thread: bool) -> None:
        # A hook that logs comes back here. Past a few turns, its event goes on without the hooks.
        nesting = _nesting.get()
        with_hooks = nesting < _MAX_NESTING
        token = _nesting.set(nesting + 1)
        try:
            if with_hooks:
                self._enricher.enrich(event, on_its_thread=on_its_thread)
            else:
                self._enricher.withhold_unmasked(event)
            if LEVELS[event.level] >= self._remote_rank:
                event.safe = self._gate.safe_form(event, with_plugins=with_hooks)
        except Exception as error:  # the local sinks still get what there is
            self.faults.report("an event could not be prepared for sending", error)
            event.drop_exceptions()
        finally:
            _nesting.reset(token)
            event.trail = ()

    def _sinks(self, hook: str, needed: tuple[str, ...], taken: dict[str, Any]) -> dict[str, Any]:
        sinks = {}
        for found in self.plugins.assemble(hook, partial(_checked_sinks, needed)):
            for sink in found:
                name = unique(str(getattr(sink, "name", type(sink).__name__)), taken)
                sinks[name] = taken[name] = sink
        return sinks


def _checked_sinks(needed: tuple[str, ...], result: Any) -> list[Any]:
    if not isinstance(result, Iterable) or hasattr(result, needed[0]):
        raise TypeError("the hook must return a list of sinks")
    sinks = list(result)
    for sink in sinks:
        if missing := [name for name in needed if not hasattr(sink, name)]:
            raise TypeError(f"{type(sink).__name__} lacks '{missing[0]}', so it is not such a sink")
        if "destination" in needed and not isinstance(sink.destination, str):
            raise TypeError(f"{type(sink).__name__}.destination must be a string")
        if any(is_async(getattr(sink, method, None)) for method in (needed[0], "flush", "close")):
            raise TypeError(f"the methods of {type(sink).__name__} must not be async")
    return sinks
