"""The way of an event: the hooks, the gate, the local sinks, the outboxes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import partial
from typing import Any

from .._base import AssemblyFailed, raise_if_meant_for_the_host
from .._capture import LEVELS, ExceptionInfo, LogCall, note_sighting
from .._config.schema import Config
from .._local.reports import Faults
from .._local.sink_state import LocalSink, SinkState
from .._local.sinks import LocalSinks
from .._privacy.gate import Gate
from .._privacy.program_text import RevealNothing, Splitter
from .._remote.sender import Sender
from .._remote.sending import is_sending
from .._system.preparation import Preparation
from .enrich import Enricher
from .plugins import AppPackages, Plugins, is_async, unique
from .review import is_ignored, review

_MAX_NESTING = 4
_LOADING_PATIENCE = 2.0
_nesting = ContextVar("telemetry_hook_nesting", default=0)


class Pipeline:
    """Building one starts nothing, so a failure leaves the running pipeline as it was."""

    def __init__(self, config: Config, objects: Iterable[object], only_sink: LocalSink | None = None) -> None:
        """`only_sink`, for tests, takes the place of all the plugins' sinks."""
        self.config = config
        self.faults = Faults()
        self.plugins = Plugins(config, objects)
        self._packages = AppPackages(config, self.plugins, self.faults)
        self._enricher = self._new_enricher()
        self._reviewers = self.plugins.implementations("telemetry_before_send")
        self._remote_rank = LEVELS[config.remote_level]
        mask = self._enricher.mask
        self._gate = self._gate_without_splitter = Gate(config, RevealNothing(), mask)
        self._gate_without_plugins = Gate(config, RevealNothing(), mask and (lambda text: "<*>"))
        self._add_worker_frames: Callable[[ExceptionInfo], None] | None = None
        self.preparation = Preparation(
            self._load_splitter, partial(self.faults.report, "the splitter did not load")
        )

        names: dict[str, Any] = {}
        local = {"test": only_sink} if only_sink else self._sinks("telemetry_local_sinks", ("write",), names)
        self.local = LocalSinks(local, self.faults)
        needed = ("send", "name", "destination")
        remote = (
            self._sinks("telemetry_remote_sinks", needed, names)
            if config.may_ever_send and not only_sink
            else {}
        )
        self.senders = [Sender(name, sink, config, self.faults) for name, sink in remote.items()]
        if len({sender.directory for sender in self.senders}) < len(self.senders):
            raise AssemblyFailed("two remote sinks have the same destination, and would share one outbox")
        self.outlets: list[SinkState | Sender] = [*self.local.states, *self.senders]
        self.faults.write = self.local.write
        is_routine = self._remote_rank > LEVELS["info"] and not self._enricher.sees_every_event
        needs_no_event = is_routine and config.remote != "ask" and self.local.can_write_plain()
        self.write_plain = self.local.write_plain if needs_no_event else None

    def dispatch(self, call: LogCall, on_its_thread: bool = True, gate: Gate | None = None) -> None:
        """`gate` is for an event of another run."""
        event, is_remote = call.event, call.rank >= self._remote_rank
        if self.config.remote is not True and self.config.consent_state == "denied":
            call.has_consent = False
        # An event that already has its safe form was handed on by a pipeline that was closing.
        if not (is_remote or event.chain or self._enricher.sees_every_event) or event.safe_form:
            if call.trail:
                call.trail = ()
            self.local.write(event)
            return
        if (
            is_remote
            and (ignored := self.config.ignore_errors)
            and event.exception
            and is_ignored(event.exception, ignored)
        ):
            is_remote = False
        errors = event.chain and event.chain.errors
        if is_remote and errors and not note_sighting(errors[0], event, call.has_consent):
            # A server is logging what the middleware has just recorded, and adds nothing.
            event.drop_exceptions()  # a warning stays on the trail
            call.trail = ()
            return
        self._prepare(call, is_remote, on_its_thread, gate)
        self.local.write(event)
        # What a sink logs while sending would otherwise be sent, and logged, for ever.
        if self.senders and event.safe_form and call.has_consent and not (event.same_as or is_sending()):
            is_crash = event.level == "critical" and not event.handled
            for sender in self.senders:
                sender.put(event.safe_form.event, is_crash=is_crash)

    def gate_for(self, config: Config, splitter: Splitter, python: str) -> Gate:
        return Gate(config, splitter, self._enricher.mask, python=python)

    def replay(self, call: LogCall) -> None:
        self.dispatch(call, on_its_thread=False)

    def before_fork(self) -> None:
        self.preparation.wait(_LOADING_PATIENCE)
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

    def _prepare(self, call: LogCall, is_remote: bool, on_its_thread: bool, gate: Gate | None) -> None:
        # A hook that logs comes back here. Past a few turns, its event goes on without the hooks.
        event, nesting = call.event, _nesting.get()
        token = _nesting.set(nesting + 1)
        try:
            if nesting >= _MAX_NESTING:
                self._enricher.withhold_unmasked(call)
                event.safe_form = (
                    self._gate_without_plugins.build(call) if is_remote and not self._reviewers else None
                )
                return
            if is_remote and self._packages.unanswered:
                self._packages.ask(self._trust_more_packages)
            if is_remote and gate is None and self._gate is self._gate_without_splitter:
                self.preparation.ensure(_LOADING_PATIENCE)
            self._enricher.enrich(event, on_its_thread)
            try:
                if is_remote and self._add_worker_frames and event.chain and event.chain.tree:
                    self._add_worker_frames(event.chain.tree)
                event.safe_form = (gate or self._gate).build(call) if is_remote else None
            except BaseException as error:
                raise_if_meant_for_the_host(error)
                self.faults.report("the splitter failed, so only the error's type is sent", error)
                event.safe_form = self._gate_without_splitter.build(call)
            if self._reviewers and event.safe_form:
                event.safe_form = review(event.safe_form, self._reviewers, self._gate, self.faults)
        except Exception as error:  # the local sinks still get what there is
            self.faults.report("an event could not be prepared for sending", error)
            self._enricher.withhold_unmasked(call)
        finally:
            _nesting.reset(token)
            call.trail = ()

    def _new_enricher(self) -> Enricher:
        variables_of = None if self.config.variables == "off" else self._packages.config.packages
        return Enricher(self.plugins, self.faults, variables_of, shapes=self.config.variables == "shapes")

    def _trust_more_packages(self) -> None:
        self._enricher = self._new_enricher()
        if self._gate is not self._gate_without_splitter:  # that splitter remembers them as foreign
            self._load_splitter()

    def _load_splitter(self) -> None:
        """Put off until the first error, which most runs never have."""
        from .pools import WorkerFrames

        if splitters := self.plugins.assemble("telemetry_splitter", config=self._packages.config):
            if hasattr(splitters[-1], "locate"):
                self._add_worker_frames = WorkerFrames(self.config, splitters[-1]).add_to
            self._gate = Gate(self.config, splitters[-1], self._enricher.mask)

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
