"""What the built-in plugins need of the core beyond its public names. No other plugin may rely on these."""

from telemetry_core._base.secrets import holds_a_secret, is_secret_name
from telemetry_core._code.loading import UNNAMED, code_of, nested_in, quiet_compiler
from telemetry_core._code.originals import holds_its_original, is_untouched, keep_originals, original_of
from telemetry_core._runtime.lifecycle import current
from telemetry_core._system.environment import beginning
from telemetry_core._system.files import exists
from telemetry_core._system.imports import ImportWatch
from telemetry_core._system.process import after_fork, in_starting_worker, in_worker, notice_fork
from telemetry_core._base import ignoring
from telemetry_core._base import raise_if_from_signal_handler
from telemetry_core._config.validation import require_positive
from telemetry_core._local.records import Encoder
from telemetry_core._local.records import LINE_START
from telemetry_core._local.records import LogName
from telemetry_core._local.records import day_of
from telemetry_core._local.records import journals_directory
from telemetry_core._local.records import lasting_lines
from telemetry_core._local.records import log_names
from telemetry_core._local.records import logs_directory
from telemetry_core._system.files import OwnFile
from telemetry_core._system.files import exists
from telemetry_core._system.files import names_in
from telemetry_core._system.files import open_private
from telemetry_core._system.files import read_at
from telemetry_core._system.files import remove
from telemetry_core._system.files import try_lock
from telemetry_core._system.files import unlock
from telemetry_core._system.files import write_all
from telemetry_core._system.unpatched import sleep
