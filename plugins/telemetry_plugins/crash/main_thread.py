"""The exception that ends the program, whoever owns `sys.excepthook`.

Typer and rich replace that hook and do not call the one before. But the interpreter also leaves the
exception in `sys.last_value`, where we look for it as the program ends.
"""

from __future__ import annotations

import atexit
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType

from telemetry_core.errors import peek
from telemetry_plugins._support import raises_again

from .chain import Chained, record

_MESSAGE = "uncaught exception"

_running: list[MainThreadHook] = []
_recorded: list[BaseException] = []
"""`sys.last_value`, if it has been recorded."""


class MainThreadHook(Chained):
    def __init__(self, overview: bool) -> None:
        self._print_overview: Callable[..., None] | None = None
        if overview:
            # Now, because by the time of a crash the program may have broken or hidden what it needs.
            from .overview import print_overview

            self._print_overview = print_overview
        super().__init__(sys, "excepthook", self._on_crash)
        _running.append(self)

    def remove(self) -> None:
        super().remove()
        if self in _running:
            _running.remove(self)

    def _on_crash(self, cls: object, error: BaseException, traceback: object) -> bool:
        if _is_at_a_prompt(traceback):
            return False
        if error is getattr(sys, "last_value", None):
            _recorded[:] = [error]
        event = record("critical", _MESSAGE, error)
        if self._print_overview is None or event is None or event.exception is None:
            return False
        with suppress(Exception):  # then Python's own traceback will do
            self._print_overview(error, event.exception, event.same_as or event.id)
            return True
        return False


def _record_what_the_hook_missed() -> None:
    error, traceback = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
    if not _running or not isinstance(error, BaseException) or any(error is seen for seen in _recorded):
        return
    if (
        isinstance(traceback, TracebackType)
        and _reached_the_top(traceback)
        and not _is_at_a_prompt(traceback)
    ):
        _recorded[:] = [error]
        record("critical", _MESSAGE, error)


def _at_exit() -> None:
    _record_what_the_hook_missed()
    _recorded.clear()  # its frames must not outlive the interpreter's own hold on them
    _running.clear()


def _reached_the_top(traceback: TracebackType) -> bool:
    """Whether the exception ended a frame that has no caller.

    pytest, Tk, consoles and debuggers set `sys.last_value` too, to an exception that they have caught.
    """
    frame = traceback.tb_frame
    if frame.f_back is not None:
        return False
    return frame.f_lasti == traceback.tb_lasti or raises_again(frame.f_code, frame.f_lasti)


def _is_at_a_prompt(traceback: object) -> bool:
    """A typo there is no crash. `sys.ps1` alone would not do: an embedded console leaves it set."""
    outermost = peek(traceback, "tb_frame.f_code")
    typed = outermost is None or outermost.co_filename.startswith("<") or outermost.co_name == "runcode"
    return typed and hasattr(sys, "ps1")


atexit.register(_at_exit)
# Exit handlers wait for the other threads, which may run until the process is killed. This comes before.
with suppress(AttributeError, RuntimeError):
    threading._register_atexit(_record_what_the_hook_missed)  # type: ignore[attr-defined]
