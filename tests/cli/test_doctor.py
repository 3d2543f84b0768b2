"""doctor, init and flush."""

import json

from support.server import Reply

SECRET = "zq81walrus"


def doctor(app, *options, status=0, **more):
    command = ["doctor", "--config", app.write_config()]
    text = app.cli(*command, status=None, **more)
    found = json.loads(app.cli(*command, "--json", *options, status=status, **more).stdout)
    assert SECRET not in text.stdout + text.stderr + json.dumps(found)
    assert "Traceback" not in text.stderr
    return found


def test_a_healthy_set_up_proves_delivery_and_prints_no_secret(app, server):
    app.send_to(server.dsn.replace("key@", f"{SECRET}:{SECRET}@"), enable=["sentry", "otel"])
    app.config["plugins"]["otel"] = {"endpoint": f"{server.url}/{SECRET}", "headers": {"X-Key": SECRET}}
    found = doctor(app, "--send-test")
    assert (found["problems"], found["notes"], found["consent"]) == ([], [], {"sending": "allowed"})
    assert found["plugins"]["sentry"] == found["plugins"]["jsonl"] == "enabled"
    assert found["test event"]["id"] == app.records[0]["id"]
    assert [found["test event"][sink].split(";")[0] for sink in ("sentry", "otel")] == [
        "taken without an error"
    ] * 2
    assert len(server.requests) == 2
    assert server.received.count(found["test event"]["id"].encode()) >= 2


def test_the_backlog_and_the_last_delivery_error(app, server):
    server.answer = Reply(403)
    app.send_to(server.dsn.replace("key@", f"{SECRET}@"))
    app.run("configure(CONFIG); log.error('x')")
    sentry = doctor(app, status=1)["outbox"]["sentry"]
    assert (sentry["pending"], "the server answered 403" in sentry["last error"]) == (1, True)
    assert len(server.requests) == 1
    assert "whose delivery has failed" in app.cli("doctor", "--dir", app.directory, status=1).stdout
    assert doctor(app, "--send-test", status=1)["test event"]["sentry"] == "not delivered"
    assert "0 sent, 2 pending" in app.cli("flush", "--config", "telemetry.toml", status=1).stdout
    assert doctor(app, env={"DO_NOT_TRACK": "1"})["consent"]["sending"] == "off: DO_NOT_TRACK is set"
    assert len(app.outbox) == 2


def test_secrets_in_odd_places_are_not_printed(app):
    otel = {"endpoint": f"http://127.0.0.1/v1?auth=bob@{SECRET}"}
    app.config["plugins"] = {"sentry": {"dsn_env": f"https://{SECRET}@127.0.0.1/1"}, "otel": otel}
    assert doctor(app)["config"]["plugins"]["otel"] == {"endpoint": "http://127.0.0.1/***"}


def test_problems_are_named(app):
    assert "There are no logs" in app.cli("doctor", "--app", "typo", status=1).stdout
    app.config["enable"] = ["sentri"]
    assert "Did you mean 'sentry'" in doctor(app, status=1)["problems"][0]
    app.config |= {"enable": ["sentry"], "plugins": {"sentry": {"dsn_env": "UNSET_DSN"}}}
    app.config["directory"] = str(app.write("a-file", "") / "state")
    no_dsn, unwritable = doctor(app, status=1)["problems"]
    assert ("variable UNSET_DSN" in no_dsn, "cannot be written" in unwritable) == (True, True)


def test_init_writes_a_config_that_works_for_a_script_or_a_package(app):
    assert 'enable = ["sentry"]' in app.cli("init", "--app", "my-tool.py").stdout
    assert "such as --config telemetry.toml" in app.cli("issues", status=2).stderr
    app.run("configure('telemetry.toml'); log.error(f'no file {sys.argv}')", name="my-tool.py")
    assert "no file <*>" in app.cli("issues", "--app", "my_tool").stdout
    assert "use --force" in app.cli("init", status=1).stderr
    app.write("src/shop/__init__.py", "")
    app.cli("init", "--app", "shop", "--force")
    assert 'packages = ["shop"]' in (app.root / "telemetry.toml").read_text()


def test_untrusted_packages_are_named_with_the_setting_that_trusts_them(app):
    app.write("site-packages/acme_sdk/__init__.py", "def call(then): then()")
    app.write("billing/__init__.py", "import json\ndef charge(): json.loads('')")
    app.env["PYTHONPATH"] = str(app.root / "site-packages")
    app.config["packages"] = ["shop"]
    source = (
        "import acme_sdk, billing\nconfigure(CONFIG)\nwith boundary('job'): acme_sdk.call(billing.charge)"
    )
    app.run(source)
    found = json.loads(app.cli("doctor", "--config", app.write_config(), "--json").stdout)["untrusted code"]
    advice = {name: text.rpartition(" to ")[2] for name, text in found.items()}
    assert advice == {"__main__": "packages", "billing": "packages", "acme_sdk": "trusted_packages"}

    app.config |= {"packages": ["__main__", "billing"], "trusted_packages": ["acme_sdk"]}
    app.run(source)
    assert ["<other>" in json.dumps(record["safe"]["exception"]) for record in app.records] == [True, False]
    assert "Untrusted" not in app.cli("doctor", "--config", app.write_config()).stdout


def test_a_sink_that_is_set_up_but_not_enabled_is_pointed_out(app, server):
    app.config["plugins"] = {"sentry": {"dsn": server.dsn}, "console": {"level": "info"}}
    assert 'add "sentry" to `enable`' in doctor(app)["notes"][0]
    app.config["plugins"]["sentry"]["enable"] = ["sentry"]
    (problem,) = doctor(app, status=1)["problems"]
    assert "'enable' stands in [plugins.sentry]" in problem


def test_missing_otel_headers_are_a_problem(app, server):
    app.config |= {"enable": ["otel"], "plugins": {"otel": {"endpoint": server.url, "headers_env": "KEYS"}}}
    assert "variable KEYS" in doctor(app, status=1)["problems"][0]


def test_the_advice_for_a_script_and_for_the_installed_app_is_right(app):
    app.write("site-packages/note_keeper/__init__.py", "def read(): 1 / 0")
    app.env["PYTHONPATH"] = str(app.root / "site-packages")
    app.config |= {"app": "note-keeper", "packages": ["note-keeper"]}
    source = "import note_keeper\nconfigure(CONFIG)\ndef main(): note_keeper.read()\nmain()"
    app.run(source, name="manage.py", status=1)
    del app.config["packages"]
    found = doctor(app)
    advice = {name: text.rpartition(" to ")[2] for name, text in found["untrusted code"].items()}
    assert advice == {"__main__": "packages", "note_keeper": "packages"}
    assert found["config"]["packages"].startswith("not set")
    assert "<other>" in found["notes"][-1]


def test_a_config_that_sends_to_the_dsn_of_sentry_sdk_is_not_said_to_send_nowhere(app):
    assert "enables no remote sink" in doctor(app)["notes"][0]
    app.config["enable"] = ["sentry_sdk"]
    (note,) = doctor(app)["notes"]
    assert "the DSN of sentry_sdk.init()" in note
