"""export, search and erase."""

import gzip
import json
import os
import pty
import signal
import time
from contextlib import suppress

import pytest

from support.app import finish
from telemetry_core.store import LogReader

TWO_PEOPLE = """
    configure(CONFIG)
    for who in "Jane@Example.com", "omar@example.com":
        log.info("opening", who=who)
        print(log.error(ValueError(f"cannot bill {who}"), who=Safe(who)), flush=True)
"""
NOTE = "records were erased"


def cli(app, *args, **options):
    return app.cli(*args, "--dir", app.directory, **options)


def stored(app):
    files = [file for file in app.directory.rglob("*") if file.is_file()]
    contents = (gzip.decompress(f.read_bytes()) if f.suffix == ".gz" else f.read_bytes() for f in files)
    return b"".join(contents).lower()


def messages(app):
    return [record["message"] for record in LogReader(app.directory)]


@pytest.mark.parametrize("name", ["record.jsonl", "record.txt", "record.jsonl.gz"])
def test_an_export_is_read_like_the_log(app, name):
    jane, _ = app.run(TWO_PEOPLE).stdout.split()
    file = app.write(name, "readable by all")
    said = cli(app, "export", jane[:8], "-o", name).stdout
    assert jane in said and "1 earlier line" in said and "opening" in said and "private data" in said
    assert "URLs and servers' answers" in said  # which the listed lines leave out
    assert file.stat().st_mode & 0o777 == 0o600
    assert list(LogReader(file)) == app.records[:2]
    assert app.cli("show", jane, "--dir", name).stdout == cli(app, "show", jane).stdout


def test_an_export_does_not_replace_a_log(app):
    jane, _ = app.run(TWO_PEOPLE).stdout.split()
    (log,) = app.directory.glob("logs/*")
    assert "one of the logs" in cli(app, "export", jane, "-o", log, status=2).stderr
    assert len(app.records) == 4


def test_show_reads_its_own_json(app):
    _, omar = app.run(TWO_PEOPLE).stdout.split()
    shown = cli(app, "show", omar, "--json").stdout
    for name, text in ("a.json", shown), ("b.jsonl", json.dumps(json.loads(shown), sort_keys=True)):
        file = app.write(name, text)
        assert json.loads(app.cli("show", omar, "--json", "--dir", file).stdout) == json.loads(shown)
    with open(app.root / "a.json") as piped:
        assert app.cli("show", omar, "--json", "--dir", "-", stdin=piped).stdout == shown
    cut = app.write("cut.json", shown[:-20])
    assert "not the whole output" in app.cli("show", omar, "--dir", cut, status=1).stderr


def test_show_finds_the_lines_before_far_back_and_among_those_of_a_fork(app):
    event_id = app.run("""
        configure(CONFIG)
        log.info("first"); log.info("second")
        if not os.fork():
            for n in range(3000): log.info("of the child", pid=os.getppid())
            os._exit(0)
        os.wait()
        log.info("third"); print(log.error("failed")); log.info("later")
    """).stdout
    shown = json.loads(cli(app, "show", event_id, "--json", "-n", "2").stdout)
    assert [record["message"] for record in shown["before"]] == ["second", "third"]


def test_a_person_is_found_and_erased_in_all_that_is_stored(app, server):
    app.send_to(server.dsn, remote="ask", enable=["sentry", "native"], packages=["__main__"])
    home = app.root / "jane@example.com"
    home.mkdir()
    ending = f"""
    log.info("bye", who="JANE@example.com"); log.info("kept")
    import ctypes
    exec(compile("ctypes.string_at(0)", {str(home / "x.py")!r}, "exec"))
    """
    app.run(TWO_PEOPLE + ending, status=-signal.SIGSEGV)
    (log,) = app.directory.glob("logs/*")
    lines = log.read_bytes()
    log.with_name("2026-01-01.jsonl.1").write_bytes(lines + lines.splitlines()[0][:-2])
    log.with_name("2026-01-02.jsonl.gz").write_bytes(gzip.compress(lines))
    log.with_name("2026-01-03.jsonl.draft").write_bytes(lines)

    found = cli(app, "search", "jane@example.com", "--json")
    assert "10 log lines" in found.stderr and "1 waiting report" in found.stderr and "1 crash" in found.stderr
    assert len([json.loads(line) for line in found.stdout.splitlines()]) == 12
    assert "cannot bill Jane" in cli(app, "search", "jane@").stdout

    said = cli(app, "erase", "jane@example.com", "--yes").stdout
    assert "Erased 12." in said and "server" in said and "console" in said
    assert b"jane" not in stored(app) and stored(app).count(b"cannot bill omar") == 8 and len(app.outbox) == 1
    assert messages(app)[-4:] == ["opening", "cannot bill omar@example.com", "kept", NOTE]
    assert app.records[-1]["fields"] == {"found": 12, "by_text": True}  # and every line is still JSON
    assert "Found nothing" in cli(app, "search", "jane", status=1).stderr

    app.run("configure(CONFIG).consent.grant()")
    assert b"omar@" in server.received and b"jane" not in server.received.lower()


def test_erase_asks_first(app):
    app.run(TWO_PEOPLE)
    for answer, status in ("", 1), ("\n", 1), ("y\n", 0):
        assert b"jane" in stored(app)
        with app.write("answer", answer).open() as typed:
            assert "Found 2 log lines" in cli(app, "erase", "jane", stdin=typed, status=status).stdout
    assert b"jane" not in stored(app)


def test_wrong_usage_erases_nothing(app):
    app.run(TWO_PEOPLE)
    for words in [], [""], [" "], ["jane", "--all"], ["--before", "soon"]:
        cli(app, "erase", *words, "--yes", status=2)
    assert "no directory" in app.cli("erase", "jane", "--app", "mistyped", status=1).stderr
    assert len(messages(app)) == 4


@pytest.mark.parametrize("command", [("erase", "jane", "-y"), ("issues",)])
def test_a_wrong_config_is_reported_even_beside_a_directory(app, command):
    app.run(TWO_PEOPLE)
    assert "missing.toml" in cli(app, *command, "--config", "missing.toml", status=1).stderr
    assert b"jane" in stored(app)


def test_erase_by_age_and_everything(app, server):
    app.send_to(server.dsn, remote="ask", installation_id=True)
    app.run(TWO_PEOPLE)
    (log,) = app.directory.glob("logs/*")
    old = log.with_name("2020-01-01.jsonl")
    old.write_text(log.read_text().replace(log.stem, "2020-01-01"))
    foreign = app.write("state/logs/2020-01-02.jsonl", '{"of": "another program"}\n')
    assert "Erased 2." in cli(app, "erase", "omar", "--before", "2021-01-01", "--yes").stdout
    assert "Erased 2." in cli(app, "erase", "--before", "7d", "--yes", status=1).stdout
    assert not old.exists() and len(messages(app)) == 6 and len(app.outbox) == 2
    assert foreign.read_text() == '{"of": "another program"}\n'
    foreign.unlink()
    assert (app.directory / "installation.v1").exists()
    cli(app, "erase", "--all", "--yes")
    assert (messages(app), app.outbox) == ([NOTE], []) and b"example" not in stored(app)
    assert not (app.directory / "installation.v1").exists()


@pytest.mark.parametrize("place", ["apps", "apps/one"])
def test_erasing_everything_takes_the_installations_id_though_no_record_is_left(app, place):
    file = app.write("apps/one/installation.v1", "0" * 32)
    with open(os.devnull) as no_answer:
        app.cli("erase", "--all", "--dir", place, stdin=no_answer, status=1)
    assert file.exists()
    app.cli("erase", "--all", "--yes", "--dir", place)
    assert not file.exists()


def test_what_cannot_be_erased_is_named(app):
    app.config["plugins"] = {"jsonl": {"flush_interval": 600}}
    process = app.start('configure(CONFIG); log.info("hi jane"); print(flush=True); input()')
    process.stdout.readline()
    notes = app.write("state/notes.txt", "call Jane\n")
    (app.directory / "old.zip").write_bytes(b"PK\x03\x04")
    said = cli(app, "erase", "jane", "--yes", status=1).stderr
    assert "notes.txt: it is not a file of the log" in said and "old.zip: it is an archive" in said
    assert ".journal: its process" in said and notes.read_text() == "call Jane\n"


def test_a_file_that_holds_nothing_of_the_person_is_not_named(app, server):
    app.send_to(server.dsn, remote="ask")
    jane, _ = app.run(TWO_PEOPLE).stdout.split()
    app.cli("consent", "show", "--config", app.write_config())  # which notes the ids
    app.write("state/cache.bin", "\x18binary\n")
    assert "Found nothing" in cli(app, "erase", jane[4:20], "--yes").stdout


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads everything")
def test_a_directory_that_cannot_be_read_is_named(app):
    app.run(TWO_PEOPLE)
    (app.directory / "native").mkdir(0)
    assert "native: Permission denied" in cli(app, "search", "jane", status=1).stderr


def test_a_link_to_another_directory_is_followed_only_for_our_own(app):
    app.run(TWO_PEOPLE)
    moved = (app.directory / "logs").rename(app.root / "moved")
    (app.directory / "logs").symlink_to(moved)
    (app.directory / "up").symlink_to(app.root)  # the program's source holds the name too
    assert "Found 2 log lines in" in cli(app, "search", "jane").stderr


def test_an_erased_line_in_a_killed_writers_journal_doubles_no_other(app):
    app.run(
        """
        from telemetry_plugins.jsonl.journal import Journal
        telemetry = configure(CONFIG)
        log.info("jane"); log.info("omar")
        Journal.clear = lambda self: os.kill(os.getpid(), 9)
        telemetry.flush()
        """,
        status=-9,
    )
    (log,) = app.directory.glob("logs/*")
    app.cli("erase", "jane", "--yes", "--dir", log)
    assert messages(app) == ["omar", NOTE]


WRITER = """
    configure(CONFIG)
    log.info("early", who="jane"); print(flush=True)
    n = 0
    while not os.path.exists("stop"):
        (log.info if n % 20 else log.error)("line", name=f"{sys.argv[1]} {n}"); n += 1
        time.sleep(0.001)
    print(n)
"""


def test_erasures_that_are_killed_beside_running_writers_lose_and_double_nothing(app):
    app.config["plugins"] = {"jsonl": {"retention": {"max_file_megabytes": 0.5}}}
    app.run("""
        configure(CONFIG)
        for n in range(8000): log.info("private", who="jane"); log.info("line", name=f"old {n}")
    """)
    writers = {name: app.start(WRITER, name, name=f"{name}.py") for name in ("a", "b")}
    for writer in writers.values():
        writer.stdout.readline()
    for file in sorted(app.directory.glob("logs/*"), key=lambda file: (len(file.name), file.name))[:6:2]:
        eraser = app.spawn("-m", "telemetry_core", "erase", "jane", "--yes", "--dir", app.directory)
        while b'"erased"' not in file.read_bytes() and eraser.poll() is None:
            time.sleep(0.001)
        eraser.kill()
        eraser.wait()
    cli(app, "erase", "jane", "--yes")
    app.write("stop", "")
    counts = {"old": 8000} | {name: int(finish(writer).stdout) for name, writer in writers.items()}
    names = [record["fields"]["name"] for record in app.records if record["message"] == "line"]
    assert sorted(names) == sorted(f"{name} {n}" for name, count in counts.items() for n in range(count))
    assert b"jane" not in stored(app) and b"private" not in stored(app)


KILLED_IN_A_WRITE = """
    from telemetry_core._local import erasing
    from telemetry_core.cli import main
    left = int(os.environ["BYTES"])
    def write_some(fd, data):
        global left
        left -= os.write(fd, data[:left])
        if not left: os.kill(os.getpid(), 9)
    erasing.write_all = write_some
    main()
"""


@pytest.mark.parametrize("written", [1, 20, 250])
def test_a_line_whose_erasure_was_cut_short_is_finished_though_the_text_is_gone(app, written):
    app.run('configure(CONFIG); log.info("jane", more="private " * 50); log.info("kept")')
    arguments = "erase", "jane", "--yes", "--dir", app.directory
    app.run(KILLED_IN_A_WRITE, *arguments, env={"BYTES": str(written)}, status=-9)
    assert messages(app) == ["kept", NOTE] and b"private" in stored(app)
    assert "Found 1 log line" in cli(app, "search", "private").stderr
    cli(app, "search", "omar", status=1)
    app.cli(*arguments)
    assert app.messages == ["erased", "kept", NOTE, NOTE] and b"private" not in stored(app)


def test_a_copy_that_thinning_makes_meanwhile_is_erased_too(app):
    app.run(TWO_PEOPLE)
    (log,) = app.directory.glob("logs/*")
    log.rename(log.with_name("2026-01-01.jsonl"))
    app.run(
        """
        from telemetry_core._local import erasing, records
        from telemetry_core.cli import main
        from telemetry_plugins.jsonl.retention import thin
        overwrite = erasing._overwrite
        def thin_first(*arguments):
            thin("state/logs", records.LogName("2026-01-01"))
            overwrite(*arguments)
        erasing._overwrite = thin_first
        main()
        """,
        *("erase", "jane", "--yes", "--dir", "state"),
    )
    assert messages(app) == ["cannot bill omar@example.com", NOTE] and b"jane" not in stored(app)


def test_search_shows_progress_and_plain_text_on_a_terminal(app):
    app.run('configure(CONFIG); log.info("jane \\x1b[2J [bold]x[/]")')
    ours, theirs = pty.openpty()
    words = "-m", "telemetry_core", "search", "jane", "--dir", app.directory
    process = app.spawn(*words, stdout=theirs, stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    screen = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            screen += chunk
    assert process.wait() == 0 and b"Searching" in screen and rb"jane \x1b[2J [bold]x[/]" in screen


def test_the_commands_are_mounted(app):
    source = """
        import argparse
        from telemetry_core.cli import mount
        configure(CONFIG)
        log.info("started", by="jane")
        parser = argparse.ArgumentParser()
        mount(parser.add_subparsers(), "logs")
        parser.parse_args()
    """
    jane, _ = app.run(TWO_PEOPLE).stdout.split()
    assert "cannot bill Jane" in app.run(source, "logs", "export", jane, "-o", "out.jsonl").stdout
    assert "4 log lines" in app.run(source, "logs", "search", "jane").stderr
    assert "Erased 5." in app.run(source, "logs", "erase", "jane", "--yes").stdout
    assert b"jane" not in stored(app) and b"omar" in stored(app)
