"""Apps that already call `sentry_sdk.init()`. Each test reads the whole of what the SDK sent."""

import textwrap

import pytest

SECRET = "zq81walrus"

START = """
import logging, sentry_sdk
from sentry_sdk.integrations.flask import FlaskIntegration
from telemetry_plugins.sentry import SafeTransport, before_send
name = sys.argv[1]
sentry_sdk.init(sys.argv[2], before_send=before_send, transport=TRANSPORT, release="shop@7",
                server_name=name, auto_enabling_integrations=False, **OPTIONS)
sentry_sdk.set_user({"email": name})
sentry_sdk.set_tag("customer", name)
sentry_sdk.add_breadcrumb(message=name)
sentry_sdk.get_isolation_scope().add_attachment(bytes=name.encode(), filename="notes.txt")
sentry_sdk.get_current_scope().set_transaction_name(name)
"""

pytestmark = pytest.mark.usefixtures("sdk")


@pytest.fixture(autouse=True, params=["SafeTransport", "None"])
def _with_and_without_our_transport(request, app):
    app.env["TRANSPORT"] = request.param


def run(app, server, source, options="", **more):
    start = START.replace("**OPTIONS", options).replace("TRANSPORT", app.env["TRANSPORT"])
    done = app.run(start + textwrap.dedent(source), SECRET, server.dsn, **more)
    assert SECRET.encode() not in server.received
    assert str(app.root).encode() not in server.received
    return done


def errors(server):
    return [request.event for request in server.requests if b'{"type":"event"' in request.body]


def test_an_error_is_kept_whole_and_sent_safe_under_the_same_id(app, server):
    done = run(
        app,
        server,
        """
        configure(CONFIG)
        try:
            raise ValueError(f"no account {name}")
        except ValueError:
            print(sentry_sdk.capture_exception())
        sentry_sdk.capture_message(f"odd request from {name}", "error")
        sentry_sdk.capture_message(f"below remote_level, {name}")
        """,
    )
    exception, message = errors(server)
    assert exception["event_id"] == app.records[0]["id"] == done.stdout.strip()
    assert exception["exception"]["values"][0]["value"] == "no account <*>"
    # Only the transport can tell that the author gave the release.
    assert (exception.get("release") == "shop@7") == (app.env["TRANSPORT"] == "SafeTransport")
    assert message["logentry"]["formatted"] == "odd request from <*>"
    assert exception["user"] == message["user"] == {"ip_address": "0.0.0.0"}
    assert app.messages[:3] == [
        f"{text} {SECRET}" for text in ("no account", "odd request from", "below remote_level,")
    ]
    assert app.records[0]["fields"]["tags"] == {"customer": SECRET}


@pytest.mark.parametrize("order", ["configure(CONFIG); init()", "init(); configure(CONFIG)"])
def test_what_both_libraries_notice_is_sent_once_and_counted_once(app, server, order):
    app.run(
        f"""
        import logging, sentry_sdk
        from sentry_sdk.integrations.logging import LoggingIntegration
        from telemetry_plugins.sentry import SafeTransport, before_send
        def init():
            events_only = LoggingIntegration(event_level=logging.ERROR, level=None)
            sentry_sdk.init(sys.argv[2], before_send=before_send, auto_enabling_integrations=False,
                            release="1", integrations=[events_only], transport={app.env["TRANSPORT"]})
        {order}
        logging.error("no user %s", sys.argv[1])
        raise KeyError(sys.argv[1])
        """,
        SECRET,
        server.dsn,
        status=1,
    )
    message, crash = errors(server)
    assert message["logentry"]["formatted"] == "no user <*>"
    assert crash["exception"]["values"][0]["mechanism"]["handled"] is False
    assert len([record for record in app.records if "same_as" not in record]) == 2
    assert {message["event_id"], crash["event_id"]} <= {record["id"] for record in app.records}
    assert SECRET.encode() not in server.received


def test_the_sdks_framework_integrations_come_along(app, server):
    run(
        app,
        server,
        """
        import flask
        configure(CONFIG)
        web = flask.Flask(__name__)
        @web.post("/users/<user>")
        def user(user):
            raise LookupError(f"no user {user}")
        web.test_client().post(f"/users/{name}?q={name}", json={"a": name}, headers={"X-Name": name})
        """,
        options="auto_session_tracking=False, integrations=[FlaskIntegration('url')]",
    )
    (event,) = errors(server)
    assert (event["transaction"], event["tags"]["http.method"]) == ("/users/<user>", "POST")


def test_an_error_that_we_recorded_first_is_sent_under_that_id(app, server):
    source = """
        configure(CONFIG)
        error = KeyError(name)
        print(log.error(error))
        sentry_sdk.capture_exception(error)
    """
    first = run(app, server, source).stdout.strip()
    assert [event["event_id"] for event in errors(server)] == [first]
    assert app.records[1]["id"].encode() not in server.received


@pytest.mark.parametrize("start", ["pass", "configure(CONFIG | {'remote': False})"])
def test_without_a_pipeline_or_without_consent_nothing_is_sent(app, server, start):
    run(app, server, f"{start}\nsentry_sdk.capture_exception(KeyError(name))")
    assert errors(server) == []


def test_the_configs_release_and_environment_replace_the_sdks_guesses(app, server):
    source = f"""
        import sentry_sdk
        from telemetry_plugins.sentry import SafeTransport, before_send
        configure(CONFIG | dict(app="shop", version="2", environment="staging"))
        sentry_sdk.init(sys.argv[1], before_send=before_send, transport={app.env["TRANSPORT"]},
                        auto_enabling_integrations=False)
        sentry_sdk.capture_exception(KeyError())
    """
    app.run(source, server.dsn, env={"SENTRY_RELEASE": SECRET, "SENTRY_ENVIRONMENT": SECRET})
    (event,) = errors(server)
    assert (event["release"], event["environment"]) == ("shop@2", "staging")
    assert SECRET.encode() not in server.received
