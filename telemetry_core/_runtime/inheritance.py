"""The settings and plugin objects that a spawned worker gets from its parent.

Any plugin may hold a mask or a veto. So a worker either has all of them, or sends nothing.
"""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Callable
from importlib import import_module
from multiprocessing.reduction import ForkingPickler
from types import ModuleType
from typing import Any

from msgspec.structs import replace

from .._capture import LEVELS, Event, raise_if_from_signal_handler
from .._config.schema import Config
from .._local.reports import describe
from ..hooks import hookimpl
from .plugins import BUILT_IN


class Inheritance:
    """Made in the parent, pickled, and called in the worker. Its own pickle holds nothing of the app's."""

    def __init__(self, config: Config, plugins: tuple[object, ...], start: Callable[..., None]) -> None:
        self._start = start
        self._local_config = _local_only(config)
        self._whole: bytes | None = None
        self._problem = ""
        try:
            self._whole = _pickled((config, plugins))
        except Exception as error:
            raise_if_from_signal_handler(error)
            self._problem = describe(error)

    def __call__(self) -> None:
        if self._whole is not None:
            try:
                self._start(*pickle.loads(self._whole))
                return
            except Exception as error:
                raise_if_from_signal_handler(error)
                self._problem = describe(error)
        self._start(self._local_config, [_Warning(self._local_config, self._problem)])


class _Warning:
    """Says at the first error that it stays here. Until then, the worker may yet call `configure()`."""

    name = "worker"

    def __init__(self, config: Config, problem: str) -> None:
        self._config = config
        self._problem = problem
        self._is_said = False

    @hookimpl
    def telemetry_local_sinks(self) -> list[_Warning]:
        return [self]

    def write(self, event: Event) -> None:
        if not self._is_said and LEVELS[event.level] >= LEVELS[self._config.remote_level]:
            self._is_said = True
            self._config.warn(
                "a worker keeps its errors locally, because a plugin could not be handed to it "
                f"({self._problem}). Call configure() in the worker"
            )


class _Pickler(ForkingPickler):
    def reducer_override(self, value: Any) -> Any:
        """A plugin may be a module, which the worker then imports."""
        if isinstance(value, ModuleType) and sys.modules.get(value.__name__) is value:
            return import_module, (value.__name__,)
        return NotImplemented


def _pickled(value: object) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()


def _local_only(config: Config) -> Config:
    """With the built-in plugins alone, and nothing to be sent."""
    return replace(
        config,
        remote=False,
        enable=tuple(name for name in config.enable if name in BUILT_IN),
        disable=tuple(name for name in config.disable if name in BUILT_IN),
        plugins={name: table for name, table in config.plugins.items() if name in BUILT_IN},
    )
