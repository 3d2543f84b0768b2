"""`remote = "ask"`: safe events wait until the user has answered."""

import os
import pty
import signal

import pytest

from support.app import PRELUDE, finish

START = "consent = configure(CONFIG).consent\n"


@pytest.fixture(autouse=True)
def _asking(app, server):
    app.send_to(server.dsn, remote="ask")


def sent(server):
    return [event["logentry"]["formatted"] for event in server.events]


def test_events_wait_and_leave_once_the_user_agrees(app, server):
    first = app.run(
        START + 'log.error(f"first {sys.argv[1]}")\nprint(consent.state, "ssl" in sys.modules)', "jane"
    )
    assert (first.stdout, first.stderr, server.requests) == ("undecided False\n", "", [])
    assert (
        app.run(START + "print([e.message for e in consent.waiting()])\nconsent.grant()").stdout
        == "['first <*>']\n"
    )
    assert app.run(START + 'log.error("second")\nprint(consent.state)').stdout == "granted\n"
    assert sent(server) == ["first <*>", "second"]


def test_a_no_deletes_what_waits_and_is_no_loss(app, server):
    app.config |= {"installation_id": True, "max_repeats_per_minute": 2}
    result = app.run("""
        telemetry = configure(CONFIG)
        for _ in range(5): log.error("a storm")
        print(sum(event.folded or 1 for event in telemetry.consent.waiting()))
        log.error("a storm")
        telemetry.consent.deny()
        log.error("afterwards")
        print(telemetry.consent.waiting(), telemetry.close().ok)
    """)
    assert (result.stdout, result.stderr) == ("5\n[] True\n", "")
    assert len(app.records) == 7 and not app.outbox and not list(app.directory.glob("installation*"))
    app.run(START + 'assert consent.state == "denied"\nconsent.grant()\nlog.error("welcome")')
    assert sent(server) == ["welcome"]


def test_what_was_logged_after_a_no_is_not_even_a_breadcrumb(app, server):
    app.run(
        START + 'consent.deny()\nlog.info("denied")\nconsent.grant()\nlog.info("granted")\nlog.error("x")'
    )
    assert [crumb["message"] for crumb in server.events[0]["breadcrumbs"]["values"]] == ["granted"]


def test_a_running_process_obeys_an_answer_given_elsewhere(app, server):
    running = app.start("""
        telemetry = configure(CONFIG)
        telemetry.consent.grant()
        log.error("before")
        print(telemetry.flush(), flush=True)
        input()
        log.error("after")
    """)
    assert running.stdout.readline() == "True\n"
    app.run(START + "consent.deny()", name="other.py")
    running.stdin.write("\n")
    finish(running)
    assert sent(server) == ["before"] and app.messages == ["before", "after"] and not app.outbox


def test_do_not_track_outranks_a_yes(app, server):
    source = START + 'consent.grant()\nlog.error("x")\nprint(consent.state)'
    assert app.run(source, env={"DO_NOT_TRACK": "1"}).stdout == "denied\n" and not server.requests
    assert app.run(source).stdout == "granted\n" and sent(server) == ["x"]


@pytest.mark.parametrize(
    ("before", "change"),
    [
        ("consent = configure(CONFIG).consent", "consent.deny(); consent.grant()"),
        ('configure(CONFIG | {"remote": False})', 'configure(CONFIG | {"remote": True})'),
        ('configure(CONFIG | {"remote": True, "enable": []}).close', 'configure(CONFIG | {"remote": True})'),
    ],
)
def test_an_error_that_was_never_sent_is_sent_when_logged_again(app, server, before, change):
    app.run(
        f'{before}\nerror = ValueError("no luck")\nlog.error(error)\n{change}\nlog.error("again", exc=error)'
    )
    assert sent(server) == ["again"]


def test_an_answer_that_cannot_be_stored_holds_for_the_run(app, server):
    app.write("file", "")
    app.config["directory"] = "file/state"
    result = app.run(START + "consent.deny()\nprint(consent.state)")
    assert result.stdout == "denied\n" and "holds only for this run" in result.stderr


@pytest.mark.parametrize(
    ("typed", "state"),
    [("a\n", "granted"), ("what\nNo\n", "denied"), ("\n", "undecided"), ("\x04", "undecided")],
)
def test_the_prompt_takes_the_answer(app, server, typed, state):
    ours, theirs = pty.openpty()
    source = """
        import fcntl, termios
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        consent = configure(CONFIG).consent
        log.error(f"cannot greet {sys.argv[1]}")
        print(consent.ask())
    """
    process = app.start(source, "jane", stdin=theirs, stderr=theirs, start_new_session=True)
    os.close(theirs)
    shown = b""
    while b"decide later" not in shown:
        shown += os.read(ours, 4096)
    os.write(ours, typed.encode())
    assert finish(process).stdout == f"{state}\n"
    os.close(ours)
    assert b"cannot greet <*>" in shown and b"jane" not in shown
    assert len(server.events) == (state == "granted")


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["main.py"], -signal.SIGINT),
        (["-m", "telemetry_core", "consent", "--config", "telemetry.toml"], 130),
    ],
)
def test_ctrl_c_at_the_prompt_stops_the_program_and_decides_nothing(app, server, command, status):
    app.run(START + 'log.error("x")')
    app.write_config()
    app.write("main.py", PRELUDE + START + 'consent.ask()\nprint("the command ran")')
    in_terminal = """if True:
        import fcntl, os, signal, sys, termios
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
    """
    ours, theirs = pty.openpty()
    process = app.spawn("-c", in_terminal, *command, stdin=theirs, stderr=theirs, start_new_session=True)
    os.close(theirs)
    shown = b""
    while b"decide later" not in shown:
        shown += os.read(ours, 4096)
    os.write(ours, b"\x03")
    assert finish(process, status).stdout == ""
    os.close(ours)
    assert app.run(START + "print(consent.state, len(consent.waiting()))").stdout == "undecided 1\n"
    assert server.requests == []


def test_there_is_no_prompt_without_a_terminal(app):
    process = app.start(START + 'log.error("x")\nprint(consent.ask(), input())')
    process.stdin.write("y\n")
    result = finish(process)
    assert (result.stdout, result.stderr) == ("undecided y\n", "")
