"""Error telemetry that keeps every detail locally and sends none of your users' data.

Importing this package loads only the standard library. `configure()` loads the rest.
"""

from __future__ import annotations

import sys

from . import log
from ._capture import Event, Safe, TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS
from ._capture.boundaries import boundary

TYPE_CHECKING = False  # importing `typing` would cost more than the whole facade
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ._config.loading import ConfigSource
    from ._runtime.lifecycle import Telemetry

__version__ = "0.1.0"
__all__ = [
    "Event",
    "Safe",
    "TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS",
    "__version__",
    "boundary",
    "configure",
    "log",
]


def configure(config: ConfigSource = None, *, plugins: Iterable[object] = ()) -> Telemetry:
    """Attach the sinks and replay what was logged so far. A second call replaces the first.

    `config` is the path of a TOML file, or a mapping of the same shape. Objects in `plugins`
    are enabled. Raises `InvalidOptions` or `AssemblyFailed`, and then changes nothing.
    """
    from ._config.loading import Program, load_config
    from ._runtime.lifecycle import start

    return start(load_config(config, Program.of(sys._getframe(1).f_globals)), plugins)
