"""What the built-in plugins need of the core beyond its public names. No other plugin may rely on these."""

from telemetry_core._base.secrets import is_secret_name
from telemetry_core._code.loading import UNNAMED, code_of, nested_in, quiet_compiler
from telemetry_core._code.originals import holds_the_original, is_untouched, keep_originals, original_of

__all__ = [
    "UNNAMED",
    "code_of",
    "holds_the_original",
    "is_secret_name",
    "is_untouched",
    "keep_originals",
    "nested_in",
    "original_of",
    "quiet_compiler",
]
