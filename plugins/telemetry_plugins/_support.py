"""What the built-in plugins need of the core beyond its public names. No other plugin may rely on these."""

from collections.abc import Callable

from telemetry_core import Event, Safe, log
from telemetry_core._base import TRACEBACK, ignoring, raise_if_from_signal_handler
from telemetry_core._base.attributes import stored
from telemetry_core._base.secrets import holds_a_secret, is_secret_name
from telemetry_core._capture import NOWHERE, call_site, note_sighting, sighting_of, snapshot_fields
from telemetry_core._capture.context import Fields
from telemetry_core._capture.emit import collectors
from telemetry_core._capture.event import Task
from telemetry_core._capture.sites import definition_site
from telemetry_core._code.loading import UNNAMED, code_of, nested_in, quiet_compiler
from telemetry_core._code.originals import holds_its_original, is_untouched, keep_originals, original_of
from telemetry_core._code.steps import column_at, imported_names, last_line, likeliest_offset, raises_again
from telemetry_core._config.validation import require_positive
from telemetry_core._local.records import (
    LINE_START,
    Encoder,
    LogName,
    day_of,
    is_written_as,
    journals_directory,
    lasting_lines,
    log_names,
    logs_directory,
)
from telemetry_core._remote.protocol import lasting, sending
from telemetry_core._runtime.lifecycle import current
from telemetry_core._runtime.sources import is_watched
from telemetry_core._system.encoding import timestamp_of
from telemetry_core._system.environment import beginning, do_not_track
from telemetry_core._system.files import (
    OwnFile,
    exists,
    lock,
    lock_within,
    names_in,
    open_private,
    read_at,
    remove,
    renumbered,
    try_lock,
    unlock,
    write_all,
)
from telemetry_core._system.imports import ImportWatch
from telemetry_core._system.notices import notice
from telemetry_core._system.process import after_fork, in_starting_worker, in_worker, long_life, notice_fork
from telemetry_core.bridge import _note_about as note_about
from telemetry_core.bridge import _text_of_record as text_of_record

# So that a failed task looks the same from each queue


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
