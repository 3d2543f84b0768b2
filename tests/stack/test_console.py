"""The `console` plugin."""

import json
import os
import re
import sys

import pytest

from support.app import finish

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork, signals or a terminal")
DROPPED = 'print(telemetry.stats()["console"].dropped, file=sys.stderr)'


def enable(app, **options):
    options = {"format": "json", "stream": "stdout"} | options
    app.config |= {"enable": ["console"], "plugins": {"console": options}}


def test_json_is_the_logs_own_lines_from_the_chosen_level(app):
    enable(app, level="warning", stream="stderr")
    done = app.run("""
        configure(CONFIG)
        log.info("too low")
        log.warning("no caf\\u00e9", who="jane")
        log.error("failed", exc=KeyError("a"))
    """)
    assert (done.stdout, len(app.lines)) == ("", 3)
    assert done.stderr.encode().splitlines() == app.lines[1:]


def test_a_stdout_that_is_redirected_into_logging_is_left_alone(app):
    enable(app)
    done = app.run("""
        import logging, types
        sys.stdout = types.SimpleNamespace(write=logging.error, flush=lambda: None)
        configure(CONFIG)
        log.error("once")
    """)
    assert [json.loads(line)["message"] for line in done.stdout.splitlines()] == app.messages == ["once"]


@posix
def test_long_lines_of_forked_processes_stay_whole_and_name_their_process(app):
    enable(app)
    app.config["disable"] = ["jsonl"]
    done = app.run("""
        configure(CONFIG)
        log.info("before")
        for _ in range(4):
            if os.fork() == 0:
                for _ in range(20):
                    log.info("x" * 200_000, me=os.getpid())
                    log.info("short", me=os.getpid())
                os._exit(0)
        for _ in range(4):
            os.wait()
    """)
    before, *records = map(json.loads, done.stdout.splitlines())
    assert (before["message"], len(records)) == ("before", 160)
    assert all(record["pid"] == record["fields"]["me"] for record in records)


@posix
@pytest.mark.parametrize("sigpipe", ["SIG_IGN", "SIG_DFL"])
def test_a_closed_pipe_costs_only_the_consoles_lines(app, sigpipe):
    enable(app)
    reader, writer = os.pipe()
    os.close(reader)
    source = f"""
        signal.signal(signal.SIGPIPE, signal.{sigpipe})
        telemetry = configure(CONFIG)
        log.error("one")
        log.error("two")
        {DROPPED}
    """
    done = app.run(source, stdout=writer)
    os.close(writer)
    assert "2" in done.stderr.splitlines()
    assert {"one", "two"} <= set(app.messages)


@posix
def test_a_reader_that_stalls_does_not_hang_the_host_and_gets_whole_lines_afterwards(app):
    enable(app)
    source = f"""
        telemetry = configure(CONFIG)
        for _ in range(3):
            log.info("x" * 900_000, more="x" * 900_000)
        {DROPPED}
        input()
        log.info("after")
    """
    process = app.start(source)
    assert "3\n" in iter(process.stderr.readline, "")
    assert os.read(process.stdout.fileno(), 2**21).startswith(b'{"v":1')
    process.stdin.write("\n")
    end_of_the_torn_line, *lines = finish(process).stdout.splitlines()
    assert end_of_the_torn_line == ""
    assert "after" in [json.loads(line)["message"] for line in lines]


def test_pretty_shows_the_event_with_its_chain(app):
    enable(app, format="pretty")
    done = app.run("""
        configure(CONFIG)
        log.info("starting", port=80, who="jane doe")
        def count(n):
            return count(n - 1) if n else int("many")
        try:
            try:
                count(2)
            except ValueError as error:
                raise ExceptionGroup("both", [KeyError("a")]) from error
        except Exception:
            log.exception("import failed")
    """)
    assert re.sub(r"\d\d:\d\d:\d\d\.\d{3} |(?<=\.py):\d+", "", done.stdout).splitlines() == [
        'INFO     starting  port=80 who="jane doe"',
        "ERROR    import failed",
        "    ExceptionGroup: both (1 sub-exception)",
        "      at main.py in <module>",
        "      | 1 of 1: KeyError: 'a'",
        "    caused by ValueError: invalid literal for int() with base 10: 'many'",
        "      at main.py in count (3 times)",
        "      at main.py in <module>",
        f"    id {app.records[1]['id']}",
    ]


@pytest.mark.parametrize("color", [False, True])
def test_in_pretty_a_users_text_stays_text(app, color):
    enable(app, format="pretty", color=color)
    shown = app.run("""
        import logging
        configure(CONFIG)
        text = "a\\x1b[2J\\x9b\\u202e\\x08\\rb\\n12:00:00.000 ERROR forged"
        error = ValueError(text)
        error.add_note(text)
        logging.getLogger(text).error(text, exc_info=error, extra={text: text, "nested": [text]})
    """).stdout
    plain, styles = re.subn(r"\x1b\[[\d;]+m", "", shown)
    assert bool(styles) == color
    assert plain.replace("\n", "").isprintable() and r"a\x1b[2J\x9b\u202e\x08" in plain
    assert all(line.startswith("    ") for line in plain.splitlines()[1:])


@posix
@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_color_unless_it_is_refused(app, no_color):
    enable(app, format="pretty")
    screen, terminal = os.openpty()
    app.run(
        "configure(CONFIG); log.info('hello')", stdout=terminal, env={"NO_COLOR": no_color, "TERM": "xterm"}
    )
    shown = os.read(screen, 1000)
    os.close(screen)
    os.close(terminal)
    assert b"hello" in shown and (b"\x1b[" in shown) == (not no_color)
