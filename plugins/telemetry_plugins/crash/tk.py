"""Errors in Tk callbacks, which tkinter catches and prints. This never imports tkinter."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import MethodType, ModuleType

from telemetry_plugins._support import ImportWatch

from .chain import Chained, record


class TkHook:
    """Hooks into tkinter at once if it is loaded. Otherwise it waits for that."""

    def __init__(self) -> None:
        self._hook: Chained | None = None
        self._is_removed = False
        self._watch = ImportWatch("tkinter", self._hook_into)

    def remove(self) -> None:
        self._is_removed = True
        self._watch.remove()
        if self._hook is not None:
            self._hook.remove()

    def _hook_into(self, tkinter: ModuleType) -> None:
        # Not `report_callback_exception`, which this calls, and which apps replace to show a dialog.
        widget = getattr(tkinter, "Misc", None)
        if hasattr(widget, "_report_exception") and not self._is_removed:
            self._hook = _ChainedMethod(widget, "_report_exception", _on_error)


class _ChainedMethod(Chained):
    def __get__(self, instance: object, owner: type) -> Callable[..., None]:
        return self if instance is None else MethodType(self, instance)


def _on_error(widget: object) -> None:
    record("error", "uncaught exception in a Tk callback", sys.exception())
