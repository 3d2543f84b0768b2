"""From an id to the record, across several directories and in captured output."""

import json

import pytest

from support.app import finish


@pytest.fixture
def pods(app):
    """Three errors, in the order a, b, a, in two directories."""
    for number, pod in enumerate("aba"):
        app.config["directory"] = f"pods/{pod}/state"
        app.run(f'configure(CONFIG)\nlog.error("no user jane{number}")')
    lines = [line for file in app.root.glob("pods/*/state/logs/*") for line in file.read_text().splitlines()]
    return sorted(lines, key=lambda line: json.loads(line)["timestamp"])


def piped(app, text, *args, status=0):
    process = app.spawn("-m", "telemetry_core", *args, "--dir", "-")
    process.stdin.write(text)
    return finish(process, status)


def messages(result):
    return [json.loads(line)["message"] for line in result.stdout.splitlines()]


@pytest.mark.parametrize("places", [["pods"], ["pods/a/state", "pods/b"], ["pods", "pods/b/state"]])
def test_several_directories_are_read_as_one(app, pods, places):
    options = [word for place in places for word in ("--dir", place)]
    assert messages(app.cli("tail", "-n", "2", "--json", *options)) == ["no user jane1", "no user jane2"]
    assert sum(group["count"] for group in json.loads(app.cli("issues", "--json", *options).stdout)) == 3
    assert "one directory" in app.cli("doctor", "--dir", "pods/a", "--dir", "pods/b", status=2).stderr


def test_captured_output_is_read_among_foreign_lines(app, pods):
    text = (
        f'Booting worker\n{pods[0]}\n{{"level": "info"}}\n[pod/web-1/app] 2026-12-31T10:00:00Z {pods[1]}\r\n'
    )
    wanted = json.loads(pods[1])["id"]
    for result in (
        piped(app, text, "show", wanted),
        app.cli("show", wanted, "--dir", app.write("out.log", text)),
    ):
        assert "no user jane1" in result.stdout and not result.stderr
    assert messages(piped(app, text, "tail", "-f", "--json")) == ["no user jane0", "no user jane1"]
    assert "Skipped 1 torn" in piped(app, text + pods[2][:80] + "\n", "issues").stderr
    assert "no line of the log" in piped(app, "Booting worker\n", "issues", status=1).stderr


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (
            lambda records: "\n".join(json.dumps(r, indent=2, sort_keys=True) for r in records),
            "pretty-printed",
        ),
        (json.dumps, "JSON array"),
        (lambda records: json.dumps(records, indent=4), "JSON array"),
    ],
)
def test_a_reformatted_log_is_named_as_such(app, pods, save, cause):
    text = save([json.loads(line) for line in pods])
    assert cause in app.cli("issues", "--dir", app.write("saved.jsonl", text), status=1).stderr
    assert cause in piped(app, text, "show", "abc", status=1).stderr
