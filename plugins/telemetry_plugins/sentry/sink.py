"""Post envelopes ourselves.

A second `sentry_sdk.Client` would disturb the host's, add data of its own, and never tell whether
an event was accepted. Nor is sentry-sdk imported for its types: it loads urllib3, whose TLS breaks if
gevent patches afterwards, and it can fail to load in an exit handler.
"""

import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from telemetry_core.sinks import RetryLater, SafeEvent
from telemetry_core.sinks.http import ConnectionOptions, Poster
from telemetry_plugins._support import timestamp_of

from .payload import SDK, sentry_event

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
    if not url.username or "@" in url.path + url.query + url.fragment:
        raise ValueError("the DSN has no key, or part of it would pass for the host")
    auth = f"Sentry sentry_key={url.username}, sentry_version=7, sentry_client={SDK['name']}/{SDK['version']}"
    if url.password is not None:
        auth += f", sentry_secret={url.password}"
    return f"{url.scheme}://{address}{prefix}/api/{int(project)}/envelope/", auth


def _envelope(event: SafeEvent) -> bytes:
    """Three lines: the envelope's header, the item's header and the item."""
    # From `sent_at`, the server sees how wrong this machine's clock is.
    header = {"event_id": event.id, "sent_at": timestamp_of(time.time())}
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

    is_for_one_sdk_client = True

    def __init__(self, dsn: str, options: Mapping[str, Any]) -> None:
        headers = options.get("proxy_headers") or {}
        connection = ConnectionOptions(
            proxy=_proxy(options),
            proxy_headers={_text(name): _text(value) for name, value in headers.items()},
            ca_certs=_path(options.get("ca_certs")),
            cert_file=_path(options.get("cert_file") or os.environ.get("CLIENT_CERT_FILE")),
            key_file=_path(options.get("key_file") or os.environ.get("CLIENT_KEY_FILE")),
        )
        super().__init__(dsn, connection, "the DSN of sentry_sdk.init()")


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
