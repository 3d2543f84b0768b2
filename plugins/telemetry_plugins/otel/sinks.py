"""Two ways out: our own OTLP/HTTP posts, or the app's `LoggerProvider`.

The SDK's exporter is not used. It reports success for redirects and for rejected records, and it adds
the host's OTEL_EXPORTER_OTLP_HEADERS to every request.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from google.protobuf.json_format import Parse, ParseError
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
from opentelemetry.logs import get_logger_provider
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from telemetry_core import __version__
from telemetry_core.sinks import Rejected, RetryLater, SafeEvent
from telemetry_core.sinks.http import ConnectionOptions, Poster, Reply
from telemetry_plugins._support import lasting

from .records import log_record, resource_attributes

# What OTLP lets a client retry; a batch that is too large, which is halved; and a proxy's call for a login.
_MAY_COME_AGAIN = (429, 502, 503, 504, 413, 407)
_WRONG_KEY_OR_ADDRESS = (401, 403, 404, 405)
_SCOPE = InstrumentationScope("telemetry_core", __version__)


class OtlpSink:
    name = "otel"
    max_batch = 100

    def __init__(
        self, url: str, headers: Mapping[str, str], options: ConnectionOptions, setting: str
    ) -> None:
        self.url = url
        self.setting = setting
        # One endpoint can serve many tenants, told apart by a header.
        self.destination = repr((url, sorted(headers.items())))
        self._poster = Poster(url, {**headers, "Content-Type": "application/x-protobuf"}, options)
        self.prepare = self._poster.prepare

    def send(self, events: Sequence[SafeEvent]) -> None:
        # Resource(), unlike Resource.create(), takes nothing from the environment.
        records = [ReadableLogRecord(log_record(e), Resource(resource_attributes(e)), _SCOPE) for e in events]
        reply = self._poster.post(encode_logs(records).SerializeToString())
        if reply.status >= 400 and reply.status not in _MAY_COME_AGAIN:
            said = f"the collector answered {reply.status}, after which OTLP allows no retry"
            if reply.status in _WRONG_KEY_OR_ADDRESS:
                raise lasting(Rejected(said, len(events)))
            raise Rejected(said, len(events))
        reply.raise_unless_accepted(default_pause=None)
        rejected = _response(reply).partial_success.rejected_log_records
        if rejected > 0:
            raise Rejected(f"the collector rejected {rejected} of {len(events)} records", rejected)


def _response(reply: Reply) -> ExportLogsServiceResponse:
    """Raises for a web page. Protobuf can start like one, with a line break and `<`, so it is tried first."""
    response, kind = ExportLogsServiceResponse(), reply.headers.get("Content-Type", "").lower()
    with suppress(DecodeError, ParseError, UnicodeDecodeError):
        if "json" in kind:
            Parse(reply.body, response, ignore_unknown_fields=True)
        else:
            response.ParseFromString(reply.body)
        if response.partial_success.ListFields():
            return response
    if "protobuf" not in kind:
        reply.raise_if_web_page()
    return ExportLogsServiceResponse()


class ProviderSink:
    """Delivery is then up to the app's exporters, whose results the SDK does not pass on."""

    name = "otel"
    destination = "the app's LoggerProvider"
    max_batch = 100

    def send(self, events: Sequence[SafeEvent]) -> None:
        provider = get_logger_provider()
        flush = getattr(provider, "force_flush", None)
        if flush is None:  # the app has not set one yet
            raise RetryLater
        logger = provider.get_logger(_SCOPE.name, _SCOPE.version)
        for event in events:
            logger.emit(log_record(event))
        if not flush():  # it has been shut down
            raise RetryLater
