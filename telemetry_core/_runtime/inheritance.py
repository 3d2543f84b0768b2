"""The settings and plugin objects that a spawned worker gets from its parent.

Any plugin may hold a mask or a veto. So a worker either has all of them, or sends nothing. That includes
what their hooks read outside their objects: a worker imports modules afresh, so a list of names to mask that
the parent has filled since would be empty there.
"""

from __future__ import annotations

import io
import pickle
import re
import sys
from collections.abc import Callable
from importlib import import_module
from multiprocessing.reduction import ForkingPickler
from types import FunctionType, MethodType, ModuleType, NoneType, SimpleNamespace
from typing import Any

from msgspec.structs import replace

from .._base import peek, raise_if_from_signal_handler
from .._capture import LEVELS, Event
from .._code.loading import nested_in
from .._config.schema import Config
from .._local.reports import describe
from ..hooks import hookimpl
from .plugins import BUILT_IN, Plugins

_GUARDING_HOOKS = ("telemetry_mask", "telemetry_before_send")
_PLAIN_DATA = (bytes, dict, float, frozenset, int, list, NoneType, re.Pattern, set, str, tuple)
_MAX_SHARED = 1_000


class Inheritance:
    """Made in the parent, pickled, and called in the worker. Its own pickle holds nothing of the app's."""

    def __init__(self, config: Config, plugins: Plugins, start: Callable[..., None]) -> None:
        self._start = start
        self._local_config = _local_only(config)
        self._whole: bytes | None = None
        self._problem = ""
        try:
            self._whole = _pickled((config, plugins.objects, _shared_data(plugins)))
        except Exception as error:
            raise_if_from_signal_handler(error)
            self._problem = describe(error)

    def __call__(self) -> None:
        if self._whole is not None:
            try:
                config, objects, shared = pickle.loads(self._whole)
                if shared and shared != _shared_data(Plugins(config, objects)):
                    raise LookupError("a mask or a veto reads a variable that differs from the parent's")
                self._start(config, objects)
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


def _shared_data(plugins: Plugins) -> list[tuple[str, object]]:
    """The plain data that masks and vetoes read outside their own objects, as far as names lead to it."""
    hooks = [each.call for name in _GUARDING_HOOKS for each in plugins.implementations(name)]
    owners: list[Any] = [type(hook.__self__) for hook in hooks if isinstance(hook, MethodType)]
    functions = [getattr(hook, "__func__", hook) for hook in hooks]
    found: list[tuple[str, object]] = []
    for function in functions:
        if not isinstance(function, FunctionType) or len(found) > _MAX_SHARED:
            continue
        names = sorted({name for code in nested_in(function.__code__) for name in code.co_names})
        namespaces = [function.__globals__, *map(vars, owners)]
        for namespace in namespaces:
            for name in filter(namespace.__contains__, names):
                value = peek(namespace[name], "fget") or peek(namespace[name], "__func__") or namespace[name]
                if isinstance(value, _PLAIN_DATA):
                    found.append((name, value))
                elif _is_a_library(value) or any(value is seen for seen in (*functions, *owners)):
                    continue
                elif isinstance(value, FunctionType):
                    functions.append(value)
                elif hasattr(value, "__dict__"):
                    owners += [value] if isinstance(value, ModuleType | type) else [value, type(value)]
                    namespaces += map(vars, owners[len(namespaces) - 1 :])
    return found


def _is_a_library(value: object) -> bool:
    """Whether it is the standard library's or ours, whose state the app's masks do not rest on."""
    module = value.__name__ if isinstance(value, ModuleType) else peek(value, "__module__")
    is_namespace = isinstance(value, SimpleNamespace) or type(value).__name__ == "Namespace"
    return not is_namespace and str(module).partition(".")[0] in (*sys.stdlib_module_names, "telemetry_core")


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
