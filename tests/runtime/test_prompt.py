"""The consent prompt in a terminal, sending once, and views that hold all that is sent."""

import json
import os
import pty
import re
import select
import signal
import termios

import msgspec
import pytest

from support.app import PRELUDE, finish
from support.server import Server, free_port
from telemetry_core import __version__
from telemetry_core._cli.terminal import sent_view
from telemetry_core.sinks import SafeEvent

ASK = "print(configure(CONFIG).consent.ask())"
ON_A_TERMINAL = """if True:
    import fcntl, os, signal, sys, termios
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""


class Terminal:
    """A program whose stdin and stderr are a terminal of 80 by 24."""

    def __init__(self, app, source, *args, env=None):
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 80))
        script = app.write("asking.py", PRELUDE + source)
        streams = {"stdin": theirs, "stderr": theirs}
        self._process = app.spawn(
            "-c", ON_A_TERMINAL, script, *args, env=env, start_new_session=True, **streams
        )
        os.close(theirs)

    def read(self, until=b"decide later: "):
        """Up to the question, or to the program's end."""
        shown = b""
        while until not in shown:
            assert select.select([self._ours], [], [], 60)[0], shown
            try:
                chunk = os.read(self._ours, 65536)
            except OSError:
                break
            if not chunk:
                break
            shown += chunk
        return shown.decode().replace("\r\n", "\n")

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def end(self, keys="\n", status=0):
        if keys:
            self.type(keys)
        result = finish(self._process, status)
        os.close(self._ours)
        return result.stdout


@pytest.fixture(autouse=True)
def _asking(app, server):
    app.send_to(server.dsn, remote="ask")


def fail(app, *messages):
    app.run("configure(CONFIG)\n" + "".join(f"log.error({message!r})\n" for message in messages))


def sent(server):
    return sorted(event["logentry"]["formatted"] for event in server.events)


@pytest.mark.parametrize("bugs", [1, 10, 200])
def test_the_prompt_fits_a_screen_and_counts_every_error(app, server, bugs):
    others = "".join(f"log.error('bug {n} {'long words ' * 20}')\n" for n in range(1, bugs))
    app.run(f"configure(CONFIG)\nfor _ in range(30): log.error('a storm')\n{others}")
    terminal = Terminal(app, ASK)
    screen = terminal.read()
    assert terminal.end() == "undecided\n" and not server.requests
    lines = screen.splitlines()
    assert len(lines) < 24 and max(map(len, lines)) < 80
    assert lines[0] == f"app has {bugs + 10} error reports ({bugs + 29} with repeats) for {server.url}."
    counts = [int(count) for count in re.findall(r"(?m)^ *(\d+) x ", screen)]
    assert "30 x a storm" in screen and sum(counts) == 29 + bugs
    assert (len(counts) == bugs) == (bugs < 200)


def ask_with_a_sink_for(destination):
    return f"""if True:
        class Own:
            name, destination = "own", {destination!r}
            def send(self, events): pass
            @hookimpl
            def telemetry_remote_sinks(self): return [self]
        consent = configure(CONFIG, plugins=[Own()]).consent
        log.error("it broke")
        consent.ask()
    """


def test_every_server_is_named_without_its_keys(app, server):
    with Server() as collector:
        endpoint = collector.url.replace("://", "://SECRET:SECRET@") + "/SECRET?key=SECRET"
        otel = {"endpoint": endpoint, "headers": {"authorization": "https://SECRET"}}
        dsn = server.url.replace("://", "://SECRET:SECRET@") + "/SECRET/1"
        app.config |= {"enable": ["sentry", "otel"], "plugins": {"sentry": {"dsn": dsn}, "otel": otel}}
        terminal = Terminal(app, ask_with_a_sink_for("team:SECRET"), env={"PAGER": "cat"})
        screen = terminal.read()
        terminal.type("v\n")
        for text in screen, terminal.read():
            assert server.url in text and collector.url in text and "(own)" in text and "SECRET" not in text
        terminal.end("o\n")
        assert b"it broke" in server.received and b"it broke" in collector.received


@pytest.mark.parametrize("login", ["ann:1234/x", "ann:1234?x", "ann:1234#x", "ann1234/x", "ann1234?x"])
def test_no_part_of_an_unescaped_login_passes_for_the_server(app, login):
    url = f"http://{login}@127.0.0.1"
    app.config["plugins"]["otel"] = {"endpoint": url}
    terminal = Terminal(app, ask_with_a_sink_for(url))
    screen = terminal.read()
    terminal.end()
    assert "(own)" in screen and "//ann" not in screen
    assert '"endpoint": "***"' in app.cli("doctor", "--config", app.write_config()).stdout


def test_the_server_of_a_sentry_sdk_client_is_named(app, server):
    app.config |= {"enable": ["sentry_sdk"], "plugins": {}}
    start = f"import sentry_sdk\ntelemetry = configure(CONFIG)\nsentry_sdk.init({server.dsn!r})\n"
    app.run(start + "sentry_sdk.capture_message('it broke')")
    for action in "show", "once":  # the command has no client, and must not say that nothing waits
        assert "1 report waiting" in app.cli("consent", action, "--config", app.write_config()).stdout
    terminal = Terminal(app, start + "telemetry.consent.ask()")
    screen = terminal.read()
    assert f"for {server.url}." in screen and "key" not in screen and not server.requests
    terminal.end("o\n")
    assert [request.event["logentry"]["formatted"] for request in server.requests] == ["it broke"]


def test_once_sends_what_was_shown_and_nothing_that_came_later(app, server):
    storm = "configure(CONFIG)\nfor _ in range(15): log.error('a storm')"
    app.run(storm)
    terminal = Terminal(app, ASK + "\nlog.error('afterwards')")
    assert "15 x a storm" in terminal.read()
    app.run(storm)
    fail(app, "meanwhile")
    assert terminal.end("once\n") == "undecided\n"
    app.run("assert configure(CONFIG).flush()")
    assert set(sent(server)) == {"a storm"} and server.occurrences == 15
    terminal = Terminal(app, ASK)
    screen = terminal.read()
    assert all(line in screen for line in ("15 x a storm", "1 x meanwhile", "1 x afterwards"))
    terminal.end()
    assert not list(app.directory.glob("outbox/*/*/agreed.v1/*"))


@pytest.mark.parametrize("then_denies", [False, True])
def test_once_outlasts_an_outage_but_not_a_no(app, then_denies):
    port = free_port()
    app.send_to(f"http://key@127.0.0.1:{port}/1")
    app.run("""
        consent = configure(CONFIG).consent
        log.error("shown")
        events = consent.waiting()
        log.error("later")
        consent.grant_once(events)
        assert [event.message for event in consent.waiting()] == ["later"]
    """)
    if then_denies:
        app.run("configure(CONFIG).consent.deny()")
    with Server(port) as server:
        fail(app, "next run")
        assert sent(server) == ([] if then_denies else ["shown"])


def test_the_command_sends_once_what_it_has_shown(app, server):
    config = app.write_config()
    fail(app, "first")
    assert "first" in app.cli("consent", "show", "--config", config).stdout
    fail(app, "second")
    said = app.cli("consent", "once", "--config", config).stdout
    assert sent(server) == ["first"] and "second" not in said and "Not sent: 1 report" in said
    said = app.cli("consent", "once", "--config", config).stdout
    assert sent(server) == ["first", "second"] and "1 x second" in said and server.url in said
    fail(app, "third")
    assert len(server.requests) == 2 and len(app.outbox) == 1


@pytest.mark.parametrize("pager", ["cat", "no-such-pager", "false", "'"])
def test_text_stays_text_in_the_prompt_and_in_the_full_view(app, pager):
    app.run(r"configure(CONFIG); log.error('wipe\x1b[2J\x9b\r\n   9 x ' + '', plan=Safe('pro\x1b]0;\u202e'))")
    terminal = Terminal(app, ASK, env={"PAGER": pager})
    screen = terminal.read()
    terminal.type("v\n")
    full = terminal.read()
    assert terminal.end() == "undecided\n"
    assert r"wipe\x1b[2J" in screen and len(re.findall(r"(?m)^ *\d+ x ", screen)) == 1
    assert r"plan = pro\x1b]0;\u202e" in full and app.records[0]["id"] in full
    assert (screen + full).replace("\n", "").isprintable()


@pytest.mark.parametrize("typed", ["y", "a", "n"])
def test_what_was_typed_before_the_question_is_no_answer(app, server, typed):
    fail(app, "it broke")
    terminal = Terminal(app, f"import select\nselect.select([0], [], [])\n{ASK}\nprint(input())")
    assert terminal.end(f"{typed}\n") == f"undecided\n{typed}\n"
    assert not server.requests and len(app.outbox) == 1


def test_ctrl_c_in_the_pager_stops_the_program(app, server):
    fail(app, "it broke")
    terminal = Terminal(app, ASK, env={"PAGER": "cat - /dev/tty"})
    terminal.read()
    terminal.type("v\n")
    terminal.read(until=b"Report 1 of 1")
    assert terminal.end("\x03", -signal.SIGINT) == "" and not server.requests


HOSTS = {
    "click": "import click\napp = click.Group(callback=ask)\nmount(app, 'logs')\n"
    "app.command('work')(click.argument('what')(lambda what: None))\napp()",
    "typer": "import typer\napp = typer.Typer(callback=ask)\nmount(app, 'logs')\n"
    "app.command('work')(lambda what: None)\napp()",
    "argparse": "import argparse\napp = argparse.ArgumentParser()\nsub = app.add_subparsers()\n"
    "mount(sub, 'logs')\nsub.add_parser('work').add_argument('what')\nask()\napp.parse_args()",
}


@pytest.mark.parametrize("host", HOSTS)
def test_the_prompt_stays_out_of_the_mounted_commands(app, host):
    fail(app, "it broke")
    start = "from telemetry_core.cli import mount\nconsent = configure(CONFIG).consent\n"
    source = start + "def ask(): consent.ask()\n" + HOSTS[host]
    terminal = Terminal(app, source, "logs", "consent", "show")
    assert terminal.read() == "" and "it broke" in terminal.end("")
    for words in ("work", "logs"), ("logs", "consent"):  # the second asks by itself, and only once
        terminal = Terminal(app, source, *words)
        assert "1 x it broke" in terminal.read()
        terminal.type("\n")
        assert "it broke" not in terminal.read()
        terminal.end("")


def leaves(data):
    if isinstance(data, dict):
        data = list(data.values())
    if isinstance(data, list):
        return [leaf for item in data for leaf in leaves(item)]
    return [data]


def test_the_views_hold_all_that_the_server_receives(app, server):
    app.config |= {"version": "1.2.3", "installation_id": True, "variables": "shapes"}
    app.config |= {"tags": {"tier": "gold"}, "max_repeats_per_minute": 1}
    app.run("""
        import json, logging
        configure(CONFIG)
        def load(path):
            try:
                open(path)
            except OSError as error:
                raise ExceptionGroup("several", [KeyError(path), ValueError("too late")]) from error
        log.warning("opening", tries=Safe(7))
        for _ in range(4):
            with boundary("import"):
                load("missing")
        with boundary("parse"):
            json.loads("{")
        logging.getLogger("shop.billing").error("no luck", stack_info=True)
        log.error("no plan", plan=Safe("pro"))
    """)
    config = app.write_config()
    heading, *reports = app.cli("consent", "show", "--config", config).stdout.split("--- Report ")
    app.cli("consent", "once", "--config", config)
    assert len(server.events) == len(reports) == 5 and __version__ in heading
    # What Sentry's format adds to every event, whatever the event holds.
    of_the_format = {"python", "Python", "telemetry-core", __version__, "0.0.0.0", "log", "true", ""}
    of_the_format |= {"generic", "chained", "__cause__", "__context__", "exceptions[0]", "exceptions[1]"}
    for event in server.events:
        (report,) = (text for text in reports if event["event_id"] in text)
        record = app.cli("show", event["event_id"], "--config", config, env={"COLUMNS": "80"}).stdout
        assert f"id = {event['event_id']}" in record
        repeats = event["contexts"].pop("repeats", None)
        assert repeats is None or f"folded = {repeats['count']}" in report
        for value in event.get("exception", {}).get("values", ()):
            del value["mechanism"]["exception_id"]
            value["mechanism"].pop("parent_id", None)
            if value["mechanism"].get("is_exception_group"):  # its title repeats its members' types
                value["value"] = re.findall(r"\w+", value["value"])
        event["release"] = event["release"].split("@")
        received = {str(leaf) for leaf in leaves(event) if not isinstance(leaf, bool)} - of_the_format
        for view in report, record.partition("\nSafe form\n")[2]:
            assert [text for text in received if text not in view] == []
    assert b"open(path)" in server.received and server.events[0]["user"]["id"]


def filled(kind, texts, depth=0):
    """Plain data of that type with a text of its own in every place, and a later version's key."""
    types = msgspec.inspect
    if isinstance(kind, types.UnionType):
        return filled(next(t for t in kind.types if not isinstance(t, types.NoneType)), texts, depth)
    if isinstance(kind, types.VarTupleType):
        return [filled(kind.item_type, texts, depth)]
    if isinstance(kind, types.DictType):
        return {filled(kind.key_type, texts): filled(kind.value_type, texts)}
    if isinstance(kind, types.StructType):
        fields = [field for field in kind.fields if depth < 2 or field.required]
        data = {field.name: filled(field.type, texts, depth + 1) for field in fields}
        return data | {"added_later": [filled(types.StrType(), texts)]}
    if isinstance(kind, types.BoolType):
        return False
    texts.append(70_000 + len(texts) if isinstance(kind, types.IntType) else f"<text {len(texts)}>")
    return texts[-1]


def test_no_field_of_a_safe_event_can_be_left_out():
    texts = []
    safe = filled(msgspec.inspect.type_info(SafeEvent), texts)
    view = sent_view(safe).plain
    assert view != json.dumps(safe) and len(texts) > 60
    assert [text for text in texts if str(text) not in view] == []
