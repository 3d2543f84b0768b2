"""The way of an event: the hooks, the gate, the local sinks, the outboxes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import partial
from typing import Any

from .._base import AssemblyFailed, raise_if_meant_for_the_host
from .._capture import LEVELS, Event, ExceptionInfo, Site, note_sighting
from .._capture.event import Request, Task
from .._config.schema import Config
from .._local.reports import Faults
from .._local.sinks import LocalSink, LocalSinks, SinkState
from .._privacy.gate import Gate
from .._privacy.safe_event import SafeEvent
from .._privacy.splitter import RevealNothing
from .._remote.protocol import RemoteSink, is_sending
from .._remote.sender import Sender
from .._system.preparation import Preparation
from .enrich import Enricher
from .plugins import AppPackages, Plugins, is_async, unique

_LOCAL, _REMOTE = ("write",), ("send", "name", "destination")
"""What a sink of each kind must have."""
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
        self._enricher = Enricher(config, self.plugins, self.faults)
        self._reviewers = self.plugins.implementations("telemetry_before_send")
        self._remote_rank = LEVELS[config.remote_level]
        self.mask = self._enricher.mask
        self._gate = self._gate_without_splitter = Gate(config, RevealNothing(), self.mask)
        # Within a hook that keeps logging, the plugins' masks cannot run, so all text is blanked.
        self._gate_for_nested_hooks = Gate(config, RevealNothing(), self.mask and (lambda text: "<*>"))
        self._add_worker_frames: Callable[[Iterable[ExceptionInfo]], None] | None = None
        self.preparation = Preparation(
            self._load_splitter, partial(self.faults.report, "the splitter did not load")
        )

        self._may_send = config.may_ever_send and not only_sink
        names: dict[str, Any] = {}
        local = {"test": only_sink} if only_sink else self._sinks("telemetry_local_sinks", _LOCAL, names)
        remote = self._sinks("telemetry_remote_sinks", _REMOTE, names) if self._may_send else {}
        self.local = LocalSinks(local, self.faults)
        self.senders = [Sender(name, sink, config, self.faults) for name, sink in remote.items()]
        if len({sender.directory for sender in self.senders}) < len(self.senders):
            raise AssemblyFailed("two remote sinks have the same destination, and would share one outbox")
        self.faults.write = self._write_fault
        self._clients: dict[str, Sender] = {}
        self._latest_client: str | None = None

    @property
    def outlets(self) -> list[SinkState | Sender]:
        return [*self.local.states, *self.senders]

    def dispatch(self, event: Event, on_its_thread: bool = True, gate: Gate | None = None) -> None:
        """Take one event the whole way. `gate` is for an event of another run."""
        if self.config.remote is not True and self.config.consent_state == "denied":
            event.has_consent = False
        is_remote = event.rank >= self._remote_rank if event.is_for_sending is None else event.is_for_sending
        # An event that already has its safe form was handed on by a pipeline that was closing.
        if (is_remote or event.exception or self._enricher.sees_every_event) and not event.safe_form:
            if event.exception and self.config.ignore_errors:
                is_remote = is_remote and not _is_one_of(event.exception, self.config.ignore_errors)
            error = event.error
            # This sets `same_as` on a repeat, which is logged and not sent.
            if is_remote and error is not None and not note_sighting(error, event, is_sent=event.has_consent):
                # A server is logging what the middleware has just recorded, and adds nothing.
                event.drop_exceptions()
                event.trail = ()
                return
            self._enrich_and_gate(event, is_remote, on_its_thread, gate)
        event.trail = ()  # or each event would keep all earlier ones alive
        self.local.write(event)
        # What a sink logs while sending would otherwise be sent, and logged, for ever.
        if event.safe_form and self.senders and event.has_consent and not (event.same_as or is_sending()):
            is_crash = event.level == "critical" and not event.handled
            destination = event.destination or self._latest_client
            for sender in self.senders:
                takes_every_event = not hasattr(sender.sink, "is_for_one_sdk_client")
                if takes_every_event or sender.sink.destination == destination:
                    sender.put(event.safe_form, is_crash=is_crash)

    def add_client_sink(self, dsn: str, make: Callable[[str], RemoteSink]) -> str | None:
        """Send to the server of a sentry-sdk client too. Returns its destination, if anything may be sent."""
        if dsn not in self._clients and self._may_send:
            sink = make(dsn)
            name = unique(sink.name, {each.name: each for each in self.outlets})
            sender = Sender(name, sink, self.config, self.faults)
            is_known = any(each.directory == sender.directory for each in self.senders)
            has_won = self._clients.setdefault(dsn, sender) is sender  # against other threads
            if has_won and not is_known:
                self.senders.append(sender)
                sender.resume()
            self._latest_client = sink.destination
        return self._clients[dsn].sink.destination if dsn in self._clients else None

    def name_of(self, unit: Request | Task) -> str | None:
        if self._packages.unanswered:
            self._packages.ask(self._trust_more_packages)
        self.preparation.ensure(_LOADING_PATIENCE)
        return self._gate.name_of(unit)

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

    def _write_fault(self, event: Event) -> None:
        """A hook's error may quote the unmasked event. A sink's cannot, and a mask could hang its caller."""
        if _nesting.get():
            self._enricher.mask_exceptions(event)
        self.local.write(event)

    def _enrich_and_gate(self, event: Event, is_remote: bool, on_its_thread: bool, gate: Gate | None) -> None:
        """Run the hooks, and give the event its safe form if it `is_remote`."""
        nesting = _nesting.get()
        token = _nesting.set(nesting + 1)
        try:
            if nesting >= _MAX_NESTING:  # a hook that logs has come back here, time and again
                self._enricher.withhold_unmasked(event)
                if is_remote and not self._reviewers:
                    event.safe_form = self._gate_for_nested_hooks.build(event)
                return
            if is_remote and self._packages.unanswered:
                self._packages.ask(self._trust_more_packages)
            if is_remote and gate is None and self._gate is self._gate_without_splitter:
                self.preparation.ensure(_LOADING_PATIENCE)
            self._enricher.enrich(event, on_its_thread)
            if is_remote:
                event.safe_form = self._review(self._safe_form(event, gate or self._gate))
        except Exception as error:  # the local sinks still get what there is
            self.faults.report("an event could not be prepared for sending", error)
            self._enricher.withhold_unmasked(event)
        finally:
            _nesting.reset(token)

    def _safe_form(self, event: Event, gate: Gate) -> SafeEvent:
        try:
            if self._add_worker_frames and len(event.all_exceptions) > 1:
                self._add_worker_frames(event.all_exceptions)
            return gate.build(event)
        except BaseException as error:
            raise_if_meant_for_the_host(error)
            self.faults.report("the splitter failed, so only the error's type is sent", error)
            return self._gate_without_splitter.build(event)

    def _review(self, safe: SafeEvent) -> SafeEvent | None:
        """Ask the `telemetry_before_send` hooks. None if one keeps the event back."""
        for hook in self._reviewers:
            try:
                answer = hook.call(safe.copy())
                if answer is None:
                    return None
                if type(answer) is not SafeEvent:
                    raise TypeError("telemetry_before_send must return the event, or None")
                safe = self._gate.amend(safe, answer.tags, answer.fingerprint)
            except BaseException as error:  # a hook that fails changes nothing
                self.faults.hook_failed(hook.plugin, error)
        return safe

    def _trust_more_packages(self) -> None:
        self._enricher = Enricher(self._packages.config, self.plugins, self.faults)
        if self._gate is not self._gate_without_splitter:  # that splitter remembers them as foreign
            self._load_splitter()

    def _load_splitter(self) -> None:
        """Put off until the first error, which most runs never have."""
        from .pools import WorkerFrames

        if splitters := self.plugins.assemble("telemetry_splitter", config=self._packages.config):
            if hasattr(splitters[-1], "locate"):
                self._add_worker_frames = WorkerFrames(self.config, splitters[-1]).add_to
            self._gate = Gate(self.config, splitters[-1], self.mask)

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


def _is_one_of(info: ExceptionInfo, names: tuple[str, ...]) -> bool:
    """Subclasses count. A group does if all its members do."""
    if any(not _names_of(base).isdisjoint(names) for base in info.site.cls.__mro__):
        return True
    return bool(info.members) and not info.links_cut and all(_is_one_of(m, names) for m in info.members)


def _names_of(cls: type) -> set[str]:
    """`json.decoder.JSONDecodeError`, `json.JSONDecodeError` and `JSONDecodeError`."""
    dotted = Site(cls=cls).type
    *path, name = dotted.split(".")
    return {dotted, name, ".".join((*path[:1], name))}
