"""Record uncaught exceptions: of the main thread, other threads, finalizers, workers and Tk callbacks."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Callable
from types import MethodType, ModuleType

from msgspec import Struct

from telemetry_core.config import Config
from telemetry_core.hooks import hookimpl
from telemetry_plugins._support import ImportWatch, after_fork, in_starting_worker, in_worker

from .chain import Chained, record
from .main_thread import MainThreadHook

_installed: list[list[Chained | TkHook]] = []
"""The hooks of each pipeline that has started and not stopped."""


class Options(Struct, frozen=True):
    overview: bool = False
    """Show a crash of the main thread as an overview, in place of Python's traceback."""


@hookimpl
def telemetry_start(config: Config) -> Callable[[], None]:
    overview = config.options("crash", Options).overview
    hooks: list[Chained | TkHook] = [
        MainThreadHook(overview),
        Chained(threading, "excepthook", _on_other_thread),
        Chained(sys, "unraisablehook", _in_finalizer),
        TkHook(),
    ]
    _installed.append(hooks)
    if in_worker() or in_starting_worker():
        _hook_into_worker()

    def stop() -> None:
        if hooks in _installed:
            _installed.remove(hooks)
        for hook in hooks:
            hook.remove()

    return stop


class _WorkerHook(Chained):
    """`multiprocessing` calls no hook for a process's uncaught exception. It calls `traceback.print_exc`."""

    def __init__(self) -> None:
        super().__init__(traceback, "print_exc", self._on_print)

    def _on_print(self, *args: object) -> None:
        caller = sys._getframe(1)
        while caller.f_code is Chained.__call__.__code__ and caller.f_back:
            caller = caller.f_back
        module = caller.f_globals.get("__name__")
        if module == "multiprocessing.process" and caller.f_code.co_name == "_bootstrap":
            name = sys.modules[module].current_process().name
            record("critical", "uncaught exception in a process", sys.exception(), process=name)


def _hook_into_worker() -> None:
    if _installed and "multiprocessing.process" in sys.modules:
        hooks = _installed[-1]
        if not any(isinstance(hook, _WorkerHook) for hook in hooks):  # a worker's child has inherited one
            hooks.append(_WorkerHook())


after_fork(_hook_into_worker)


def _on_other_thread(args: threading.ExceptHookArgs) -> None:
    record("error", "uncaught exception in a thread", args.exc_value, thread=args.thread and args.thread.name)


def _in_finalizer(args: sys.UnraisableHookArgs) -> None:
    record("error", "exception in a finalizer", args.exc_value, where=args.err_msg)


class TkHook:
    """tkinter catches and prints the errors of callbacks. This hooks into it once the program imports it."""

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
            self._hook = _ChainedMethod(widget, "_report_exception", _in_tk_callback)


class _ChainedMethod(Chained):
    def __get__(self, instance: object, owner: type) -> Callable[..., None]:
        return self if instance is None else MethodType(self, instance)


def _in_tk_callback(widget: object) -> None:
    record("error", "uncaught exception in a Tk callback", sys.exception())
