"""The settings and plugin objects that a spawned worker gets from its parent.

Any plugin may hold a mask or a veto. So a worker either has all of them, or sends nothing. That includes
what their hooks read outside their objects: a worker imports modules afresh, so a list of names to mask that
the parent has filled since would be empty there.
"""

from __future__ import annotations

import pickle
import re
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from multiprocessing.reduction import ForkingPickler
from types import (
    BuiltinMethodType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    NoneType,
    SimpleNamespace,
)
from typing import Any

from msgspec.structs import replace

from .._base import peek, raise_if_from_signal_handler
from .._code.loading import nested_in
from .._config.schema import Config
from .._local.reports import describe
from .._privacy.safe_event import SafeEvent
from ..hooks import hookimpl
from .plugins import BUILT_IN, Plugins

_GUARDING_HOOKS = ("telemetry_mask", "telemetry_before_send")
_PLAIN_DATA = (bytes, deque, dict, float, frozenset, int, list, NoneType, re.Pattern, set, str, tuple)
_WRAPPERS = (BuiltinMethodType, MethodType, classmethod, partial, property, staticmethod)
_IMPLICIT_CALLS = ("__bool__", "__call__", "__contains__", "__getitem__", "__iter__", "__wrapped__")
_MAX_SHARED = 1_000


class Inheritance:
    """Made in the parent, pickled, and called in the worker. Its own pickle holds nothing of the app's."""

    def __init__(self, config: Config, plugins: Plugins, start: Callable[..., None]) -> None:
        self._start = start
        self._local_config = _local_only(config)
        self._whole: bytes | None = None
        self._problem = ""
        try:
            self._whole = bytes(_Pickler.dumps((config, plugins.objects, _shared_data(plugins))))
        except Exception as error:
            raise_if_from_signal_handler(error)
            self._problem = describe(error)

    def __call__(self) -> None:
        if self._whole is not None:
            try:
                config, objects, shared = pickle.loads(self._whole)
                if shared != _shared_data(Plugins(config, objects)):
                    raise LookupError("a mask or a veto reads a variable that differs from the parent's")
                self._start(config, objects)
                return
            except Exception as error:
                raise_if_from_signal_handler(error)
                self._problem = describe(error)
        self._start(self._local_config, [_Warning(self._local_config, self._problem)])


class _Warning:
    """Says at the first error that it stays here. Until then, the worker may yet call `configure()`."""

    def __init__(self, config: Config, problem: str) -> None:
        self._config = config
        self._problem = problem
        self._is_said = False

    @hookimpl
    def telemetry_before_send(self, event: SafeEvent) -> SafeEvent:
        if not self._is_said:
            self._is_said = True
            self._config.warn(
                "a worker keeps its errors locally, because a plugin could not be handed to it "
                f"({self._problem}). Call configure() in the worker"
            )
        return event


class _Pickler(ForkingPickler):
    def reducer_override(self, value: Any) -> Any:
        """A plugin may be a module, which the worker then imports."""
        if isinstance(value, ModuleType) and sys.modules.get(value.__name__) is value:
            return import_module, (value.__name__,)
        return NotImplemented


def _shared_data(plugins: Plugins) -> list[object]:
    """The plain data that masks and vetoes read outside their own objects, as far as names lead to it."""
    hooks = [each.call for name in _GUARDING_HOOKS for each in plugins.implementations(name)]
    reach = _Reach(plugins.objects)
    reach.follow(hooks)
    return reach.data


class _Reach:
    """Any name in a function that has been reached may be an attribute of any object that has been."""

    def __init__(self, handed_on: Iterable[object]) -> None:
        self.data: list[object] = []
        self._handed_on = {id(each) for each in handed_on if not isinstance(each, ModuleType | type)}
        self._names = set(_IMPLICIT_CALLS)
        self._seen: dict[int, object] = {}
        self._unread: list[tuple[object, dict[str, object]]] = []

    def follow(self, values: list[Any]) -> None:
        while values and len(self._seen) < _MAX_SHARED:
            values = [inner for value in values for inner in self._visit(value)]
            for owner, attributes in self._unread:
                named = [attributes.pop(name) for name in sorted(self._names & attributes.keys())]
                values += _code_among(named) if id(owner) in self._handed_on else named

    def _visit(self, value: Any) -> list[object]:
        """Note `value`, and return what it leads to whatever the names are."""
        if isinstance(value, threading.Event):
            value = value.is_set()
        if isinstance(value, _PLAIN_DATA):
            self.data.append(value)
            return _code_among([value])
        if id(value) in self._seen:
            return []
        self._seen[id(value)] = value
        if isinstance(value, _WRAPPERS):
            parts = [getattr(value, name, None) for name in ("__self__", "__func__", "fget", "func")]
            if isinstance(value, partial):
                parts += [*value.args, *value.keywords.values()]
            return [part for part in parts if part is not None]
        if _is_a_library(value):
            return []
        if isinstance(value, FunctionType):
            names = {name for code in nested_in(value.__code__) for name in code.co_names}
            self._names |= names
            read = [value.__globals__[name] for name in sorted(names & value.__globals__.keys())]
            enclosed = [peek(cell, "cell_contents") for cell in value.__closure__ or ()]
            return [*read, *enclosed, *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        self._unread.append((value, _attributes_of(value)))
        return list(value.__bases__) if isinstance(value, type) else [type(value)]


def _code_among(values: list[Any]) -> list[object]:
    """What is not plain data, also one level down, as in a list of rules."""
    found = []
    for value in values:
        items: Iterable[object] = value.values() if isinstance(value, dict) else [value]
        if isinstance(value, list | tuple):
            items = value
        found += [item for item in items if not isinstance(item, _PLAIN_DATA)]
    return found


def _attributes_of(value: object) -> dict[str, object]:
    attributes = dict(peek(value, "__dict__") or {})
    for cls in type(value).__mro__:
        if "__slots__" in vars(cls):
            slots = [name for name, slot in vars(cls).items() if isinstance(slot, MemberDescriptorType)]
            attributes |= {name: peek(value, name) for name in slots}
    return attributes


def _is_a_library(value: object) -> bool:
    """Whether it is the standard library's or ours, whose state the app's masks do not rest on."""
    module = value.__name__ if isinstance(value, ModuleType) else peek(value, "__module__")
    is_namespace = isinstance(value, SimpleNamespace) or type(value).__name__ == "Namespace"
    return not is_namespace and str(module).partition(".")[0] in (*sys.stdlib_module_names, "telemetry_core")


def _local_only(config: Config) -> Config:
    """With the built-in plugins alone, and nothing to be sent."""
    return replace(
        config,
        remote=False,
        enable=tuple(name for name in config.enable if name in BUILT_IN),
        disable=tuple(name for name in config.disable if name in BUILT_IN),
        plugins={name: table for name, table in config.plugins.items() if name in BUILT_IN},
    )
