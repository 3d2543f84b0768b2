"""Record uncaught exceptions: of the main thread, other threads, finalizers, workers and Tk callbacks."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Callable

from msgspec import Struct

from telemetry_core.config import Config
from telemetry_core.hooks import hookimpl
from telemetry_plugins._support import after_fork, in_starting_worker, in_worker

from .chain import Chained, record
from .main_thread import MainThreadHook
from .tk import TkHook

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
