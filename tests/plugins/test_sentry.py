import json

import pytest

from support.server import Server

FAILURES = """
    from telemetry_core import TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS as Attested
    def upload(path):
        try:
            open(path)
        except OSError as error:
            raise Attested(f"cannot upload {path}", "upload failed") from error
    def recurse(n):
        recurse(n + 1)
    configure(CONFIG)
    log.info("starting", step=Safe(1))
    with boundary("sync"):
        upload("/home/jane/x")
    with boundary("deep"):
        recurse(0)
    log.error("no exception \\ud800", a=Safe("a\\nb\\ud800"), b=Safe("x" * 50_000), c=Safe(float("nan")))
    log.error(Attested("y" * 100_000))
    exec("def foreign(): raise ExceptionGroup('g', [KeyError(1), ExceptionGroup('h', [OSError(2, 'x')])])")
    foreign()
"""


def test_the_event_has_stack_chain_boundary_release_and_environment(app, server, sdk):
    app.send_to(server.dsn, version="1.4.0", environment="staging")
    app.run(FAILURES, status=1)
    first, *_, crash = sorted(server.events, key=lambda event: event["level"] == "fatal")
    assert (server.requests[0].path, len(server.events)) == ("/api/1/envelope/", 5)
    assert "sentry_key=key" in server.requests[0].headers["X-Sentry-Auth"]
    assert (first["release"], first["environment"], first["tags"]["boundary"]) == (
        "app@1.4.0",
        "staging",
        "sync",
    )
    cause, outer = first["exception"]["values"]
    assert (cause["type"], cause["mechanism"]["source"]) == ("FileNotFoundError", "__cause__")
    assert (outer["value"], outer["mechanism"]["handled"]) == ("upload failed", True)
    frames = [(f["module"], f["function"], f["in_app"]) for f in outer["stacktrace"]["frames"]]
    assert frames == [("__main__", "<module>", True), ("__main__", "upload", True)]
    assert (crash["level"], crash["exception"]["values"][-1]["mechanism"]["handled"]) == ("fatal", False)
    assert len(crash["exception"]["values"]) == 4
    assert b"jane" not in server.received
    assert str(app.root).encode() not in server.received
    assert app.outbox == []


def test_sentrys_normalizer_finds_no_fault(app, server):
    from sentry_relay.processing import StoreNormalizer

    app.send_to(server.dsn, version="1.4/beta\n")
    app.run(FAILURES, status=1)
    normalize = StoreNormalizer(project_id=1, enable_trimming=True).normalize_event
    assert len(server.events) == 5
    for event in server.events:
        result = normalize(event)
        assert (result.get("errors"), result.get("_meta")) == (None, None)
        assert result["user"] == {"ip_address": "0.0.0.0", "sentry_user": "ip:0.0.0.0"}
    assert "errors" in normalize(server.events[0] | {"unknown": 1})


def test_the_fingerprint_survives_line_moves_and_differing_data(app):
    source = """
        configure(CONFIG)
        def parse(text): int(text)
        def other(text): int(text)
        for function in parse, other:
            with boundary("b"):
                function(sys.argv[1])
    """
    app.run(source, "alice")
    app.run("\n" * 9 + source, "bob")
    parse, other, parse_again, other_again = (record["fingerprint"] for record in app.records)
    assert parse == parse_again != other == other_again


def test_the_hosts_own_sentry_is_untouched_and_gives_nothing(app, server, sdk):
    app.send_to(server.dsn)
    with Server() as host:
        # Another host name, because the SDK leaves requests to its own server alone.
        env = {"HOST_DSN": host.dsn.replace("127.0.0.1", "localhost"), "SENTRY_RELEASE": "host-release"}
        app.run(
            """
            import sentry_sdk
            sentry_sdk.init(os.environ["HOST_DSN"], traces_sample_rate=1.0, auto_enabling_integrations=False)
            client = sentry_sdk.get_client()
            sentry_sdk.set_user({"email": "host-user"})
            sentry_sdk.set_tag("tag", "host-tag")
            telemetry = configure(CONFIG)
            with getattr(sentry_sdk, "start_transaction", sentry_sdk.start_span)(name="host-span"):
                log.error(KeyError("ours"))
                assert telemetry.flush(10)
            assert sentry_sdk.get_client() is client
            sentry_sdk.capture_message("theirs")
            """,
            env=env,
        )
    (request,) = server.requests
    assert b"host-" not in request.raw
    assert not {"sentry-trace", "baggage"} & {name.lower() for name in request.headers}
    theirs = host.received
    assert b"theirs" in theirs
    assert b'KeyError"' not in theirs
    assert f":{server.port}".encode() not in theirs


@pytest.mark.parametrize(("settings", "env"), [({"remote": False}, {}), ({}, {"DO_NOT_TRACK": "1"})])
def test_without_consent_nothing_is_sent_or_kept_for_sending(app, server, settings, env):
    app.send_to(server.dsn, **settings)
    app.run("configure(CONFIG); log.error('local')", env=env)
    assert (app.messages, server.requests) == (["local"], [])
    assert not (app.directory / "outbox").exists()


def test_the_dsn_is_read_only_from_the_variable_that_the_config_names(app, server):
    app.config |= {"enable": ["sentry"], "plugins": {"sentry": {"dsn_env": "APP_DSN"}}}
    source = "configure(CONFIG); log.error('x')"
    app.run(source, env={"SENTRY_DSN": server.dsn})
    assert server.requests == []
    assert "no DSN" in app.messages[0]
    app.run(source, env={"APP_DSN": server.dsn})
    assert [event["event_id"] for event in server.events] == [json.loads(app.lines[-1])["id"]]


@pytest.mark.parametrize(
    "value",
    [
        "None",
        "https://hunter2@host:port/1",
        "http://hunter2@a b/1",
        "http://[hunter2",
        "http://key:p@localhost/hunter2@127.0.0.1:9/1",
    ],
)
def test_a_bad_dsn_in_the_environment_is_said_once_and_the_app_runs_on(app, value):
    app.config |= {"enable": ["sentry"], "plugins": {"sentry": {"dsn_env": "APP_DSN"}}}
    done = app.run("configure(CONFIG); configure(CONFIG); log.error('kept')", env={"APP_DSN": value})
    assert (done.stderr.count("APP_DSN"), "APP_DSN" in app.messages[0], app.messages[-1]) == (1, True, "kept")
    assert value not in done.stderr
    assert b"hunter2" not in b"".join(app.lines)


def test_bad_otel_headers_in_the_environment_are_treated_alike(app, server):
    app.config |= {"enable": ["otel"], "plugins": {"otel": {"endpoint": server.url, "headers_env": "KEYS"}}}
    for value in ("hunter2", "key=hunter2%0A", "a key=hunter2"):
        done = app.run("configure(CONFIG); log.error('kept')", env={"KEYS": value})
        assert (done.stderr.count("KEYS"), "hunter2" in done.stderr, server.requests) == (1, False, [])
    app.run("configure(CONFIG); log.error('sent')", env={"KEYS": ' "key=a%20b, " '})
    assert server.requests[0].headers["key"] == "a b"


def test_unset_otel_headers_send_nothing_and_the_log_says_so(app, server):
    app.config |= {"enable": ["otel"], "plugins": {"otel": {"endpoint": server.url, "headers_env": "KEYS"}}}
    done = app.run("configure(CONFIG); log.error('kept')")
    assert (done.stderr, server.requests, app.records[0]["fields"]) == ("", [], {"headers_env": "KEYS"})


@pytest.mark.parametrize("plugin", ["sentry", "otel"])
def test_a_value_in_place_of_its_variables_name_is_said_and_not_quoted(app, server, plugin):
    tables = {
        "sentry": {"dsn_env": server.dsn.replace("key@", "hunter2@")},
        "otel": {"endpoint": server.url, "headers_env": "key=hunter2"},
    }
    app.config |= {"enable": [plugin], "plugins": tables}
    done = app.run("configure(CONFIG); log.error('kept')")
    assert ("in place of a variable's name" in done.stderr, server.requests) == (True, [])
    assert b"hunter2" not in b"".join([done.stderr.encode(), *app.lines])


def test_quotes_spaces_and_a_trailing_slash_give_the_same_dsn_and_outbox(app, server):
    app.config |= {"enable": ["sentry"], "plugins": {"sentry": {"dsn_env": "APP_DSN"}}}
    for form in ("{}", ' "{}/" \n', "' {}'"):
        app.run("configure(CONFIG); log.error('x')", env={"APP_DSN": form.format(server.dsn)})
    assert (server.occurrences, len(list(app.directory.glob("outbox/*/*")))) == (3, 1)


FIRST_ERRORS = {
    "exit handler": "import atexit; atexit.register(fail)",
    "signal handler": "signal.signal(signal.SIGUSR1, fail); signal.raise_signal(signal.SIGUSR1)",
    "forked child": "os.wait() if os.fork() else (fail(), os._exit(0))",
    "deep stack": "deep = lambda n: deep(n - 1) if n else fail(); deep(sys.getrecursionlimit() - 60)",
    "no descriptors": """
import resource
limits = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
fail()
resource.setrlimit(resource.RLIMIT_NOFILE, limits)
""",
}


@pytest.mark.parametrize("place", FIRST_ERRORS)
def test_the_heavy_imports_wait_for_the_first_error_wherever_it_comes_from(app, server, place):
    app.send_to(server.dsn)
    start = """
configure(CONFIG).flush()
assert not {"sentry_sdk", "urllib3", "ssl"} & set(sys.modules)
fail = lambda *args: log.error("first")
"""
    app.run(start + FIRST_ERRORS[place])
    assert server.occurrences == 1


@pytest.mark.parametrize("form", ["http://key@{}/1", "http://key:secret@{}/behind/a/proxy/042?x=/"])
def test_the_request_is_the_one_that_sentry_sdk_would_build(app, server, form):
    from sentry_sdk.envelope import Envelope
    from sentry_sdk.utils import Dsn

    app.send_to(dsn := form.format(f"127.0.0.1:{server.port}"))
    app.run("configure(CONFIG); log.error('caf\\xe9')")
    (request,) = server.requests
    auth = Dsn(dsn).to_auth("{name}/{version}".format_map(request.event["sdk"]))
    sent_at = json.loads(request.body.splitlines()[0])["sent_at"]
    envelope = Envelope({"event_id": request.event["event_id"], "sent_at": sent_at})
    envelope.add_event(request.event)
    assert (server.url + request.path, request.body) == (auth.get_api_url(), envelope.serialize())
    assert request.headers["X-Sentry-Auth"] == auth.to_header()
