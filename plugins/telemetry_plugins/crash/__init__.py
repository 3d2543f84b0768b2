"""Record uncaught exceptions: of the main thread, other threads, finalizers, workers and Tk callbacks.

Typer and rich replace `sys.excepthook` and do not call the one before. But the interpreter also leaves the
exception in `sys.last_value`, where we look for it as the program ends.
"""

from __future__ import annotations

import atexit
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import MethodType, ModuleType, TracebackType
from typing import Any

from msgspec import Struct

from telemetry_core import Event, Safe, log
from telemetry_core.config import Config
from telemetry_core.errors import is_abort, peek
from telemetry_core.hooks import hookimpl
from telemetry_plugins._support import ImportWatch, after_fork, in_starting_worker, in_worker, raises_again

_installed: list[list[Chained]] = []
"""The hooks of each pipeline that has started and not stopped."""
_recorded: list[BaseException] = []
"""`sys.last_value`, if it has been recorded."""


class Options(Struct, frozen=True):
    overview: bool = False
    """Show a crash of the main thread as an overview, in place of Python's traceback."""


@hookimpl
def telemetry_start(config: Config) -> Callable[[], None]:
    show: Callable[..., None] | None = None
    if config.options("crash", Options).overview:
        # Now, because by the time of a crash the program may have broken or hidden what it needs.
        from .overview import print_overview

        show = print_overview
    hooks = [
        Chained(sys, "excepthook", partial(_on_main_thread, show)),
        Chained(threading, "excepthook", _on_other_thread),
        Chained(sys, "unraisablehook", _in_finalizer),
    ]
    _installed.append(hooks)
    tk_watch = ImportWatch("tkinter", partial(_hook_into_tk, hooks))
    if in_worker() or in_starting_worker():
        _hook_into_worker()

    def stop() -> None:
        _installed.remove(hooks)
        tk_watch.remove()
        for hook in hooks:
            hook.remove()

    return stop


class Chained:
    """Takes the place of one of the interpreter's hooks, and then calls the one that it replaced."""

    def __init__(self, owner: object, name: str, record: Callable[..., Any]) -> None:
        """`record` returns True if it has shown the error, so that the interpreter's own hook need not."""
        self._owner, self.name = owner, name
        self._record: Callable[..., Any] | None = record
        self._earlier = getattr(owner, name)
        setattr(owner, name, self)

    def __get__(self, instance: object, owner: type) -> Callable[..., None]:
        """Makes it a method, where the hook that it replaces is one."""
        return MethodType(self, instance) if instance is not None and isinstance(self._owner, type) else self

    def __call__(self, *args: Any, **options: Any) -> None:
        earlier = self._earlier
        while isinstance(earlier, Chained) and earlier._record is None:  # left by an earlier configure()
            earlier = earlier._earlier
        # sentry-sdk's hook goes first, so that the event has its scope, and the app's filters apply.
        sdk_goes_first = str(getattr(earlier, "__module__", "")).startswith("sentry_sdk.")
        if sdk_goes_first:
            earlier(*args, **options)
        shown = False
        try:
            shown = self._record is not None and self._record(*args)
        finally:
            if not (sdk_goes_first or (shown and earlier is sys.__excepthook__)):
                earlier(*args, **options)

    def remove(self) -> None:
        self._record = None  # a hook that was installed after this one still calls it
        if getattr(self._owner, self.name) is self:
            setattr(self._owner, self.name, self._earlier)


def _record(level: str, message: str, error: BaseException | None, **fields: object) -> Event | None:
    recorded: list[Event] = []

    def unhandled(event: Event) -> None:
        log.unhandled(event)
        recorded.append(event)

    if error is not None and not isinstance(error, SystemExit) and not is_abort(error):
        known = {key: value for key, value in fields.items() if value is not None}
        log.emit(level, Safe(message), error, known, None, unhandled)
    return recorded[0] if recorded else None


def _on_main_thread(
    show: Callable[..., None] | None, cls: object, error: BaseException, traceback: object
) -> bool:
    if _is_at_a_prompt(traceback):
        return False
    if error is getattr(sys, "last_value", None):
        _recorded[:] = [error]
    event = _record("critical", "uncaught exception", error)
    if show is not None and event is not None and event.exception is not None:
        with suppress(Exception):  # then Python's own traceback will do
            show(error, event.exception, event.same_as or event.id)
            return True
    return False


def _record_what_the_hook_missed() -> None:
    error, traceback = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
    if not _installed or any(error is seen for seen in _recorded):
        return
    if isinstance(error, BaseException) and _reached_the_top(traceback) and not _is_at_a_prompt(traceback):
        _recorded[:] = [error]
        _record("critical", "uncaught exception", error)


def _at_exit() -> None:
    _record_what_the_hook_missed()
    _recorded.clear()  # its frames must not outlive the interpreter's own hold on them


def _reached_the_top(traceback: object) -> bool:
    """Whether the exception ended a frame that has no caller.

    pytest, Tk, consoles and debuggers set `sys.last_value` too, to an exception that they have caught.
    """
    if not isinstance(traceback, TracebackType) or traceback.tb_frame.f_back is not None:
        return False
    frame = traceback.tb_frame
    return frame.f_lasti == traceback.tb_lasti or raises_again(frame.f_code, frame.f_lasti)


def _is_at_a_prompt(traceback: object) -> bool:
    """A typo there is no crash. `sys.ps1` alone would not do: an embedded console leaves it set."""
    outermost = peek(traceback, "tb_frame.f_code")
    typed = outermost is None or outermost.co_filename.startswith("<") or outermost.co_name == "runcode"
    return typed and hasattr(sys, "ps1")


def _on_other_thread(args: threading.ExceptHookArgs) -> None:
    name = args.thread and args.thread.name
    _record("error", "uncaught exception in a thread", args.exc_value, thread=name)


def _in_finalizer(args: sys.UnraisableHookArgs) -> None:
    _record("error", "exception in a finalizer", args.exc_value, where=args.err_msg)


def _hook_into_worker() -> None:
    """`multiprocessing` calls no hook for a process's uncaught exception. It calls `traceback.print_exc`."""
    if _installed and "multiprocessing.process" in sys.modules:
        hooks = _installed[-1]
        if not any(hook.name == "print_exc" for hook in hooks):  # a worker's child has inherited one
            hooks.append(Chained(traceback, "print_exc", _on_print))


def _on_print(*args: object) -> None:
    caller = sys._getframe(1)
    while caller.f_code is Chained.__call__.__code__ and caller.f_back:
        caller = caller.f_back
    module = caller.f_globals.get("__name__")
    if module == "multiprocessing.process" and caller.f_code.co_name == "_bootstrap":
        name = sys.modules[module].current_process().name
        _record("critical", "uncaught exception in a process", sys.exception(), process=name)


def _hook_into_tk(hooks: list[Chained], tkinter: ModuleType) -> None:
    """tkinter catches and prints the errors of callbacks."""
    # Not `report_callback_exception`, which this calls, and which apps replace to show a dialog.
    widget = getattr(tkinter, "Misc", None)
    if hasattr(widget, "_report_exception") and hooks in _installed:
        hooks.append(Chained(widget, "_report_exception", _in_tk_callback))


def _in_tk_callback(widget: object) -> None:
    _record("error", "uncaught exception in a Tk callback", sys.exception())


after_fork(_hook_into_worker)
atexit.register(_at_exit)
# Exit handlers wait for the other threads, which may run until the process is killed. This comes before.
with suppress(AttributeError, RuntimeError):
    threading._register_atexit(_record_what_the_hook_missed)  # type: ignore[attr-defined]
