"""Tags, ignored errors, the hook before sending, and counting users."""

import json

import pytest

from telemetry_core import configure
from telemetry_core.errors import InvalidOptions


def test_safe_fields_and_fixed_tags_can_be_searched(app, server):
    tags = {"env": "prod", "pod": {"env": "POD"}, "zone": {"env": "NOT_SET"}}
    app.send_to({"env": "DSN"}, tags=tags, environment={"env": "STAGE"}, version={"env": "NOT_SET"})
    app.run(
        'configure(CONFIG)\nlog.error("sync failed", plan=Safe("pro"), app=Safe("other"), owner="jane")',
        env={"POD": "web-7", "STAGE": '"staging"', "DSN": server.dsn},
    )
    (event,) = server.events
    del event["tags"]["session_id"]
    assert event["tags"] == {"app": "app", "env": "prod", "pod": "web-7", "plan": "pro"}
    assert event["environment"] == "staging" and "release" not in event


@pytest.mark.parametrize("value", ["", "not a dsn"])
def test_a_dsn_from_the_environment_never_stops_the_app(app, value):
    app.send_to({"env": "DSN"})
    app.config["app"] = {"env": "NOT_SET"}
    app.run("configure(CONFIG)", env={"DSN": value})
    assert "nothing is sent" in app.messages[0]


def test_a_table_in_place_of_a_string_names_the_fix():
    with pytest.raises(InvalidOptions, match=r"'environment' must be a string, or \{ env"):
        configure({"environment": {"variable": "STAGE"}})


def test_ignored_errors_stay_local(app, server):
    app.send_to(server.dsn, ignore_errors=["ConnectionError", "json.JSONDecodeError"])
    app.run("""
        import json
        configure(CONFIG)
        log.error(BrokenPipeError())
        log.error(ExceptionGroup("all", [BrokenPipeError(), ConnectionResetError()]))
        with boundary("parse"):
            json.loads("{")
        log.error(ExceptionGroup("some", [BrokenPipeError(), KeyError()]))
        with boundary("save"):
            raise RuntimeError from BrokenPipeError()
    """)
    assert len(app.records) == 5
    assert {event["event_id"] for event in server.events} == {record["id"] for record in app.records[3:]}


def test_a_hook_drops_tags_and_regroups(app, server):
    app.send_to(server.dsn)
    result = app.run(
        """
        import msgspec
        class Triage:
            @hookimpl
            def telemetry_before_send(self, event):
                print(event)
                event.fields["smuggled"] = "jane"
                if event.message == "a fault":
                    raise KeyError
                if event.message.startswith("slow"):
                    return msgspec.structs.replace(event, message="jane").grouped_by("slow")
                return None if event.message == "noise" else event.tagged(team="pay", key="sk-" + "a1" * 20)
        configure(CONFIG, plugins=[Triage()])
        log.error("noise")
        log.error(f"slow disk of {os.environ['DATA']}", owner=os.environ["DATA"])
        log.error("slow network")
        log.error("no change")
        log.error("a fault")
    """,
        env={"DATA": "jane"},
    )
    sent = {event["logentry"]["formatted"]: event for event in server.events}
    assert sent.keys() == {"slow disk of <*>", "slow network", "no change", "a fault"}
    assert sent["slow network"]["fingerprint"] == sent["slow disk of <*>"]["fingerprint"]
    assert sent["no change"]["tags"]["team"] == "pay" and "a1a1" not in json.dumps(sent)
    assert "slow disk" in result.stdout and "jane" not in result.stdout + json.dumps(sent)
    assert "safe" not in app.records[0] and "Triage" in result.stderr
    assert app.records[1]["fingerprint"] == app.records[2]["fingerprint"]


def test_users_are_counted_only_on_request(app, server):
    def users(**settings):
        app.send_to(server.dsn, **settings)
        app.run("""
            configure(CONFIG)
            log.error("failed", account=Safe(7))
            log.error("failed", account=Safe("0b9e4c1e-3f0a-4d55-9a61-7c2f5e8d1a34"))
            log.error("failed", account=Safe("5d2c7a90-1b6e-4f38-8c47-e93a0f6b2d15"))
            log.error("failed", account="jane")
        """)
        sent = {event["event_id"]: event["user"].get("id") for event in server.events}
        return [sent[record["id"]] for record in app.records[-4:]]

    assert users() == [None] * 4
    number, first, second, unattested = users(user_field="account")
    assert (number, unattested) == ("7", None) and first != second and "0b9e4c1e" not in first
    assert not (app.directory / "installation.v1").exists()
    *named, installation = users(installation_id=True)
    assert named == [number, first, second] and len(installation) == 32
    assert users(user_field=None) == [installation] * 4


def test_no_installation_id_is_made_without_consent(app, server):
    app.send_to(server.dsn, installation_id=True)
    app.run('configure(CONFIG)\nlog.error("failed")', env={"DO_NOT_TRACK": "1"})
    assert app.messages == ["failed"] and not (app.directory / "installation.v1").exists()
