"""What the plugins for task queues share, so that a failed task looks the same from each of them."""

from collections.abc import Callable

from .. import log
from .._capture import Event, Safe
from .._capture.event import Task


def running_task(describe: Callable[[], Task]) -> log.unit_of_work:
    """A block whose events belong to a task. `describe` is asked only if one of them needs it."""

    def annotate(event: Event) -> None:
        event.task = describe()

    return log.unit_of_work(annotate)


def record_failure(
    error: BaseException | None, message: str = "unhandled error in a task", **fields: object
) -> None:
    """The task has failed for good. `message` leaves as it is, so it must be a literal."""
    log.emit("error", Safe(message), error, fields, None, log.unhandled)


def record_retry(error: BaseException | None, **fields: object) -> None:
    log.emit("warning", Safe("a task will be retried"), error, fields, None)
