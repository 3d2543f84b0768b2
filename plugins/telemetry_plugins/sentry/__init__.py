"""Forward safe events to Sentry, or to a server that speaks its protocol."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec import Struct

from telemetry_core import log
from telemetry_core.config import Config
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import RemoteSink

if TYPE_CHECKING:
    from .adoption import before_send
    from .transport import SafeTransport

__all__ = ["SafeTransport", "before_send"]


def __getattr__(name: str) -> object:
    """Load these on first use. Only an app with its own sentry-sdk needs them, and that is slow to import."""
    if name == "before_send":
        from .adoption import before_send

        return before_send
    if name == "SafeTransport":
        from .transport import SafeTransport

        return SafeTransport
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class Options(Struct, frozen=True):
    dsn: str | None = None
    dsn_env: str | None = None
    """The variable that holds the DSN. A bare SENTRY_DSN may be a customer's, so it is never read unasked."""


@hookimpl
def telemetry_remote_sinks(config: Config) -> list[RemoteSink]:
    from .sink import SentrySink

    options = config.options("sentry", Options)
    table = config.plugins.get("sentry", {})
    if (table.get("dsn") is None) == (table.get("dsn_env") is None):
        raise config.invalid("plugins.sentry", "needs either 'dsn' or 'dsn_env'")
    variable = table["dsn"]["env"] if isinstance(table.get("dsn"), Mapping) else options.dsn_env
    if variable and "://" in variable:
        config.warn(
            "[plugins.sentry] has a URL in place of a variable's name, so nothing is sent to Sentry. "
            'Write it as dsn = "https://..."'
        )
        return []
    dsn = config.variable(variable) if variable else (options.dsn or "").strip()
    if not dsn:
        log.warning("the sentry plugin has no DSN, so nothing is sent", dsn_env=variable)
        return []
    try:
        return [SentrySink(dsn)]
    except ValueError:
        problem = "does not give a DSN of the form https://KEY@HOST/PROJECT"
        if not variable:
            raise config.invalid("plugins.sentry.dsn", problem) from None
    config.warn(f"the variable {variable} {problem}, so nothing is sent to Sentry")
    return []
