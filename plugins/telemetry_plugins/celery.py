"""Record the failures of Celery's tasks, each once and with its task.

A task's own exception is seen in the process that ran it. A hard time limit and a killed child are seen in
the worker's main process. Celery also logs each of these, up to three times. Those records are left out.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from contextvars import ContextVar
from functools import partial
from traceback import walk_stack
from typing import Any

from celery import signals  # type: ignore[import-untyped]
from celery.exceptions import Reject  # type: ignore[import-untyped]

from telemetry_core import Safe, log
from telemetry_core.bridge import attach_once, leave_out
from telemetry_core.errors import peek
from telemetry_core.event import Task
from telemetry_core.hooks import hookimpl
from telemetry_plugins._support import long_life, record_failure, record_retry, running_task


class _Run:
    """One attempt at a task. An eager task runs inside another, its `outer`."""

    def __init__(self, task: Any, task_id: object, retries: object) -> None:
        self.task, self.id, self.outer = task, task_id, _running.get()
        self.block = running_task(partial(_describe, task, task_id, retries))


def _describe(task: Any, task_id: object, retries: object) -> Task:
    cls = type(task)  # the decorator makes a class, and gives the task its function's name
    function = f"{cls.__module__}.{getattr(task, '__qualname__', cls.__qualname__)}"
    return Task(task.name, function, task_id, retries)


_running: ContextVar[_Run | None] = ContextVar("telemetry_celery_run", default=None)
_last_lost: ContextVar[object] = ContextVar("telemetry_celery_lost", default=None)
"""The keyword arguments of the latest task that failed outside its run. Each delivery has its own dict."""


@hookimpl
def telemetry_start() -> Callable[[], None]:
    long_life.expect()
    return attach_once(_attach)


def _attach(undo: ExitStack) -> None:
    undo.callback(_end_all)
    for signal, receiver in (
        (signals.task_prerun, _begin),
        (signals.task_postrun, _end),
        (signals.task_failure, _failed),
        (signals.task_internal_error, _could_not_finish),
        (signals.task_retry, _retried),
    ):
        signal.connect(receiver)
        undo.callback(signal.disconnect, receiver)
    undo.callback(leave_out(_has_its_own_event))


def _begin(sender: Any, task_id: object, **_: object) -> None:
    run = _Run(sender, task_id, sender.request.retries)
    _running.set(run)
    run.block.__enter__()


def _end(sender: Any, task_id: object, **_: object) -> None:
    if run := _current(task_id):
        _running.set(run.outer)
        run.block.__exit__(None, None, None)


def _end_all() -> None:
    while run := _running.get():
        _end(run.task, run.id)


def _current(task_id: object) -> _Run | None:
    run = _running.get()
    return run if run is not None and run.id == task_id else None


def _failed(sender: Any, task_id: object, exception: BaseException, kwargs: object, **_: object) -> None:
    if _current(task_id):
        # In place of an exception that cannot be pickled, the signal carries a stand-in.
        _record(sender, sys.exception() or exception)
    else:
        delivery = _delivery_on_the_stack()
        retries = delivery.request_dict.get("retries") if delivery else None
        _record_outside_its_run(_Run(sender, task_id, retries), exception, kwargs)


def _could_not_finish(
    sender: Any, task_id: object, exception: BaseException, kwargs: object, request: Any, **_: object
) -> None:
    """The result backend or the task's `on_failure` has raised, so `task_failure` may never be sent."""
    if not request.get("is_eager"):  # then the caller gets the exception
        _record_outside_its_run(_Run(sender, task_id, request.get("retries")), exception, kwargs)


def _retried(sender: Any, request: Any, reason: object, **_: object) -> None:
    with nullcontext() if _current(request.id) else _Run(sender, request.id, request.retries).block:
        record_retry(peek(reason, "exc"))


def _record(task: Any, error: BaseException) -> None:
    if isinstance(error, (Reject, *(task.throws or ()))):
        log.emit("warning", Safe("a task ended with an expected error"), error, {}, None)
    else:
        record_failure(error)


def _record_outside_its_run(run: _Run, error: BaseException, kwargs: object) -> None:
    """For a failure outside the task's own run. Celery announces some twice, such as a hard time limit."""
    if kwargs is None or kwargs is not _last_lost.get():
        _last_lost.set(kwargs)
        with run.block:
            _record(run.task, error)


def _delivery_on_the_stack() -> Any:
    """The worker's `Request` that is being failed. No signal or log record carries it."""
    for frame, _ in walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == "celery.worker.request":
            found = frame.f_locals.get("self")
            if isinstance(found, frame.f_globals.get("Request", ())):
                return found
    return None


def _has_its_own_event(record: logging.LogRecord) -> bool:
    """Whether the record tells of a failure that has an event of its own. It gets one here if need be."""
    if record.levelno < logging.ERROR or not isinstance(text := record.msg, str):
        return False
    if record.name == "celery.app.trace":
        return "traceback" in getattr(record, "data", ())
    if record.name == "multiprocessing" and text.startswith("Process %r pid:%r exited with"):
        log.emit("warning", record.getMessage(), None, {}, None)  # the error is its task's, if it had one
        return True
    if record.name != "celery.worker.request":
        return False
    if text.startswith("Task handler raised error") and (delivery := _delivery_on_the_stack()):
        # For a task that goes back to the queue, Celery sends no signal.
        run = _Run(delivery.task, delivery.id, delivery.request_dict.get("retries"))
        if isinstance(record.args, tuple) and isinstance(error := record.args[0], BaseException):
            _record_outside_its_run(run, error, delivery.kwargs)
            return True
    return text.startswith("Hard time limit")
