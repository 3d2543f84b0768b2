"""Record uncaught exceptions of the main thread, other threads and finalizers."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any

from telemetry_core import Event, Safe, log
from telemetry_core.config import Config, NoOptions
from telemetry_core.errors import is_abort
from telemetry_core.hooks import hookimpl


@hookimpl
def telemetry_start(config: Config) -> Callable[[], None]:
    config.options("crash", NoOptions)
    hooks = [
        _Chained(sys, "excepthook", _on_main_thread),
        _Chained(threading, "excepthook", _on_other_thread),
        _Chained(sys, "unraisablehook", _in_finalizer),
    ]

    def stop() -> None:
        for hook in hooks:
            hook.remove()

    return stop


class _Chained:
    """Takes the place of one of the interpreter's hooks, and then calls the one that it replaced."""

    def __init__(self, owner: object, name: str, record: Callable[..., None]) -> None:
        self._owner, self._name = owner, name
        self._record: Callable[..., None] | None = record
        self._earlier = getattr(owner, name)
        setattr(owner, name, self)

    def __call__(self, *args: Any) -> None:
        try:
            if self._record is not None:
                self._record(*args)
        finally:
            self._earlier(*args)

    def remove(self) -> None:
        self._record = None  # a hook that was installed after this one still calls it
        if getattr(self._owner, self._name) is self:
            setattr(self._owner, self._name, self._earlier)


def _on_main_thread(cls: object, error: BaseException, traceback: object) -> None:
    if not hasattr(sys, "ps1"):  # a typo at the interactive prompt is no crash
        _record("critical", "uncaught exception", error)


def _on_other_thread(args: threading.ExceptHookArgs) -> None:
    _record(
        "error", "uncaught exception in a thread", args.exc_value, thread=args.thread and args.thread.name
    )


def _in_finalizer(args: sys.UnraisableHookArgs) -> None:
    _record("error", "exception in a finalizer", args.exc_value, where=args.err_msg)


def _record(level: str, message: str, error: BaseException | None, **fields: object) -> None:
    if error is not None and not isinstance(error, SystemExit) and not is_abort(error):
        known = {key: value for key, value in fields.items() if value is not None}
        log.emit(level, Safe(message), error, known, None, _unhandled)


def _unhandled(event: Event) -> None:
    event.handled = False
