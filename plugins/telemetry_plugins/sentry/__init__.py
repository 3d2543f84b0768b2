"""Forward safe events to Sentry, or to a server that speaks its protocol."""

from __future__ import annotations

import os

import attrs

from telemetry_core import log
from telemetry_core.config import Config
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import RemoteSink

from .adoption import before_send

__all__ = ["before_send"]


@attrs.frozen(kw_only=True)
class Options:
    dsn: str | None = attrs.field(default=None, repr=False)
    dsn_env: str | None = None
    """The variable that holds the DSN. A bare SENTRY_DSN may be a customer's, so it is never read unasked."""

    def __attrs_post_init__(self) -> None:
        if (self.dsn is None) == (self.dsn_env is None):
            raise ValueError("give either 'dsn' or 'dsn_env'")


@hookimpl
def telemetry_remote_sinks(config: Config) -> list[RemoteSink]:
    from .sink import SentrySink

    options = config.options("sentry", Options)
    dsn = (os.environ.get(options.dsn_env, "") if options.dsn_env else options.dsn or "").strip()
    if not dsn:
        log.warning("the sentry plugin has no DSN, so nothing is sent", dsn_env=options.dsn_env)
        return []
    try:
        return [SentrySink(dsn)]
    except ValueError:
        key = "plugins.sentry.dsn_env" if options.dsn_env else "plugins.sentry.dsn"
        raise config.invalid(key, "does not give a DSN of the form https://KEY@HOST/PROJECT") from None
