"""Helpers for the tests of programs that use this library."""

from __future__ import annotations

import os
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from . import log
from ._base import InvalidOptions
from ._capture import LEVELS, Event, router
from ._config.loading import ConfigSource, load_config
from ._config.program import Program
from ._runtime.dispatch import Pipeline
from .retry._steps import Clock, clock
from .sinks import SafeEvent

__all__ = ["Captured", "FakeClock", "capture"]


class Captured(Struct):
    """What `capture()` has collected so far."""

    events: list[Event] = []
    """Everything that was logged, in full."""

    @property
    def safe_events(self) -> list[SafeEvent]:
        """What a remote sink would have been handed."""
        return [event.safe for event in self.events if event.safe is not None]

    def assert_private(self, *texts: str) -> None:
        """Fail if any of `texts` would leave the machine, or if nothing at all would."""
        if not self.safe_events:
            raise AssertionError("no event at remote_level or above was logged, so this check proves nothing")
        for event in self.safe_events:
            for path, value in _leaves(event.to_dict(), "event"):
                if leaked := next((text for text in texts if text in value), None):
                    raise AssertionError(f"{leaked!r} would leave the machine, in {path}: {value!r}")


@contextmanager
def capture(
    *packages: str, config: ConfigSource = None, plugins: Iterable[object] = ()
) -> Iterator[Captured]:
    """Collect the events that are logged inside the block. Nothing is stored and nothing is sent.

    Name the app's `packages`, or give the `config` that does: they decide what is program text.
    A pipeline that is running gets none of these events, and carries on afterwards.
    """
    caller = Program.of(sys._getframe(2).f_globals)
    settings = load_config(config, Program("test", "__test__", None, caller.module, caller.file), quiet=True)
    if not packages and settings.packages == ("__test__",):
        raise InvalidOptions('capture() needs the app\'s packages, as in capture("myapp")')
    captured = Captured()
    settings = replace(settings, packages=packages or settings.packages, remote=True, installation_id=False)
    settings = replace(settings, directory=Path(os.devnull))
    pipeline = Pipeline(settings, plugins, only_sink=SimpleNamespace(write=captured.events.append))
    earlier = router.deliver, router.threshold
    router.deliver, router.threshold = pipeline.dispatch, LEVELS[settings.level]
    try:
        with log.unit_of_work():  # no breadcrumbs from earlier tests
            yield captured
    finally:
        router.deliver, router.threshold = earlier


class FakeClock(Clock):
    """Inside `with FakeClock() as clock`, retries do not really wait, and their jitter is seeded."""

    def __init__(self, start: float = 1_800_000_000.0, seed: int = 0) -> None:
        self.sleeps: list[float] = []
        self._now = start
        self._random = random.Random(seed)

    def __enter__(self) -> FakeClock:
        self._token = clock.set(self)
        return self

    def __exit__(self, *exc_info: object) -> None:
        clock.reset(self._token)

    def now(self) -> float:
        return self._now

    def chance(self) -> float:
        return self._random.random()

    def sleep(self, seconds: float) -> None:
        self.sleeps.append(seconds)
        self._now += seconds

    async def sleep_async(self, seconds: float) -> None:
        self.sleep(seconds)
        await super().sleep_async(0)  # other tasks, and cancellation, still get their turn


def _leaves(data: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(data, dict):
        for key, value in data.items():
            if path.endswith((".fields", ".facts")):
                yield path, key
            yield from _leaves(value, f"{path}.{key}")
    elif isinstance(data, list):
        for index, item in enumerate(data):
            yield from _leaves(item, f"{path}[{index}]")
    elif data is not None and not path.endswith((".id", ".session_id", ".fingerprint", ".timestamp")):
        yield path, str(data)
