"""Run the per-event hooks on the calling thread, each under its own guard."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._base import clean, raise_if_meant_for_the_host
from .._base.http_errors import http_failure
from .._capture import Copier, Event, ExceptionInfo, snapshot_fields
from .._config.schema import Config
from .._local.reports import Faults
from .._privacy.gate import is_trace
from .plugins import Implementation, Plugins


class Enricher:
    def __init__(self, config: Config, plugins: Plugins, faults: Faults) -> None:
        self._faults = faults
        self._traces = plugins.implementations("telemetry_trace")
        self._facts = [Implementation("http", _http_facts), *plugins.implementations("telemetry_facts")]
        self._masks = plugins.implementations("telemetry_mask")
        self.sees_every_event = bool(self._traces or self._masks)
        self.mask = self._mask if self._masks else None
        self._variables = None
        if config.variables != "off":
            from .variables import VariableReader

            self._variables = VariableReader(config.packages, self.mask, config.variables == "shapes")

    def enrich(self, event: Event, on_its_thread: bool) -> None:
        """Add trace ids, variables and facts, and mask. Only an event `on_its_thread` is still current."""
        if on_its_thread and self._traces:
            self._add_trace(event)
        if event.exception is not None:
            # The frames of an event that waited for configure() have moved on since.
            if self._variables is not None and on_its_thread:
                try:
                    self._variables.read(event.exception)
                except Exception as error:
                    raise_if_meant_for_the_host(error)
                    self._faults.report(f"variables could not be read: {type(error).__name__}")
            self._add_facts(event.all_exceptions)
            event.drop_exceptions()
        if self._masks:
            self._mask_event(event)

    def withhold_unmasked(self, event: Event) -> None:
        """For an event that the hooks have not seen through, as when it was logged from within them."""
        event.drop_exceptions()
        if self._masks:
            event.message, event.fields, event.attested = "<not masked>", {}, ()
            event.exception, event.all_exceptions = None, ()

    def _add_trace(self, event: Event) -> None:
        for hook in self._traces:
            try:
                if (ids := hook.call()) is not None:
                    if not is_trace(ids):
                        raise ValueError("trace ids must be 32 and 16 hex digits")
                    event.trace = ids[0], ids[1]
            except BaseException as error:
                self._faults.hook_failed(hook.plugin, error)

    def _add_facts(self, infos: Sequence[ExceptionInfo]) -> None:
        copier = Copier()  # one budget serves the facts of the whole chain
        for info in infos:
            if info.live is None:
                continue
            for hook in self._facts:
                try:
                    if found := hook.call(info.live):
                        _note_facts(info, found, copier)
                except BaseException as fault:
                    self._faults.hook_failed(hook.plugin, fault)

    def _mask_event(self, event: Event) -> None:
        event.message = self._mask(event.message)
        event.fields = self._mask(event.fields)
        if event.request is not None:
            event.request.path = self._mask(event.request.path)
        if event.task is not None:
            event.task.name, event.task.id = self._mask(event.task.name), self._mask(event.task.id)
        self.mask_exceptions(event)

    def mask_exceptions(self, event: Event) -> None:
        for info in event.all_exceptions:
            info.message = self._mask(info.message)
            info.notes = self._mask(info.notes)
            info.facts = self._mask(info.facts)

    def _mask(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._mask(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._mask, value))
        if not isinstance(value, str):
            return value
        text = value
        for hook in self._masks:
            try:
                text = clean(hook.call(text))
            except BaseException as error:
                raise_if_meant_for_the_host(error)
                # Only the type: the error's message may quote the text.
                self._faults.report(f"plugin '{hook.plugin}' failed to mask a text: {type(error).__name__}")
                return "<masking failed>"
        return type(value)(text)


def _http_facts(error: BaseException) -> dict[str, object] | None:
    """The URL, status and body behind an HTTP client's error. They are not attested, so they stay local."""
    failure = http_failure(error)
    return None if failure is None else {"http": failure._asdict()}


def _note_facts(info: ExceptionInfo, found: Mapping[str, object], copier: Copier) -> None:
    facts = {clean(key): value for key, value in found.items()}
    attested = snapshot_fields(facts, copier)
    # A later plugin's local fact must not inherit an earlier one's attestation.
    info.safe_facts = (*(key for key in info.safe_facts if key not in facts), *attested)
    info.facts |= facts
