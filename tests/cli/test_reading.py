"""show, issues and tail."""

import gzip
import json
import os
import pty
import shutil
import signal
import subprocess

import pytest

from support.app import finish


def error_records(app):
    return [record for record in app.records if record["level"] == "error"]


@pytest.mark.parametrize("columns", ["80", "200"])
def test_show_gives_the_record_the_lines_before_it_and_the_safe_form(app, logs, columns):
    record = error_records(app)[5]
    text = logs("show", record["id"][:8].upper(), env={"COLUMNS": columns}).stdout
    for part in (
        "version 1.1",
        "LookupError: no card for jane1",
        "LookupError: no card for <*>",
        'customer="jane0"',
    ):
        assert part in text
    assert "jane2" not in text  # of the earlier run, and of later lines
    data = json.loads(logs("show", record["id"], "--json", "-n", "2").stdout)
    index = app.records.index(record)
    assert data == {"record": record, "before": app.records[index - 2 : index]}


def test_show_says_when_an_id_is_unknown_ambiguous_or_malformed(app, logs):
    ids = [record["id"] for record in app.records]
    (log,) = app.directory.glob("logs/*")
    log.write_text(log.read_text().replace(ids[0], "abc" + ids[0][3:]).replace(ids[1], "abc" + ids[1][3:]))
    assert "several ids start with abc" in logs("show", "abc", status=1).stderr
    assert "no event" in logs("show", "f" * 32, status=1).stderr
    assert "hex digits" in logs("show", "xyz", status=2).stderr


def test_show_opens_no_path_that_a_log_names(app, logs):
    os.mkfifo(app.root / "trap")  # opening it would hang
    (log,) = app.directory.glob("logs/*")
    log.write_text(log.read_text().replace(str(app.root / "main.py"), str(app.root / "trap")))
    assert "trap:" in logs("show", error_records(app)[0]["id"]).stdout


def test_issues_groups_by_fingerprint(app, logs):
    billing, other = json.loads(logs("issues", "--json").stdout)
    assert (billing["title"], billing["place"]) == ("LookupError: no card for <*>", "__main__ in bill")
    assert (billing["count"], sum(billing["trend"]), billing["versions"], other["count"]) == (
        6,
        6,
        ["1.0", "1.1"],
        2,
    )
    assert billing["latest_id"] == error_records(app)[-2]["id"]
    assert billing["first_seen"][:19] == error_records(app)[0]["timestamp"][:19]
    assert [line.split("\t")[0] for line in logs("issues").stdout.splitlines()] == ["6", "2"]
    assert len(json.loads(logs("issues", "--json", "--level", "warning", "--since", "1h").stdout)) == 3
    since = error_records(app)[4]["timestamp"]
    assert json.loads(logs("issues", "--json", "--since", since).stdout)[0]["count"] == 3
    assert "Nothing was logged" in logs("issues", "--since", "2999-01-01").stdout
    assert "30m" in logs("issues", "--since", "1/2/2026", status=2).stderr


def test_logs_are_found_by_config_app_or_the_environment(app):
    del app.config["directory"]
    app.run("configure(CONFIG); log.info('found')")
    config = str(app.write_config())
    for options, env in [
        (["--app", "app"], {"TELEMETRY_CONFIG": "missing"}),
        (["--config", config], {}),
        ([], {"TELEMETRY_CONFIG": config}),
    ]:
        assert "found" in app.cli("tail", *options, env=env).stdout
    assert "give --config, --app or --dir" in app.cli("tail", status=2).stderr
    assert "there are no logs in" in app.cli("issues", "--app", "other", status=1).stderr


def on_a_terminal(app, *args):
    ours, theirs = pty.openpty()
    command = ["-m", "telemetry_core", *args, "--dir", app.directory]
    process = app.spawn(
        *command, stdout=theirs, stderr=theirs, env={"TERM": "xterm", "COLUMNS": "400", "NO_COLOR": ""}
    )
    os.close(theirs)
    output = b""
    with pytest.raises(OSError, match="Input/output"):
        while chunk := os.read(ours, 65_536):
            output += chunk
    os.close(ours)
    assert process.wait() == 0
    return output.decode()


def test_log_text_stays_text_on_a_terminal(app, logs):
    last = app.records[-1]["id"]
    for command in (
        ["tail"],
        ["show", last],
        ["issues", "--level", "info"],
        ["tail", "--json"],
        ["show", last, "--json"],
    ):
        text = on_a_terminal(app, *command)
        assert not any(
            escape in text for escape in ("\x1b[2J", "\x9b", "\x1b]", "\x07", "\u202e", "\nfake line")
        )
        assert command[0] == "issues" or "[bold red]x[/] :smile:" in text
    assert "Reading" in on_a_terminal(app, "issues")


def test_damaged_records_and_a_narrow_encoding_do_not_stop_a_command(app, logs):
    record = error_records(app)[0]
    damaged = [
        record | {"id": f"{n:032x}", key: 7} for n, key in enumerate(("safe", "exception", "fields", "pid"))
    ]
    damaged.append(record | {"id": "e" * 32, "timestamp": "soon", "message": "\uc548\ub155"})
    app.write("state/logs/2999-01-01.jsonl", "".join(json.dumps(r) + "\n" for r in damaged) + '{"torn')
    env = {"PYTHONIOENCODING": "ascii"}
    for command in (["tail"], ["issues"], ["report", "-o", "r.html"], *(["show", r["id"]] for r in damaged)):
        assert "Traceback" not in logs(*command, env=env).stderr
    assert "Skipped 1 torn or damaged line." in logs("tail").stderr


def test_tail_follows_several_writers_across_rolls_until_ctrl_c(app):
    app.config["plugins"] = {"jsonl": {"max_entries": 50, "retention": {"max_file_megabytes": 0.01}}}
    app.run("configure(CONFIG); log.info('too old'); log.info('start')")
    follower = app.spawn("-m", "telemetry_core", "tail", "-f", "-n", "1", "--json", "--dir", app.directory)
    assert json.loads(follower.stdout.readline())["message"] == "start"
    source = "configure(CONFIG); [log.info('line') for _ in range(300)]"
    [finish(writer) for writer in [app.start(source, name=f"w{n}.py") for n in range(3)]]
    seen = [json.loads(follower.stdout.readline())["id"] for _ in range(900)]
    assert sorted(seen) == sorted(record["id"] for record in app.records[2:])
    assert len(list(app.directory.glob("logs/*"))) > 5
    follower.send_signal(signal.SIGINT)
    assert finish(follower, 130).stderr == ""


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_pipe_is_no_traceback(app, options):
    app.run("configure(CONFIG); [log.info('line') for _ in range(3000)]")
    process = app.spawn(
        "-m",
        "telemetry_core",
        "tail",
        "-n",
        "3000",
        *options,
        "--dir",
        app.directory,
        stdin=subprocess.DEVNULL,
    )
    process.stdout.readline()
    process.stdout.close()
    assert process.stderr.read() == ""


def test_a_crash_that_was_logged_first_counts_once_and_as_critical(app):
    app.run("configure(CONFIG)\ntry: 1 / 0\nexcept Exception: log.exception('f'); raise", status=1)
    for level in ("error", "critical"):
        (group,) = json.loads(app.cli("issues", "--dir", app.directory, "--level", level, "--json").stdout)
        assert group["count"] == 1


def test_an_archive_or_a_pipe_is_refused_by_name(app, logs):
    packed = app.root / "packed.jsonl"
    packed.write_bytes(gzip.compress(b"\n".join(app.lines)))
    archive = shutil.make_archive(app.root / "sent", "zip", app.directory)
    for source, cause in [(packed, "ending .gz"), (archive, "unpack it"), ("/dev/stdin", "pipe")]:
        assert cause in app.cli("issues", "--dir", source, status=1).stderr


def test_a_private_report_is_private_even_where_a_safe_one_stood(app, logs):
    logs("report", "--safe", "-o", "page.html")
    logs("report", "-o", "page.html")
    assert (app.root / "page.html").stat().st_mode & 0o077 == 0
