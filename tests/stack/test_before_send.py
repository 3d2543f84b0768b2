"""`before_send` and `SafeTransport` take hold of the SDK without the `sentry_sdk` plugin."""

import pytest

from support.sdk import SECRET, items, run, titles, transactions

SCOPE = """
sentry_sdk.set_user({"email": name})
sentry_sdk.set_tag("customer", name)
sentry_sdk.add_breadcrumb(message=name)
sentry_sdk.get_isolation_scope().add_attachment(bytes=name.encode(), filename="notes.txt")
sentry_sdk.get_current_scope().set_transaction_name(name)
"""

pytestmark = pytest.mark.usefixtures("sdk")


@pytest.mark.parametrize(
    "setup",
    [
        "from telemetry_plugins.sentry import before_send; init(before_send=before_send)",
        "from telemetry_plugins.sentry import SafeTransport; init(transport=SafeTransport)",
    ],
)
def test_either_name_is_enough_and_a_later_init_does_not_undo_it(app, server, setup):
    source = """
        configure(CONFIG)
        try:
            raise ValueError(f"no account {name}")
        except ValueError:
            print(sentry_sdk.capture_exception())
        log.error(f"no till for {name}")
        init(traces_sample_rate=1)
        with getattr(sentry_sdk, "start_transaction", sentry_sdk.start_span)(name=name):
            sentry_sdk.capture_message(f"odd request from {name}")
    """
    done = run(app, server, setup, SCOPE, source)
    assert titles(server) == ["ValueError: no account <*>", "no till for <*>", "odd request from <*>"]
    assert len(transactions(server)) == 1
    event = items(server, "event")[0]
    assert event["event_id"] == app.records[0]["id"] == done.stdout.strip()
    assert (event["release"], event["user"]) == ("shop@7", {"ip_address": "0.0.0.0"})
    assert (app.messages[0], app.records[0]["fields"]["customer"]) == (f"no account {SECRET}", SECRET)


def test_what_a_wrapper_adds_does_not_leave_and_what_it_removes_stays_out(app, server):
    source = """
        from telemetry_plugins.sentry import before_send

        def wrapper(event, hint):
            event = before_send(event, hint)
            event["user"] = {"id": name}
            event["logger"] = event["event_id"] = event["tags"]["who"] = event["release"] = name
            event["transaction"] = event["level"] = event["tags"]["region"] = name
            event["sdk"], event["fingerprint"] = {"name": name}, [name]
            del event["tags"]["plan"]
            hint["attachments"].append(sentry_sdk.attachments.Attachment(name.encode(), name))
            return event | {"environment": name}

        configure(CONFIG); init(before_send=wrapper)
        sentry_sdk.set_tags({"plan": Safe("pro"), "region": Safe("eu"), "step": Safe("pay")})
        sentry_sdk.capture_exception(KeyError(name))
    """
    run(app, server, source)
    (event,) = items(server, "event")
    assert (event["event_id"], event["user"]) == (app.records[0]["id"], {"ip_address": "0.0.0.0"})
    assert (event["fingerprint"], event["extra"]) == ([app.records[0]["fingerprint"]], {"step": "pay"})


def test_what_the_apps_hook_scrubs_from_a_message_does_not_leave(app, server):
    source = """
        from telemetry_plugins.sentry import before_send

        def wrapper(event, hint):
            event = before_send(event, hint)
            if hint["exc_info"][0] is LookupError:
                del event["exception"]["values"][0]["value"]
            else:
                event["exception"]["values"][0]["value"] = "no ward [Filtered]"
            return event

        configure(CONFIG); init(before_send=wrapper)
        try:
            raise LookupError(f"no patient {name}")
        except LookupError:
            sentry_sdk.capture_exception()
        try:
            raise ValueError(f"no ward {name}")
        except ValueError:
            sentry_sdk.capture_exception()
    """
    run(app, server, source)
    assert titles(server) == ["LookupError", "ValueError: no ward <*>"]


@pytest.mark.parametrize("start", ["pass", "configure(CONFIG | {'remote': False})"])
def test_without_a_pipeline_or_without_consent_nothing_is_sent(app, server, start):
    setup = f"from telemetry_plugins.sentry import before_send; {start}; init(before_send=before_send)"
    run(app, server, setup, SCOPE, "sentry_sdk.capture_exception(KeyError(name))")
    assert server.requests == []


def test_an_sdk_that_we_cannot_take_hold_of_sends_nothing(app, server):
    source = """
        sentry_sdk.VERSION = "4.0.0"
        from telemetry_plugins.sentry import SafeTransport, before_send
        configure(CONFIG); init(before_send=before_send, transport=SafeTransport)
        sentry_sdk.capture_exception(KeyError(name))
    """
    assert "sentry-sdk 4.0.0 is not supported" in run(app, server, source).stderr
    assert server.requests == []
