"""Turn the native crashes of earlier runs into events of those runs."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from .._base import FatalSignal, clean, raise_if_meant_for_the_host
from .._capture import NOWHERE, Event, Frame, Safe, Site, named_stack
from .._config.answer import refused_until
from .._config.schema import Config
from .._privacy.gate import Gate
from .._privacy.splitter import NativeCrash, RevealNothing
from .._system.encoding import timestamp_of
from .dispatch import Pipeline

_SIGNALS = ("SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV")


def report_native_crashes(pipeline: Pipeline) -> None:
    for hook in pipeline.plugins.implementations("telemetry_native_crashes"):
        try:
            for crash in hook.call(pipeline.config) or ():
                _report(pipeline, crash)
        except BaseException as error:
            raise_if_meant_for_the_host(error)
            pipeline.faults.report(f"plugin '{hook.plugin}' could not report an earlier crash", error)


def _report(pipeline: Pipeline, crash: NativeCrash) -> None:
    config = replace(
        pipeline.config,
        session_id=crash.session_id,
        version=crash.version,
        environment=crash.environment,
        remote=crash.remote,
    )
    splitter: Any
    try:
        # One of its own: what it learns now, before the app has set up its imports, must not be kept.
        splitter = (RevealNothing(), *pipeline.plugins.assemble("telemetry_splitter"))[-1]
        located = splitter.locate(crash)
    except Exception as error:
        raise_if_meant_for_the_host(error)
        pipeline.faults.report("the splitter failed, so an earlier crash is sent without frames", error)
        located = (splitter := RevealNothing()).locate(crash)
    event = _event(crash, located)
    event.has_consent = _had_consent(config, crash)
    pipeline.dispatch(event, on_its_thread=False, gate=Gate(config, splitter, pipeline.mask, crash.python))


def _had_consent(config: Config, crash: NativeCrash) -> bool:
    """A no covers all that came before it too, since it deletes what waits."""
    was_refused = crash.remote == "ask" and crash.ended <= refused_until(config.directory, config.app)
    return config.consent_state != "denied" and not was_refused


def _event(crash: NativeCrash, located: list[Frame | None]) -> Event:
    event = Event("critical", Safe("native crash"), FatalSignal(), {}, NOWHERE)
    event.id, event.cwd, event.handled = crash.id, clean(crash.cwd), False
    event.timestamp = timestamp_of(crash.ended)
    event.earlier_run = crash.session_id, crash.version, crash.pid
    info = event.exception
    assert info is not None
    info.site = Site(named_stack(crash.frames, located), FatalSignal)
    event.drop_exceptions()
    info.notes = (clean(crash.dump),)  # notes never leave, whatever `safe_fields` lists
    if crash.signal in _SIGNALS:
        info.message, info.facts, info.safe_facts = crash.signal, {"signal": crash.signal}, ("signal",)
    return event
