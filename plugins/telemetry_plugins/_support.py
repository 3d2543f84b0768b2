"""What the built-in plugins need of the core beyond its public names. No other plugin may rely on these."""

from telemetry_core._base.attributes import stored
from telemetry_core._base.secrets import holds_a_secret, is_secret_name
from telemetry_core._code.loading import UNNAMED, code_of, nested_in, quiet_compiler
from telemetry_core._code.originals import holds_its_original, is_untouched, keep_originals, original_of
from telemetry_core._runtime.lifecycle import current
from telemetry_core._system.environment import beginning
from telemetry_core._system.files import exists
from telemetry_core._system.imports import ImportWatch
from telemetry_core._system.process import after_fork, in_starting_worker, in_worker, notice_fork
