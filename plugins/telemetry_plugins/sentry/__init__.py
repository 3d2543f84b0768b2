"""Forward safe events to Sentry, or to a server that speaks its protocol. We post the envelopes ourselves.

A second `sentry_sdk.Client` would disturb the host's, add data of its own, and never tell whether
an event was accepted. Nor is sentry-sdk imported for its types: it loads urllib3, whose TLS breaks if
gevent patches afterwards, and it can fail to load in an exit handler.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from telemetry_core import log
from telemetry_core.config import Config
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import RemoteSink, RetryLater, SafeEvent
from telemetry_core.sinks.http import ConnectionOptions, Poster

from .payload import SDK, sent_at, sentry_event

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


_OUR_CATEGORIES = frozenset({"", "error", "default"})  # an empty list of categories means all


class SentrySink:
    name = "sentry"

    def __init__(self, dsn: str, options: ConnectionOptions, setting: str) -> None:
        """Raises `ValueError` for what is not a DSN."""
        self.destination = dsn.rstrip("/") if urlsplit(dsn).path.endswith("/") else dsn
        url, auth = _url_and_auth(self.destination)
        self.setting = setting
        headers = {"Content-Type": "application/x-sentry-envelope", "X-Sentry-Auth": auth}
        self._poster = Poster(url, headers, options)
        self.prepare = self._poster.prepare

    def send(self, events: Sequence[SafeEvent]) -> RetryLater | None:
        (event,) = events
        reply = self._poster.post(_envelope(event))
        pause = rate_limit(reply.headers.get("X-Sentry-Rate-Limits", ""))
        if pause is not None and reply.status >= 300:
            raise RetryLater(pause)
        reply.raise_unless_accepted()
        reply.raise_if_web_page()
        return None if pause is None else RetryLater(pause)


def _url_and_auth(dsn: str) -> tuple[str, str]:
    """Where to post, and the `X-Sentry-Auth` header, for `scheme://key[:secret]@host[/prefix]/project`."""
    url = urlsplit(dsn)
    address = url.netloc.rpartition("@")[2]
    prefix, _, project = url.path.rpartition("/")
    if not url.username:
        raise ValueError("the DSN has no key")
    auth = f"Sentry sentry_key={url.username}, sentry_version=7, sentry_client={SDK['name']}/{SDK['version']}"
    if url.password is not None:
        auth += f", sentry_secret={url.password}"
    return f"{url.scheme}://{address}{prefix}/api/{int(project)}/envelope/", auth


def _envelope(event: SafeEvent) -> bytes:
    """Three lines: the envelope's header, the item's header and the item."""
    header = {"event_id": event.id, "sent_at": sent_at()}
    item = _line(sentry_event(event))
    item_header = _line({"type": "event", "content_type": "application/json", "length": len(item)})
    return b"\n".join((_line(header), item_header, item, b""))


def _line(value: object) -> bytes:
    return json.dumps(value, allow_nan=False, separators=(",", ":")).encode()


def rate_limit(header: str) -> float | None:
    """The longest limit on errors in a list of `seconds:categories:scope` entries."""
    limits = []
    for entry in header.split(","):
        duration, _, rest = entry.partition(":")
        categories = rest.partition(":")[0].strip().split(";")
        if re.fullmatch(r"\s*\d{1,12}(\.\d+)?", duration) and _OUR_CATEGORIES.intersection(categories):
            limits.append(float(duration))
    return max(limits, default=None)


class ClientSink(SentrySink):
    """Takes the events of one client of sentry-sdk to its DSN, by the proxy and certificates in `options`."""

    is_a_clients = True

    def __init__(self, dsn: str, options: Mapping[str, Any]) -> None:
        super().__init__(dsn, _connection_of(options), "the DSN of sentry_sdk.init()")


def _connection_of(options: Mapping[str, Any]) -> ConnectionOptions:
    headers = options.get("proxy_headers") or {}
    return ConnectionOptions(
        proxy=_proxy(options),
        proxy_headers={_text(name): _text(value) for name, value in headers.items()},
        ca_certs=_path(options.get("ca_certs")),
        cert_file=_path(options.get("cert_file") or os.environ.get("CLIENT_CERT_FILE")),
        key_file=_path(options.get("key_file") or os.environ.get("CLIENT_KEY_FILE")),
    )


def _proxy(options: Mapping[str, Any]) -> str | None:
    """The SDK's choice: each option comes before its variable, and https falls back on the proxy for http."""
    from urllib.request import getproxies_environment  # the SDK has loaded it

    url, variables = urlsplit(str(options["dsn"])), getproxies_environment()
    exempt = tuple(filter(None, map(str.strip, variables.get("no", "").split(","))))
    host = url.hostname or ""
    is_exempt = "*" in exempt or host.endswith(exempt) or url.netloc.endswith(exempt)
    is_direct = is_exempt
    for scheme in dict.fromkeys((url.scheme, "http")):
        given = options.get(f"{scheme}_proxy")
        if given:
            return str(given)
        if given == "":
            is_direct = True
        elif scheme in variables and not is_exempt:
            return None if scheme == url.scheme else variables[scheme]
    return "" if is_direct else None


def _path(path: Any) -> Path | None:
    return Path(os.fsdecode(path)) if path else None


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
