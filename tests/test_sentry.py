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
    first, *_, crash = server.events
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
