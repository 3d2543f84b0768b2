"""The README's example, and each command."""

import json
import re

from support import ROOT


def readme(language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)


def test_the_readme_example_keeps_all_and_sends_the_template(app, server):
    name = f"myapp{server.port}"  # the default directory is in Wine's prefix, which outlives the test
    app.write("telemetry.toml", readme("toml")[0].replace('app = "myapp"', f'app = "{name}"'))
    example = app.write("myapp.py", next(code for code in readme("python") if "def upload" in code))
    assert app.python(example, env={"MYAPP_DSN": server.dsn}).stderr == ""
    event, in_boundary = server.events
    (exception,) = event["exception"]["values"]
    assert exception["value"] == "cannot upload <*> for <*>"
    assert [frame["function"] for frame in exception["stacktrace"]["frames"]] == ["<module>", "upload"]
    assert (event["contexts"]["os"]["name"], in_boundary["tags"]["boundary"]) == ("Windows", "thumbnail")
    shown = app.cli("show", event["event_id"], "--json", "--app", name).stdout
    for private in ("jane", "Zo\\u00eb", "Z:"):
        assert private in shown and private.encode() not in server.received


def test_a_crash_under_run_can_be_read_with_each_command(app, server):
    app.send_to(server.dsn, packages=["__main__"])
    config = ("--config", app.write_config())
    script = app.write("script.py", 'import sys\nraise ValueError(f"no account for {sys.argv[1]}")')
    assert "ValueError" in app.cli("run", *config, script, "李 jane", status=1).stderr
    (event,) = server.events
    assert event["exception"]["values"][0]["value"] == "no account for <*>"
    # A pipe's encoding on Windows is a code page, which has no 李.
    for command in (["show", event["event_id"]], ["tail"]):
        assert "jane" in app.cli(*command, *config).stdout
    assert "no account for" in app.cli("issues", *config).stdout
    app.cli("report", "-o", "full.html", *config)
    app.cli("report", "-o", "safe.html", "--safe", *config)
    assert "李 jane" in (app.root / "full.html").read_text()
    assert "jane" not in (app.root / "safe.html").read_text()


def test_init_writes_a_config_that_doctor_accepts(app):
    app.cli("init", "--app", "fresh")
    assert "fresh" in app.cli("doctor", "--config", "telemetry.toml").stdout


def test_doctor_proves_delivery(app, server):
    app.send_to(server.dsn)
    app.cli("doctor", "--config", app.write_config(), "--send-test")
    assert len(server.events) == 1


def test_the_demo_runs(app):
    done = app.cli("demo")
    assert "<*>" in done.stdout and done.stderr == ""


def test_tail_follows_another_process(app):
    app.run('configure(CONFIG); log.error("first")')
    tail = app.spawn("-m", "telemetry_core", "tail", "-f", "--json", "--dir", app.directory)
    assert json.loads(tail.stdout.readline())["message"] == "first"
    app.run('configure(CONFIG); log.error("second")')
    assert json.loads(tail.stdout.readline())["message"] == "second"
