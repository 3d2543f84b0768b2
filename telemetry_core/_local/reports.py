"""What the pipeline tells about itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

from .._base import LifecycleFailed, message_of, raise_if_from_signal_handler, raise_if_meant_for_the_host
from .._capture import NOWHERE, Event
from .._system.notices import say

OWN_LOGGER = "telemetry_core"


class SinkStats(Struct, frozen=True, kw_only=True):
    """What this process did. A remote sink's `pending` is its whole outbox, which processes share."""

    written: int = 0
    sent: int = 0
    folded: int = 0
    """Repeats that leave as a count instead of one by one."""
    pending: int = 0
    dropped: int = 0


class CloseReport(Struct, frozen=True):
    sinks: Mapping[str, SinkStats]
    error: LifecycleFailed | None
    """What went wrong while closing. Its `retry()` runs the failed stages again."""

    @property
    def ok(self) -> bool:
        """Whether every event was written and delivered."""
        return self.error is None and not any(s.pending or s.dropped for s in self.sinks.values())


Stage = tuple[str, Callable[[], object]]
Failed = tuple[Stage, Exception]


def attempt(stages: Iterable[Stage]) -> list[Failed]:
    """Run every stage of a teardown, whatever the others do."""
    failed = []
    for stage in stages:
        try:
            stage[1]()
        except BaseException as error:
            raise_if_meant_for_the_host(error)
            failed.append((stage, _as_exception(error)))
    return failed


def _as_exception(error: BaseException) -> Exception:
    """A report's error must be safe to raise, and so cannot hold a `CancelledError` as it is."""
    if isinstance(error, Exception):
        return error
    wrapper = RuntimeError(describe(error))
    wrapper.__cause__ = error
    return wrapper


def close_report(sinks: Mapping[str, SinkStats], failed: list[Failed]) -> CloseReport:
    def retry() -> CloseReport:
        return close_report(sinks, attempt(stage for stage, _ in failed))

    return CloseReport(
        sinks, LifecycleFailed([(s[0], error) for s, error in failed], retry) if failed else None
    )


class Faults:
    """Reports each of the library's own faults once, on stderr and to the local sinks."""

    def __init__(self) -> None:
        self.write: Callable[[Event], None] = lambda event: None
        self.on_first: Callable[[], None] = lambda: None
        self.start_afresh()

    def start_afresh(self) -> None:
        self._seen: set[tuple[str, type]] = set()
        self._said: set[str] = set()

    def report(self, what: str, error: BaseException | None = None, *, quietly: bool = False) -> None:
        if error is not None:
            raise_if_from_signal_handler(error)
        if (what, type(error)) in self._seen:
            return
        if not self._seen:
            self.on_first()
        self._seen.add((what, type(error)))
        if not quietly and what not in self._said:
            self._said.add(what)
            say(what if error is None else f"{what}: {describe(error)}")
        self.record(what, error)

    def hook_failed(self, plugin: str, error: BaseException) -> None:
        """For the guard around a hook, which catches everything."""
        raise_if_meant_for_the_host(error)
        self.report(f"a hook of plugin '{plugin}' failed", error)

    def record(self, what: str, error: BaseException | None = None, **fields: object) -> None:
        """Write a warning that is never sent, and so cannot feed back."""
        event = Event("warning", what, error, fields, NOWHERE)
        event.logger = OWN_LOGGER
        event.drop_exceptions()
        self.write(event)


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {message_of(error)}"
