import platform
import subprocess
import sys
import sysconfig
from importlib.metadata import version

import pytest
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as otlp

from support import wait_for
from support.server import Reply, Server, free_port, is_listening
from support.tools import overlay, unavailable
from telemetry_core import configure, log

SECRET = "zq81walrus"

FAIL = """
    from opentelemetry.sdk.trace import TracerProvider
    telemetry = configure(CONFIG)
    def charge(name):
        try:
            open(name)
        except OSError as error:
            raise LookupError(f"no card for {name}") from error
    with TracerProvider().get_tracer("app").start_as_current_span("job") as span:
        print(f"{span.context.trace_id:032x} {span.context.span_id:016x}")
        log.info(f"charging {sys.argv[1]}")
        for _ in range(25):
            try:
                charge(sys.argv[1])
            except LookupError:
                log.exception("billing failed", user=sys.argv[1], attempt=Safe(2))
    log.critical("outside any span")
"""


def use_otel(app, **options):
    app.config |= {"enable": ["otel"], "plugins": {"otel": options}, "version": "1.4"}


def received(server):
    """(resource attributes, record, record attributes)"""
    requests = [otlp.ExportLogsServiceRequest.FromString(r.body) for r in server.requests if r.status == 200]
    return [
        (values(logs.resource.attributes), record, values(record.attributes))
        for request in requests
        for logs in request.resource_logs
        for scope in logs.scope_logs
        for record in scope.log_records
    ]


def values(attributes):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in attributes}


@pytest.fixture
def rotel(server):
    """A real collector, which forwards to `server`."""
    if sys.version_info >= (3, 14) or (sys.platform, platform.machine()) != ("linux", "x86_64"):
        unavailable("Rotel has no build for this Python or machine")
    env = {"LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR")}  # it links libpython
    binary, port = next(overlay("rotel", "rotel==0.0.1a15").rglob("rotel-agent")), free_port()
    if subprocess.run([binary, "--help"], env=env, capture_output=True).returncode:
        unavailable("Rotel needs a Python with a shared library")
    command = f"""start --otlp-grpc-endpoint 127.0.0.1:{free_port()} --otlp-http-endpoint 127.0.0.1:{port}
        --exporter otlp --otlp-exporter-endpoint {server.url} --otlp-exporter-protocol http
        --otlp-exporter-compression none"""
    server.answer = Reply(200, {"Content-Type": "application/x-protobuf"}, b"")
    with subprocess.Popen([binary, *command.split()], stdout=subprocess.DEVNULL, env=env) as process:
        try:
            wait_for(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def test_records_pass_through_a_real_collector(app, server, rotel):
    use_otel(app, endpoint=rotel)
    trace_id, span_id = app.run(FAIL, SECRET).stdout.split()
    records = wait_for(lambda: len(found := received(server)) >= 12 and found)
    errors = [record for record in app.records if "safe" in record]
    assert sum(a.get("telemetry_core.folded", 1) for _, _, a in records) == len(errors) == 26
    assert SECRET.encode() not in server.received

    resource, record, attributes = records[0]
    assert (resource["service.name"], resource["service.version"]) == ("app", "1.4")
    assert (record.event_name, record.severity_number, record.body.string_value) == (
        "exception",
        17,
        "billing failed",
    )
    assert (record.trace_id.hex(), record.span_id.hex()) == (trace_id, span_id)
    assert attributes["log.record.uid"] == errors[0]["id"]
    assert (attributes["exception.type"], attributes["exception.message"]) == (
        "LookupError",
        "no card for <*>",
    )
    assert 'File "main.py", line' in attributes["exception.stacktrace"]
    assert "FileNotFoundError: [Errno 2]" in attributes["exception.stacktrace"]
    assert (attributes["app.attempt"], attributes["telemetry_core.errno"]) == (2, "ENOENT")
    assert [(r.severity_number, r.trace_id) for _, r, _ in records if not r.event_name] == [(21, b"")]


def test_records_have_files_statements_and_versions(app, server):
    use_otel(app, endpoint=server.url)
    app.run(f"""
        import click
        configure(CONFIG)
        try:
            click.INT.convert("{SECRET}", None, None)
        except Exception as error:
            log.error(error)
        log.error("no exception", note="{SECRET}")
    """)
    failed, logged = (attributes for _, _, attributes in received(server))
    assert failed["code.file.path"] == "main.py"
    assert ', in <module>\n    click.INT.convert("<*>", None, None)\n' in failed["exception.stacktrace"]
    assert 'File "click/types.py", line' in failed["exception.stacktrace"]
    assert [v.string_value for v in failed["telemetry_core.libraries"].values] == [
        f"click=={version('click')}"
    ]
    assert logged["code.stacktrace"].endswith(', in <module>\n    log.error("<*>", note="<*>")')
    assert SECRET.encode() not in server.received


def test_trace_ids_reach_the_log_and_sentry(app, server):
    app.send_to(server.dsn, enable=["sentry", "otel"])
    app.config["plugins"]["otel"] = {"trace_ids_only": True}
    ids = app.run(FAIL, SECRET).stdout.split()
    assert [app.records[0][key] for key in ("trace_id", "span_id")] == ids
    assert list(server.events[0]["contexts"]["trace"].values()) == ids


def test_the_hosts_otel_variables_are_not_read_unasked(app, server):
    use_otel(app, endpoint=server.url, headers={"X-Team": "ours"}, headers_env="APP_HEADERS")
    env = {
        "OTEL_EXPORTER_OTLP_HEADERS": f"authorization={SECRET}",
        "OTEL_EXPORTER_OTLP_LOGS_HEADERS": f"x-key={SECRET}",
        "OTEL_RESOURCE_ATTRIBUTES": f"customer={SECRET}",
        "OTEL_SERVICE_NAME": SECRET,
        "APP_HEADERS": "X-Key=a%20b",
    }
    app.run(FAIL, SECRET, env=env)
    request = server.requests[0]
    assert (request.path, request.headers["X-Team"], request.headers["X-Key"]) == ("/v1/logs", "ours", "a b")
    assert SECRET.encode() not in server.received


@pytest.mark.parametrize("path", ["", "/", "/v1/logs"])
def test_an_endpoint_keeps_its_query(app, server, path):
    use_otel(app, endpoint=f"{server.url}{path}?tenant=a")
    with configure(
        app.config | {"tags": {"region": "eu"}, "user_field": "account", "safe_fields": ["account"]}
    ):
        log.error("failed", account=7)
    assert [request.path for request in server.requests] == ["/v1/logs?tenant=a"]
    assert {"app.region": "eu", "user.id": "7"}.items() <= received(server)[0][2].items()


PARTIAL = otlp.ExportLogsServiceResponse(partial_success={"rejected_log_records": 2}).SerializeToString()


@pytest.mark.parametrize(
    ("reply", "requests", "sent", "dropped"),
    [
        (Reply(200, body={"partialSuccess": None}), 1, 5, 0),
        (Reply(200, body=PARTIAL), 1, 3, 2),
        (Reply(200, body={"partialSuccess": {"rejectedLogRecords": "5"}}), 1, 0, 5),
        (Reply(200, body="<html>Please log in</html>"), 6, 5, 0),
        (Reply(413), 3, 5, 0),  # offered again in halves
        *((Reply(status), 1, 0, 5) for status in (400, 401, 404, 500)),
        (Reply(502, {"Retry-After": "0"}), 2, 5, 0),
        (Reply(429), 2, 5, 0),
        (Reply(503, {"Retry-After": "0"}), 2, 5, 0),
        (Reply(502), 6, 5, 0),
        (Reply(307, {"Location": "/elsewhere"}), 6, 5, 0),
    ],
    ids=lambda value: str(getattr(value, "status", value)),
)
def test_the_delivery_status_is_true(app, reply, requests, sent, dropped):
    with Server() as server:
        use_otel(app, endpoint=server.url)
        with configure(app.config | {"remote": "ask"}):  # so that they wait, and go as one batch
            [log.error("failed") for _ in range(5)]
        server.script = [reply]
        telemetry = configure(app.config)
        assert telemetry.flush(30) == (dropped == 0)
    stats = telemetry.stats()["otel"]
    assert (len(server.requests), stats.sent, stats.dropped) == (requests, sent, dropped)


def test_the_apps_own_provider_gets_the_records_even_from_a_crash(app):
    use_otel(app, app_provider=True)
    done = app.run(
        """
        from opentelemetry.logs import set_logger_provider
        from opentelemetry.sdk.logs import LoggerProvider
        from opentelemetry.sdk.logs.export import BatchLogRecordProcessor, ConsoleLogRecordExporter
        provider = LoggerProvider()
        provider.add_log_record_processor(BatchLogRecordProcessor(ConsoleLogRecordExporter()))
        set_logger_provider(provider)
        configure(CONFIG)
        raise ValueError(f"no order {sys.argv[1]}")
        """,
        SECRET,
        status=1,
    )
    assert done.stdout.count('"exception.message": "no order <*>"') == 1
    assert SECRET not in done.stdout
    assert app.outbox == []


def test_the_sender_thread_imports_nothing(app, server):
    use_otel(app, endpoint=server.url)
    done = app.run("""
        telemetry = configure(CONFIG)
        main = threading.main_thread()
        hosts_turn = lambda: threading.get_ident() == main.ident and main.is_alive()
        sys.addaudithook(lambda event, args: event == "import" and not hosts_turn() and print(args[0]))
        log.error(KeyError("x"))
        assert telemetry.flush(30)
    """)
    assert set(done.stdout.split()) <= {"gc"}


def test_without_the_extra_the_error_says_what_to_install(app):
    use_otel(app, endpoint="http://127.0.0.1:9")
    done = app.run("sys.modules['opentelemetry'] = None; configure(CONFIG)", status=1)
    assert "AssemblyFailed: plugin 'otel' needs telemetry-core's extra 'otel'" in done.stderr
