"""The commands under an app's own name."""

import json

import pytest

HOSTS = {
    "click": """
        import click
        app = click.Group()
        app.command("work")(work)
        mount(app, "logs")
        app()
    """,
    "typer": """
        import typer
        app = typer.Typer()
        app.command("work")(work)
        mount(app, "logs")
        app()
    """,
    "argparse": """
        import argparse
        parser = argparse.ArgumentParser()
        commands = parser.add_subparsers(required=True)
        commands.add_parser("work")
        mount(commands, "logs")
        parser.parse_args()
        work()
    """,
}
START = """
        from telemetry_core.cli import mount
        class Printer:
            name = destination = "printer"
            def send(self, events): print("sending", *(event.message for event in events))
            @hookimpl
            def telemetry_remote_sinks(self): return [self]
        def work(): log.error(f"no card for {os.environ['WHO']}")
        configure(CONFIG, plugins=[Printer()])
"""


@pytest.mark.parametrize("host", HOSTS)
def test_an_app_mounts_the_commands(app, host):
    def run(*args, status=0):
        result = app.run(
            START + HOSTS[host], *args, status=status, env={"WHO": "jane", "TELEMETRY_CONFIG": "x"}
        )
        return result.stdout + result.stderr

    app.config["remote"] = "ask"
    assert "No problem was found" in run("logs", "doctor")  # though there is no log yet
    assert run("work") == ""
    (record,) = app.records
    assert "logs" in run("--help") and "consent" in run("logs", "--help")
    usage = run("logs", "show", "-h")
    assert "main.py logs show" in usage and "--config" not in usage
    assert "no card for jane" in run("logs", "show", record["id"][:8], "-n", "0")
    assert "no card for <*>" in run("logs", "issues")
    assert "no event" in run("logs", "show", "0" * 32, status=1).lower()
    assert "No such command" in run("logs", "run", status=2)
    assert json.loads(run("logs", "doctor", "--json"))["outbox"]["printer"]["pending"] == 1
    run("logs", "report", "-o", "page.html")
    assert f"main.py logs show {record['id']}" in (app.root / "page.html").read_text()
    waiting = run("logs", "consent", "show")
    assert "no card for <*>" in waiting and "jane" not in waiting and "sending" not in waiting
    assert run("logs", "consent", "grant") == "sending no card for <*>\ngranted: Error reports are sent.\n"
    assert run("logs", "consent", "deny").startswith("denied")
    assert "add `grant` or `deny`" in run("logs", "consent")


def test_the_telemetry_command_takes_the_answer_too(app, server):
    app.send_to(server.dsn, remote="ask")
    config = app.write_config()
    app.run('configure(CONFIG)\nlog.error("it broke")')
    assert app.cli("consent", "--config", config).stdout.startswith("undecided") and not server.events
    app.cli("consent", "grant", "--config", config)
    assert len(server.events) == 1


def test_without_the_config_no_command_says_that_reports_are_sent(app):
    app.config = {"app": "app", "remote": "ask"}
    app.run("configure(CONFIG).consent.deny(); log.error('x')")
    for command in (["consent"], ["consent", "show"], ["flush"]):
        assert "give --config" in app.cli(*command, "--app", "app", status=2).stderr
    found = json.loads(app.cli("doctor", "--app", "app", "--json").stdout)
    assert ("consent" in found, "remote" in found["config"]) == (False, False)
    assert "were not checked" in found["notes"][0]
