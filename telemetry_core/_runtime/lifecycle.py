"""Start, replace, flush and close the pipeline, and carry it through forks and exit."""

from __future__ import annotations

import atexit
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from .._base import is_abort
from .._capture import LEVELS, Event, Safe, emit, forget_sightings, router, unhandled
from .._config.schema import Config
from .._local.reports import CloseReport, Failed, SinkStats, attempt, close_report
from .._remote.directories import sweep
from .._remote.sender import Sender
from .._system.notices import notice
from .._system.process import (
    after_fork,
    at_worker_exit,
    in_starting_worker,
    in_worker,
    long_life,
    notice_fork,
)
from .._system.spawning import begin_with_the_parent, distrust_in_a_fork_server, hand_to_workers, on_spawn
from .._system.worker import allowing_threads, is_uwsgi_master, on_uwsgi_worker_start
from .consent import Consent
from .dispatch import Pipeline

_THREAD_PATIENCE = 0.25

_current: Telemetry | None = None
_last: Telemetry | None = None
"""The latest one, even if it is closed."""


class Telemetry:
    """The running pipeline, as `configure()` returns it. It closes itself at exit.

        with configure("telemetry.toml") as telemetry:
            run_job()
            if not telemetry.flush(timeout=30):
                print(telemetry.stats())

    Leaving the `with` block records an exception that escapes it, closes, and lets the exception go on.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._stops: list[Callable[[], object]] = []
        self._exit_wait = 2.0
        self._dropped_at_flush = 0
        self._report: CloseReport | None = None
        self._began_in_uwsgi_master = False
        self._is_a_replacement = _last is not None

    @property
    def config(self) -> Config:
        """The settings in force, with the defaults filled in."""
        return self._pipeline.config

    @property
    def consent(self) -> Consent:
        """The user's answer to `remote = "ask"`, and the events that wait for it."""
        notice_fork()
        return Consent(self.config, self._pipeline.senders)

    @property
    def remote_sinks(self) -> list[str]:
        """The names of the sinks that events are sent to."""
        return [sender.name for sender in self._pipeline.senders]

    def prepare(self) -> None:
        """Import now what the first error would import: the splitter, HTTP and TLS. Connects to nothing.

        Call it before `chroot` or before giving up root, if Python's own files cannot be read afterwards.
        """
        notice_fork()
        self._pipeline.preparation.ensure()
        for sender in self._pipeline.senders:
            sender.preparation.ensure()

    def flush(self, timeout: float = 2.0) -> bool:
        """Write what is buffered, and wait at most `timeout` seconds for delivery.

        False if an event still waits, or if one has been dropped since the last flush. Events that wait for
        the user's consent do not count, since no flush could send them.
        """
        notice_fork()
        if self._report is not None:
            return self._report.ok
        deadline = time.monotonic() + timeout
        self._count_lost()
        written = self._pipeline.local.flush(max(timeout, 0))
        senders = self._senders_with_consent()
        with self._sending():
            for sender in senders:
                sender.resume()
            delivered = [sender.wait_until_sent(deadline) for sender in senders]
        dropped = sum(state.dropped.total for state in self._pipeline.local.states)
        dropped += sum(sender.outbox.dropped.total for sender in senders)
        earlier, self._dropped_at_flush = self._dropped_at_flush, dropped
        return written and all(delivered) and dropped <= earlier

    def stats(self) -> dict[str, SinkStats]:
        """How many events each sink has written, sent, folded, pending and dropped, by the sink's name."""
        notice_fork()
        self._count_lost()
        return {part.name: part.stats() for part in self._pipeline.outlets}

    def close(self, timeout: float = 2.0) -> CloseReport:
        """Flush, wait at most `timeout` seconds for delivery, and close the sinks. Runs at exit too.

        What is logged afterwards is queued for the next `configure()`.
        """
        notice_fork()
        if self._report is None:
            deadline = time.monotonic() + timeout
            failures = self._stop_sources()
            self._send_last_round(deadline)
            failures += self._close_remote(())
            with router.lock:
                self._count_lost()
                self._detach()
                failures += self._close_local(_hold_for_the_next_pipeline, (), deadline)
            self._report_closing(failures)
        assert self._report is not None
        return self._report

    def __enter__(self) -> Telemetry:
        return self

    def __exit__(self, cls: object, error: BaseException | None, traceback: object) -> None:
        # Closing removes the crash plugin's hook before it could see this.
        if isinstance(error, Exception) and not is_abort(error):
            emit("critical", Safe("uncaught exception"), error, {}, None, unhandled)
        self.close()

    def _start(self) -> None:
        global _current, _last
        pipeline = self._pipeline
        self._began_in_uwsgi_master = is_uwsgi_master()
        if in_worker() or in_starting_worker() or self._began_in_uwsgi_master:
            pipeline.local.unbuffer()
        pipeline.faults.on_first = self._close_when_the_worker_ends
        _current = _last = self
        router.at_exit = self._at_exit
        atexit.register(self._send_before_other_exit_handlers)
        replay = partial(pipeline.dispatch, on_its_thread=False)
        router.attach(pipeline.dispatch, replay, LEVELS[self.config.level])
        self._count_lost()
        self._stops.append(hand_to_workers(_pack_for_a_worker).remove)
        if pipeline.senders:
            on_spawn(_on_current(_before_spawn))
        if self._began_in_uwsgi_master:
            on_uwsgi_worker_start(self._take_over_from_uwsgi_master)

    def _senders_with_consent(self) -> list[Sender]:
        return [sender for sender in self._pipeline.senders if sender.outbox.has_consent()]

    def _resume(self) -> None:
        """Start on what waits in the outboxes."""
        for sender in self._pipeline.senders:
            sender.resume()

    def _take_over_from_uwsgi_master(self) -> None:
        """Send what the master has left, which runs no thread."""
        notice_fork()
        if self._began_in_uwsgi_master:
            self._began_in_uwsgi_master = False
            self._resume()

    @contextmanager
    def _sending(self) -> Iterator[None]:
        """Around a wait for delivery. In uWSGI's master, our threads run only for that long."""
        with allowing_threads():
            yield
        if is_uwsgi_master():
            for sender in self._pipeline.senders:
                sender.worker.join(_THREAD_PATIENCE)

    def _close_when_the_worker_ends(self) -> None:
        """A worker skips exit handlers. After a fault, it may hold events in memory and counts to report."""
        if in_worker():
            at_worker_exit(self._at_exit)

    def _detach(self) -> None:
        global _current
        if _current is self:
            _current, router.at_exit = None, self._say_what_waits
            router.detach()
            atexit.unregister(self._send_before_other_exit_handlers)

    def _send_before_other_exit_handlers(self) -> None:
        """Earlier handlers may shut down what a sink sends through, such as the app's LoggerProvider."""
        notice_fork()
        deadline, self._exit_wait = time.monotonic() + self._exit_wait, 0
        with suppress(KeyboardInterrupt):
            self._send_last_round(deadline)
            self._exit_wait = max(deadline - time.monotonic(), 0)

    def _at_exit(self) -> None:
        """Stays attached, because finalizers and daemon threads may still log."""
        if self._report is not None:
            return
        deadline = time.monotonic() + self._exit_wait
        self._pipeline.local.flush()
        with suppress(KeyboardInterrupt):  # the user will not wait; the outbox keeps the rest
            self._send_last_round(deadline)
            failures = self._close_remote(())
            self._report_closing(failures + self._close_local(self._write_late, (), deadline))
        self._say_what_waits()

    def _say_what_waits(self) -> None:
        for sender in self._pipeline.senders:
            sender.say_what_waits()

    def _write_late(self, event: Event) -> None:
        for state in self._pipeline.local.write_through(event):
            if LEVELS[event.level] >= LEVELS["error"]:
                notice(
                    ("late", state.name), f"sink '{state.name}' missed an error that was logged after exit"
                )

    def _stop_sources(self) -> list[Failed]:
        stops, self._stops = self._stops, []
        return attempt(("stopping a plugin", stop) for stop in reversed(stops))

    def _send_last_round(self, deadline: float) -> None:
        senders = self._senders_with_consent()
        with self._sending():
            last_rounds = [sender.begin_last_round() for sender in senders]
            for sender, last_round in zip(senders, last_rounds, strict=True):
                sender.wait_for_round(last_round, deadline)

    def _close_remote(self, keep: Iterable[object]) -> list[Failed]:
        failures = []
        for sender in self._pipeline.senders:
            idle = sender.close()
            if idle and hasattr(sender.sink, "close") and not any(sender.sink is kept for kept in keep):
                failures += attempt([(f"closing sink '{sender.name}'", sender.sink.close)])
        return failures

    def _close_local(
        self, then: Callable[[Event], None], keep: Iterable[object], deadline: float
    ) -> list[Failed]:
        pipeline = self._pipeline
        self._count_lost()
        for sender in pipeline.senders:
            if dropped := sender.outbox.dropped.total:
                pipeline.faults.record("events were dropped", sink=sender.name, count=dropped)
        return pipeline.local.close(then, keep, max(deadline - time.monotonic(), 0.1))

    def _report_closing(self, failures: list[Failed]) -> None:
        stats = self.stats()
        self._report = close_report(stats, failures)
        local = {state.name for state in self._pipeline.local.states}
        for name, counts in stats.items():
            missing = counts.dropped
            if name in local:  # what waits in an outbox is not lost
                missing += counts.pending
            if missing:
                events = "1 event" if missing == 1 else f"{missing} events"
                notice((self.config.session_id, name), f"{events} did not reach sink '{name}'")
        if self._report.error is not None:
            notice(str(self._report.error), str(self._report.error))

    def _count_lost(self) -> None:
        lost = router.lost
        if _current is self and lost:
            router.lost -= lost
            for state in self._pipeline.local.states:
                state.dropped.add(lost)
                state.drops_recorded += lost
            self._pipeline.faults.record("events were dropped before they reached a sink", count=lost)


def _hold_for_the_next_pipeline(event: Event) -> None:
    """For an event that was on its way to the local sinks when they closed."""
    event.has_consent = False
    router.hold(event)


def current() -> Telemetry | None:
    return _current


def start(config: Config, plugins: Iterable[object], *, is_the_app: bool = False) -> Telemetry:
    """Only the app itself reports earlier crashes. Our commands may not be able to see its code."""
    notice_fork()
    begin_with_the_parent()
    distrust_in_a_fork_server()
    telemetry = _assemble(config, plugins)
    new = telemetry._pipeline
    # A plugin object that is passed again may hand over the same sinks.
    keep = [part.sink for part in new.outlets]
    old = _current
    if old is not None:
        failures = old._stop_sources()
        if config.consent:
            old._send_last_round(time.monotonic() + 2)
        failures += old._close_remote(keep)
    with router.lock:
        if old is not None:
            old._detach()
            failures += old._close_local(_hold_for_the_next_pipeline, keep, time.monotonic() + 2)
        if _last is not None and not _last._pipeline.senders:
            forget_sightings()  # nothing was sent, so nothing is a repeat
        sweep(config, [sender.directory for sender in new.senders], new.faults)
        telemetry._start()
        telemetry._resume()
    if old is not None:
        old._report_closing(failures)
    _load_the_splitter_if_long_lived()
    if is_uwsgi_master():  # if the app keeps failing to load, there will be no worker to send what waits
        telemetry._send_last_round(time.monotonic() + 2)
    if is_the_app and new.plugins.implementations("telemetry_native_crashes"):
        from .native import report_native_crashes

        report_native_crashes(new)
    return telemetry


def _start_inherited(config: Config, plugins: Iterable[object], *, is_a_replacement: bool) -> None:
    """Start a spawned worker's pipeline. What already waits on disk is its parent's business."""
    if _last is not None:  # it has called `configure()` while importing the main module
        if is_a_replacement:  # so had its parent, which has since thought better
            start(config, plugins)
        return
    telemetry = _assemble(config, plugins)
    for sender in telemetry._pipeline.senders:
        sender.after_fork_in_child()  # it may end as abruptly as a forked child
    telemetry._start()
    _load_the_splitter_if_long_lived()


def _load_the_splitter_if_long_lived() -> None:
    """Spare a server's first failing request that wait. TLS stays unloaded, since gevent may yet patch it."""
    notice_fork()
    if _current is not None and long_life.is_expected:
        _current._pipeline.preparation.ensure()


def _assemble(config: Config, plugins: Iterable[object]) -> Telemetry:
    telemetry = Telemetry(Pipeline(config, plugins))
    try:
        telemetry._pipeline.plugins.assemble("telemetry_start", telemetry._stops.append)
    except BaseException:
        telemetry._stop_sources()
        raise
    return telemetry


def _pack_for_a_worker() -> bytes | None:
    import pickle

    from .inheritance import Inheritance

    notice_fork()
    telemetry = _current
    if telemetry is None or telemetry._report is not None:
        return None
    pipeline = telemetry._pipeline
    _before_spawn(pipeline)
    start_there = partial(_start_inherited, is_a_replacement=telemetry._is_a_replacement)
    return pickle.dumps(Inheritance(pipeline.config, pipeline.plugins, start_there))


def _before_spawn(pipeline: Pipeline) -> None:
    for sender in pipeline.senders:
        sender.before_spawn()


def _on_current(method: Callable[[Pipeline], None]) -> Callable[[], None]:
    def call() -> None:
        notice_fork()
        if _current is not None:
            method(_current._pipeline)

    return call


def _after_fork_in_child() -> None:
    if _current is not None:
        _current._pipeline.after_fork_in_child()
        _current._take_over_from_uwsgi_master()


long_life.on_expected = _load_the_splitter_if_long_lived
after_fork(_after_fork_in_child)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_on_current(Pipeline.before_fork),
        after_in_parent=_on_current(Pipeline.after_fork_in_parent),
    )
