"""Where errors go while the `sentry` plugin is off: to a client's DSN, by its proxy and certificates."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from telemetry_core.sinks.http import ConnectionOptions

from ..sink import SentrySink


class ClientSink(SentrySink):
    """Takes only the events of the client whose `options` these are."""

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
