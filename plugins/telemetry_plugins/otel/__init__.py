"""Send safe events as OpenTelemetry log records, and put the current trace's ids on every event."""

import os
import re
from collections.abc import Mapping
from urllib.parse import unquote

from telemetry_core import log
from telemetry_core.config import Config
from telemetry_core.errors import AssemblyFailed
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import RemoteSink
from telemetry_core.sinks.http import ConnectionOptions

try:
    from opentelemetry.trace import get_current_span

    from .sinks import OtlpSink, ProviderSink
except ImportError as error:
    raise AssemblyFailed(
        "plugin 'otel' needs telemetry-core's extra 'otel'. Install that, or else "
        "'opentelemetry-sdk>=1.46' and 'opentelemetry-exporter-otlp-proto-common>=1.46'"
    ) from error

_HEADER_NAME = re.compile(r"[\w!#$%&*+.^`|~-]+", re.ASCII)


class Options(ConnectionOptions, frozen=True):
    endpoint: str | None = None
    """A collector's base URL, to which `/v1/logs` is added."""
    logs_endpoint: str | None = None
    """The URL for logs, used as it is."""
    headers: Mapping[str, str] = {}
    headers_env: str | None = None
    """A variable that holds `name=value,name=value`. No OTEL_* variable is read unasked."""
    app_provider: bool = False
    trace_ids_only: bool = False

    def __post_init__(self) -> None:
        urls = (self.endpoint is not None) + (self.logs_endpoint is not None)
        if urls + self.app_provider + self.trace_ids_only != 1:
            raise ValueError(
                "give one of 'endpoint', 'logs_endpoint', 'app_provider = true' and 'trace_ids_only = true'"
            )


@hookimpl
def telemetry_remote_sinks(config: Config) -> list[RemoteSink]:
    options = config.options("otel", Options)
    if options.endpoint is not None:
        address, mark, query = options.endpoint.partition("?")
        address = address.rstrip("/").removesuffix("/v1/logs")
        url, key = f"{address}/v1/logs{mark}{query}", "endpoint"
    elif options.logs_endpoint is not None:
        url, key = options.logs_endpoint, "logs_endpoint"
    else:
        return [ProviderSink()] if options.app_provider else []
    headers = _headers_from(options.headers_env, config) if options.headers_env else {}
    setting = f"'{key}' and '{'headers_env' if options.headers_env else 'headers'}' in [plugins.otel]"
    connection = options.relative_to(os.path.dirname(config.source))
    try:
        sink = OtlpSink(url, {**options.headers, **(headers or {})}, connection, setting)
    except ValueError as error:
        raise config.invalid("plugins.otel", f"is wrong: {error}") from None
    return [] if headers is None else [sink]  # without its headers, an event might reach another tenant


def _headers_from(variable: str, config: Config) -> dict[str, str] | None:
    """None if the variable gives none, which is then said."""
    if "=" in variable:
        problem = "[plugins.otel] has headers in place of a variable's name in 'headers_env'"
    elif not (text := config.variable(variable)):
        log.warning("the otel plugin has no headers, so nothing is sent", headers_env=variable)
        return None
    elif headers := _parse_headers(text):
        return headers
    else:
        problem = f"the variable {variable} does not give headers of the form name=value,name=value"
    config.warn(f"{problem}, so nothing is sent to the collector")
    return None


def _parse_headers(text: str) -> dict[str, str] | None:
    """None if any of them is malformed."""
    headers = {}
    for pair in filter(str.strip, text.split(",")):
        name, equals, value = (part.strip() for part in pair.partition("="))
        value = unquote(value)
        if not (equals and _HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            return None
        headers[name] = value
    return headers


@hookimpl
def telemetry_trace() -> tuple[str, str] | None:
    span = get_current_span().get_span_context()
    return (f"{span.trace_id:032x}", f"{span.span_id:016x}") if span.is_valid else None
