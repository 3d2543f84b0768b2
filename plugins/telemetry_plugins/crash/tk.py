"""Errors in Tk callbacks, which tkinter catches and prints. This never imports tkinter."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import MethodType, ModuleType
from typing import Any

from .chain import Chained, record


class TkHook:
    """Hooks into tkinter at once if it is loaded. Otherwise it waits for that, as an import finder."""

    def __init__(self) -> None:
        self._hook: Chained | None = None
        self._is_removed = False
        if (tkinter := sys.modules.get("tkinter")) is not None:
            self._hook_into(tkinter)
        else:
            sys.meta_path.insert(0, self)

    def remove(self) -> None:
        self._is_removed = True
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        if self._hook is not None:
            self._hook.remove()

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "tkinter" or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)) is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec, self._hook_into)  # type: ignore[assignment]
                return spec
        return None

    def _hook_into(self, tkinter: ModuleType) -> None:
        # Not `report_callback_exception`, which this calls, and which apps replace to show a dialog.
        widget = getattr(tkinter, "Misc", None)
        if hasattr(widget, "_report_exception") and not self._is_removed:
            self._hook = _ChainedMethod(widget, "_report_exception", _on_error)


class _Loader:
    """Stands in for a module's loader until the module runs, and calls back once it has."""

    def __init__(self, spec: ModuleSpec, then: Callable[[ModuleType], None]) -> None:
        self._spec, self._then = spec, then
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._then(module)


class _ChainedMethod(Chained):
    def __get__(self, instance: object, owner: type) -> Callable[..., None]:
        return self if instance is None else MethodType(self, instance)


def _on_error(widget: object) -> None:
    record("error", "uncaught exception in a Tk callback", sys.exception())
