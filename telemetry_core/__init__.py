"""Error telemetry that keeps your users' data in a local log and sends only the program's own text.

Importing this package loads only the standard library. `configure()` loads the rest.
"""

from __future__ import annotations

import sys

from . import log
from ._base import TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS
from ._capture import Event, Safe
from ._capture.boundaries import boundary

TYPE_CHECKING = False  # importing `typing` would cost more than the whole facade
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ._config.loading import ConfigSource
    from ._runtime.lifecycle import Telemetry

__version__ = "0.3.1"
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
    """Start writing the log, and sending errors if the config names a remote sink.

    Call it once, early, in the application. A library only logs, and never calls this.

        configure("telemetry.toml")
        configure({"app": "myapp", "enable": ["sentry"], "plugins": {"sentry": {"dsn_env": "MYAPP_DSN"}}})

    `config` is the path of a TOML file, or a mapping of the same shape. Without it, the app is named after
    the calling package or script, the log goes to the user's state directory, and nothing is sent.
    `plugins` are modules or objects with `@hookimpl` methods, enabled besides those that the config names.

    What was logged before the call is written now. The returned `Telemetry` closes itself at exit, so keep
    it only to flush or to read its counts. A second call replaces the first.

    Raises `InvalidOptions` for a wrong setting and `AssemblyFailed` for a plugin that cannot be set up.
    In both cases an earlier configuration stays in force.
    """
    from ._config.loading import load_config
    from ._config.program import Program
    from ._runtime.lifecycle import start

    return start(load_config(config, Program.of(sys._getframe(1).f_globals)), plugins, is_the_app=True)
