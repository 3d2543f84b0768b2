"""Record the failures of RQ's jobs, each once and with its job.

RQ has no signals, and its handlers belong to one worker, so this wraps public methods of the class.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, wraps
from typing import Any

from rq import Worker
from rq.exceptions import DeserializationError
from rq.job import Job, JobStatus

from telemetry_core.bridge import attach_once, leave_out
from telemetry_core.event import Task
from telemetry_core.hooks import hookimpl
from telemetry_plugins._support import long_life, record_failure, record_retry, running_task


@hookimpl
def telemetry_start() -> Callable[[], None]:
    long_life.expect()
    return attach_once(_attach)


def _attach(undo: ExitStack) -> None:
    undo.callback(_wrap("perform_job", _perform))
    undo.callback(_wrap("handle_exception", _failed))
    undo.callback(_wrap("handle_work_horse_killed", _killed))
    if hasattr(Worker, "handle_job_retry"):
        undo.callback(_wrap("handle_job_retry", _asked_for_a_retry))
    undo.callback(leave_out(_is_recorded))


def _wrap(name: str, around: Callable[..., Any]) -> Callable[[], None]:
    """Returns the function that undoes it."""
    owner = next(cls for cls in Worker.__mro__ if name in vars(cls))
    original, is_on = vars(owner)[name], True

    @wraps(original)
    def method(worker: Any, /, *args: Any, **kwargs: Any) -> Any:
        proceed = partial(original, worker, *args, **kwargs)
        return around(proceed, args[0] if args else kwargs["job"], *args[1:]) if is_on else proceed()

    def unwrap() -> None:
        nonlocal is_on
        is_on = False  # all that can be done if another library has wrapped it since
        if vars(owner)[name] is method:
            setattr(owner, name, original)

    setattr(owner, name, method)
    return unwrap


def _perform(proceed: Callable[[], Any], job: Job, *_: object) -> Any:
    with running_task(lambda: _describe(job, _function_of(job))):
        return proceed()


def _failed(proceed: Callable[[], Any], job: Job, *exc_info: Any) -> Any:
    error = exc_info[1] if len(exc_info) > 1 else None
    if job.retries_left:
        record_retry(error, retries_left=job.retries_left)
    else:
        record_failure(error)
    return proceed()


def _killed(proceed: Callable[[], Any], job: Job, *ending: object) -> Any:
    # To ask for the job's function would unpickle its arguments here, and they may be what killed the child.
    function = str(job.description or "").partition("(")[0]
    fields: dict[str, Any] = dict(zip(("child_pid", "wait_status"), ending, strict=False))
    with running_task(partial(_describe, job, function)):
        if job.retries_left:
            record_retry(None, **fields, retries_left=job.retries_left)
        else:
            record_failure(None, "the process that ran a task has died", **fields)
    return proceed()


def _asked_for_a_retry(proceed: Callable[[], Any], job: Job, *_: object) -> Any:
    result = proceed()
    if job.get_status(refresh=False) == JobStatus.FAILED:
        record_failure(None, "a task has run out of retries")
    return result


def _describe(job: Job, function: str | None) -> Task:
    # RQ counts the retries that a job asks for by returning `Retry`. Of others it knows only what is left.
    retries = getattr(job, "number_of_retries", None) or (0 if job.retries_left is None else None)
    return Task(function, function, job.id, retries)


def _function_of(job: Job) -> str | None:
    try:
        name, instance = job.func_name, job.instance
    except DeserializationError:
        return None
    if instance is None:
        return name
    classes = (instance if isinstance(instance, type) else type(instance)).__mro__
    owner = next((cls for cls in classes if name in vars(cls)), classes[0])
    return f"{owner.__module__}.{owner.__qualname__}.{name}"


def _is_recorded(record: logging.LogRecord) -> bool:
    return (record.name, record.funcName) == ("rq.worker", "handle_exception")
