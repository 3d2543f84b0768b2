"""Forward safe events to Sentry, or to a server that speaks its protocol."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from telemetry_core import log
from telemetry_core.config import Config
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import RemoteSink
from telemetry_core.sinks.http import ConnectionOptions

if TYPE_CHECKING:
    from .sdk.transport import SafeTransport, before_send

__all__ = ["SafeTransport", "before_send"]


def __getattr__(name: str) -> Any:
    """To import either name takes hold of sentry-sdk, as the `sentry_sdk` plugin does."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import sentry_sdk

    from .sdk import take_hold, transport

    take_hold(sentry_sdk)
    return getattr(transport, name)


class Options(ConnectionOptions, frozen=True):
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
    setting = f"the DSN in the variable {variable}" if variable else "'dsn' in [plugins.sentry]"
    try:
        return [SentrySink(dsn, options.relative_to(os.path.dirname(config.source)), setting)]
    except ValueError:
        problem = "does not give a DSN of the form https://KEY@HOST/PROJECT"
        if not variable:
            raise config.invalid("plugins.sentry.dsn", problem) from None
    config.warn(f"the variable {variable} {problem}, so nothing is sent to Sentry")
    return []
