"""Record uncaught exceptions of the main thread, other threads, finalizers and `multiprocessing` workers."""

from __future__ import annotations

import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import Struct

from telemetry_core import Event, Safe, log
from telemetry_core.config import Config
from telemetry_core.errors import is_abort, peek
from telemetry_core.hooks import hookimpl

_installed: list[list[_Chained]] = []
"""The hooks of each pipeline that has started and not stopped."""


class Options(Struct, frozen=True):
    overview: bool = False
    """Show a crash of the main thread as an overview, in place of Python's traceback."""


@hookimpl
def telemetry_start(config: Config) -> Callable[[], None]:
    overview = config.options("crash", Options).overview
    hooks = [
        _MainThreadHook(overview),
        _Chained(threading, "excepthook", _on_other_thread),
        _Chained(sys, "unraisablehook", _in_finalizer),
    ]
    _installed.append(hooks)
    process = sys.modules.get("multiprocessing.process")
    # A spawned worker is "inheriting" while it imports the main module, before it knows its parent.
    if process and (process.parent_process() or getattr(process.current_process(), "_inheriting", False)):
        _hook_into_worker()

    def stop() -> None:
        if hooks in _installed:
            _installed.remove(hooks)
        for hook in hooks:
            hook.remove()

    return stop


class _Chained:
    """Takes the place of one of the interpreter's hooks, and then calls the one that it replaced."""

    def __init__(self, owner: object, name: str, record: Callable[..., Any]) -> None:
        """`record` returns True if it has shown the error, so that the interpreter's own hook need not."""
        self._owner, self._name = owner, name
        self._record: Callable[..., Any] | None = record
        self._earlier = getattr(owner, name)
        setattr(owner, name, self)

    def __call__(self, *args: Any, **options: Any) -> None:
        shown = False
        try:
            shown = self._record is not None and self._record(*args)
        finally:
            earlier = self._earlier
            while isinstance(earlier, _Chained) and earlier._record is None:  # left by an earlier configure()
                earlier = earlier._earlier
            if not (shown and earlier is sys.__excepthook__):
                earlier(*args, **options)

    def remove(self) -> None:
        self._record = None  # a hook that was installed after this one still calls it
        if getattr(self._owner, self._name) is self:
            setattr(self._owner, self._name, self._earlier)


class _WorkerHook(_Chained):
    """`multiprocessing` calls no hook for a process's uncaught exception. It calls `traceback.print_exc`."""

    def __init__(self) -> None:
        super().__init__(traceback, "print_exc", self._on_print)

    def _on_print(self, *args: object) -> None:
        caller = sys._getframe(1)
        while caller.f_globals is globals() and caller.f_back:
            caller = caller.f_back
        module = caller.f_globals.get("__name__")
        if module == "multiprocessing.process" and caller.f_code.co_name == "_bootstrap":
            name = sys.modules[module].current_process().name
            _record("critical", "uncaught exception in a process", sys.exception(), process=name)


def _hook_into_worker() -> None:
    if _installed and "multiprocessing.process" in sys.modules:
        hooks = _installed[-1]
        if not any(isinstance(hook, _WorkerHook) for hook in hooks):  # a worker's child has inherited one
            hooks.append(_WorkerHook())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_hook_into_worker)


class _MainThreadHook(_Chained):
    def __init__(self, overview: bool) -> None:
        super().__init__(sys, "excepthook", self._on_crash)
        self._print_overview: Callable[..., None] | None = None
        if overview:
            # Now, because by the time of a crash the program may have broken or hidden what it needs.
            from .overview import print_overview

            self._print_overview = print_overview

    def _on_crash(self, cls: object, error: BaseException, traceback: object) -> bool:
        if _is_at_a_prompt(traceback):
            return False
        event = _record("critical", "uncaught exception", error)
        if self._print_overview is None or event is None or event.exception is None:
            return False
        with suppress(Exception):  # then Python's own traceback will do
            self._print_overview(error, event.exception, event.same_as or event.id)
            return True
        return False


def _is_at_a_prompt(traceback: object) -> bool:
    """A typo there is no crash. `sys.ps1` alone would not do: an embedded console leaves it set."""
    outermost = peek(traceback, "tb_frame.f_code")
    typed = outermost is None or outermost.co_filename.startswith("<") or outermost.co_name == "runcode"
    return typed and hasattr(sys, "ps1")


def _on_other_thread(args: threading.ExceptHookArgs) -> None:
    _record(
        "error", "uncaught exception in a thread", args.exc_value, thread=args.thread and args.thread.name
    )


def _in_finalizer(args: sys.UnraisableHookArgs) -> None:
    _record("error", "exception in a finalizer", args.exc_value, where=args.err_msg)


def _record(level: str, message: str, error: BaseException | None, **fields: object) -> Event | None:
    recorded: list[Event] = []

    def unhandled(event: Event) -> None:
        log.unhandled(event)
        recorded.append(event)

    if error is not None and not isinstance(error, SystemExit) and not is_abort(error):
        known = {key: value for key, value in fields.items() if value is not None}
        log.emit(level, Safe(message), error, known, None, unhandled)
    return recorded[0] if recorded else None
