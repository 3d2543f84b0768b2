"""Leaks and useful messages on the test corpus, for us and for the peers; and what the splitter costs.

PYTHONPATH=tests python benchmarks/privacy.py
"""

import json
import statistics
import tempfile
import time
from collections import Counter

import sentry_sdk
from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor

from corpus import cases, words_kept
from corpus.data import kinds
from corpus.environment import environment
from samples import raising
from telemetry_core import configure, log
from telemetry_core.testing import capture
from telemetry_plugins.sentry.payload import sentry_event


def failures(env, text):
    for case in cases():
        try:
            case.function(text, env)
        except Exception as error:
            yield case, error


def first_failures():
    """Runs first, while every cache is cold."""
    seconds = []
    with tempfile.TemporaryDirectory() as directory, environment() as env:
        telemetry = configure({"packages": ["corpus"], "directory": directory})
        for _, error in failures(env, kinds(0)["word"].text):
            start = time.perf_counter()
            log.error(error)
            seconds.append(time.perf_counter() - start)
        telemetry.close()
    median, p95 = statistics.median(seconds), statistics.quantiles(seconds, n=20)[-1]
    print(f"a site's first failure: median {median * 1e3:.1f} ms, p95 {p95 * 1e3:.1f} ms, ", end="")
    print(f"worst {max(seconds) * 1e3:.0f} ms ({len(seconds)} sites)")


def long_messages():
    def cost(function, size):
        with capture("samples"):
            times = []
            for _ in range(4):
                try:
                    function("a: b=? " * (size // 7))
                except Exception as error:
                    start = time.process_time()
                    log.error(error)
                    times.append(time.process_time() - start)
        return min(times)

    for function in (raising.many_holes, raising.missing_attribute_by_name):
        small, large = cost(function, 1_000_000), cost(function, 10_000_000)
        print(f"{function.__name__}: 10 MB of data costs {large / small:.1f} times 1 MB")


class Keep(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        self.last = envelope.serialize()


def sentry(**options):
    transport = Keep()
    client = sentry_sdk.Client(
        "http://key@127.0.0.1:9/1", transport=transport, default_integrations=False, release="1", **options
    )

    def send(error):
        with sentry_sdk.new_scope() as scope:
            scope.set_client(client)
            sentry_sdk.capture_exception(error)
        return transport.last

    return send


def opentelemetry():
    exporter, provider = InMemoryLogRecordExporter(), LoggerProvider()
    provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))

    def send(error):
        exporter.clear()
        provider.get_logger("benchmark").emit(exception=error)
        return encode_logs(exporter.get_finished_logs()).SerializeToString()

    return send


def leaks():
    def ours(error):
        log.error(error)
        return json.dumps(sentry_event(seen.events[-1].safe)).encode()

    strictest = {"stack_frame_variables": False, "frame_context_lines": 0, "user_info": False}
    tools = {
        "telemetry-core, defaults": ours,
        f"sentry-sdk {sentry_sdk.VERSION}, defaults": sentry(),
        f"sentry-sdk {sentry_sdk.VERSION}, no variables or source": sentry(data_collection=strictest),
        "OpenTelemetry SDK": opentelemetry(),
    }
    leaked, events, worded, kept = Counter(), 0, 0, 0
    with environment() as env, capture("corpus") as seen:
        for datum in kinds(1).values():
            for case, error in failures(env, datum.text):
                events += 1
                for name, send in tools.items():
                    payload = send(error)
                    leaked[name] += any(marker.encode() in payload for marker in datum.markers)
                worded += case.constant
                kept += case.constant and words_kept(seen.events[-1].safe.message) >= 2
    for name in tools:
        print(f"{name}: {leaked[name]} of {events} events leak ({leaked[name] / events:.0%})")
    print(f"two or more words survive in {kept} of {worded} messages that have them ({kept / worded:.1%})")


if __name__ == "__main__":
    first_failures()
    long_messages()
    leaks()
