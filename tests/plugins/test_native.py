"""Real crashes of real processes, and what the next start makes of them."""

import json
import shutil
import signal
from datetime import UTC, datetime

import pytest

from support import ROOT
from support.app import finish

CODEC = """
import ctypes, os

class Codec:
    def décode(self, how):
        if how == "read":
            ctypes.string_at(0)
        if how == "write":
            ctypes.memset(0, 0, 1)
        if how == "read again":
            ctypes.string_at(0)
        if how == "abort":
            os.abort()
"""
MAIN = """
import faulthandler, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def crash(how="read"):
    from shop.codec import Codec
    Codec().décode(how)
exec(os.environ.get("BEFORE", ""))
telemetry = configure(CONFIG)
exec(os.environ.get("THEN", ""))
"""
SEGV = -signal.SIGSEGV


class Shop:
    """One unchanging program, which is told by its environment what to do."""

    def __init__(self, app):
        self.app = app
        app.write("shop/__init__.py", "")
        app.write("shop/codec.py", CODEC)
        app.run(MAIN, env={"BEFORE": "sys.exit()"})

    def start(self, then="", before="", **env):
        return self.app.spawn("main.py", env={"THEN": then, "BEFORE": before, **env})

    def run(self, then="", status=0, **options):
        return finish(self.start(then, **options), status)

    def crash(self, how="read", **options):
        return self.run(f"crash({how!r})", -signal.SIGABRT if how == "abort" else SEGV, **options)

    @property
    def files(self):
        return sorted(self.app.directory.glob("native/*"))


@pytest.fixture
def shop(app, server):
    app.send_to(server.dsn, enable=["sentry", "native"], packages=["shop", "__main__"], version="1.0")
    return Shop(app)


def frames_of(event):
    return event["exception"]["values"][-1]["stacktrace"]["frames"]


def frame_of(event, function="Codec.décode"):
    return next(frame for frame in frames_of(event) if frame["function"] == function)


@pytest.mark.parametrize(("how", "name", "line"), [("read", "SIGSEGV", 7), ("abort", "SIGABRT", 13)])
def test_a_crash_is_reported_once_with_its_signal_and_frames(shop, app, server, how, name, line):
    assert shop.crash(how).stderr == ""
    assert [shop.run().stderr, shop.run().stderr] == ["", ""]
    (event,), (record,) = server.events, app.records
    exception = event["exception"]["values"][0]
    assert (exception["type"], exception["value"]) == ("FatalSignal", f"killed by {name}")
    assert event["tags"]["signal"] == name
    assert (event["level"], exception["mechanism"]["handled"]) == ("fatal", False)
    functions = [frame["function"] for frame in frames_of(event)]
    assert functions[:4] == ["<module>", "<other>", "crash", "Codec.décode"]
    assert (frame_of(event)["lineno"], frame_of(event)["module"]) == (line, "shop.codec")
    assert frame_of(event)["context_line"] in ("ctypes.string_at(0)", "os.abort()")
    assert record["id"] == event["event_id"]
    assert str(app.root).encode() not in server.received
    shown = app.cli("show", record["id"], "--config", app.write_config()).stdout
    assert "Fatal Python error" in shown
    assert f'File "{app.root}/shop/codec.py", line {line} in d' in record["exception"]["notes"][0]


def test_it_belongs_to_the_run_that_crashed(shop, app, server):
    process = shop.start("log.error('before'); crash()")
    finish(process, SEGV)
    crashed = datetime.fromtimestamp(shop.files[0].stat().st_mtime, UTC)
    app.config |= {"version": "2.0", "environment": "staging"}
    shop.run("log.error('after')")
    before, crash, after = app.records
    assert (crash["version"], crash["session_id"], crash["pid"]) == ("1.0", before["session_id"], process.pid)
    assert (after["version"], after["safe"]["version"]) == ("2.0", "2.0")
    event = next(event for event in server.events if event["event_id"] == crash["id"])
    assert (event["release"], event["environment"]) == ("app@1.0", "production")
    assert event["tags"]["session_id"] == before["session_id"]
    assert datetime.fromisoformat(event["timestamp"]) == crashed


def test_distinct_crashes_are_distinct_issues(shop, app):
    for how in ("read", "read", "write", "read again", "abort"):
        shop.crash(how)
    shop.run()
    prints = [record["fingerprint"] for record in app.records]
    assert (len(prints), len(set(prints)), prints[0]) == (5, 4, prints[1])


def test_processes_that_start_together_report_each_crash_once_and_spare_the_living(shop, app):
    wait = "print(flush=True); input()"
    living = [shop.start(f"{wait}; crash()") for _ in range(4)]
    for process in living:
        process.stdout.readline()
    survivor = living.pop()
    for process in living:
        process.communicate("\n")
    starters = [shop.start(before=wait) for _ in range(4)]
    for process in starters:
        process.stdout.readline()
    for process in starters:
        print(file=process.stdin, flush=True)
    assert [finish(process).stderr for process in starters] == [""] * 4
    assert sorted(record["pid"] for record in app.records) == sorted(process.pid for process in living)
    survivor.communicate("\n")
    shop.run()
    assert [record["pid"] for record in app.records[3:]] == [survivor.pid]


@pytest.mark.parametrize(
    "claim",
    [
        "'/home/jane/x.py', 'jane', 1",
        "path, 'jane', 1",
        "path, 'décode', 31337000",
        "'/home/jane/shop/codec.py', 'décode', 7",
        "'jane\\nFatal Python error: jane', 'x\\n  File \"jane\", line 1 in jane', 1",
    ],
)
def test_nothing_that_the_dump_says_leaves(shop, app, server, claim):
    app.config["safe_fields"] = ["dump", "notes"]
    shop.run(
        f"""
import shop.codec
path = shop.codec.__file__
file, name, line = {claim}
code = (lambda: crash()).__code__
exec(code.replace(co_filename=file, co_name=name, co_qualname=name, co_firstlineno=line))
""",
        SEGV,
    )
    shop.run()
    (event,), (record,) = server.events, app.records
    assert "jane" in json.dumps(record) or "31337000" in json.dumps(record)
    assert (b"jane" in server.received, b"31337000" in server.received) == (False, False)
    functions = [frame["function"] for frame in frames_of(event)]
    assert functions == ["<module>", "<other>", "crash", "Codec.décode", "string_at"]


def test_a_module_that_the_crashed_run_wrote_is_not_trusted(shop, app, server):
    write = "time.sleep(0.05); open('shop/made.py', 'w').write('def jane(then): then()')"
    shop.run(f"{write}; import shop.made; shop.made.jane(crash)", SEGV)
    shop.run()
    assert frame_of(server.events[0])["lineno"] == 7
    assert (b"jane" in app.lines[0], b"jane" in server.received) == (True, False)


@pytest.mark.parametrize("change", ["edited", "new version", "moved"])
def test_code_that_has_changed_keeps_its_names_and_shows_no_statement(shop, app, server, change):
    shop.crash()
    before = ""
    if change == "edited":
        app.write("shop/codec.py", CODEC.replace("ctypes.string_at(0)", "innocent()"))
    elif change == "new version":
        app.config["version"] = "2.0"
    else:
        (app.root / "new").mkdir()
        (app.root / "shop").rename(app.root / "new/shop")
        before = "sys.path.append(os.path.abspath('new'))"
    shop.run(before=before)
    frame = frame_of(server.events[0])
    assert (frame["module"], frame["lineno"], frame.get("context_line")) == ("shop.codec", 0, None)
    assert b"innocent" not in server.received


GRANT, DENY = "telemetry.consent.grant()", "telemetry.consent.deny()"


@pytest.mark.parametrize(
    ("before_the_crash", "afterwards", "is_sent"),
    [
        ("pass", "pass", False),
        ("pass", GRANT, True),
        (GRANT, "pass", True),
        (f"{GRANT}; {DENY}", GRANT, False),
        (f"{DENY}; {GRANT}; time.sleep(0.05)", "pass", True),
        (GRANT, DENY, False),
    ],
)
def test_the_users_answer_at_the_time_counts(shop, app, server, before_the_crash, afterwards, is_sent):
    app.config["remote"] = "ask"
    shop.run(f"{before_the_crash}; crash()", SEGV)
    shop.run(afterwards, before="CONFIG['enable'].remove('native')")
    shop.run()
    assert (app.messages, len(server.events)) == (["native crash"], is_sent)


@pytest.mark.parametrize("refusal", [{"DO_NOT_TRACK": "1"}, {"before": "CONFIG['remote'] = False"}])
@pytest.mark.parametrize("when", ["crash", "next start"])
def test_a_crash_stays_local_if_either_run_may_not_send(shop, app, server, refusal, when):
    shop.crash(**refusal if when == "crash" else {})
    shop.run(**refusal if when == "next start" else {})
    shop.run("log.error('control')")
    assert app.messages == ["native crash", "control"]
    assert [event["event_id"] for event in server.events] == [app.records[1]["id"]]


@pytest.mark.parametrize(
    "options",
    [
        {"PYTHONFAULTHANDLER": "1", "then": "crash()"},
        {"before": "faulthandler.enable()", "then": "telemetry.close(); crash()"},
        {"then": "faulthandler.enable(); telemetry.close(); crash()"},
        {"then": "faulthandler.enable(); configure(CONFIG); crash()"},
    ],
)
def test_the_programs_own_faulthandler_is_left_alone(shop, app, options):
    assert "Fatal Python error: Segmentation fault" in shop.run(status=SEGV, **options).stderr
    shop.run()
    assert app.records == []


@pytest.mark.parametrize(
    "then",
    [
        "configure(CONFIG); crash()",
        "try: configure(CONFIG, plugins=[type('P', (), {'telemetry_start': hookimpl(lambda _: 1 / 0)})()])\n"
        "except Exception: crash()",
        "thread = threading.Thread(target=crash); thread.start(); thread.join()",
        "import atexit; atexit.register(crash)",
        "from shop.codec import Codec\nclass Late:\n def __del__(self, c=Codec()): c.décode('read')\n"
        "late = Late()",
    ],
    ids=["reconfigured", "failed to reconfigure", "thread", "exit handler", "shutdown"],
)
def test_a_crash_is_caught_wherever_it_happens(shop, server, then):
    shop.run(then, SEGV)
    shop.run()
    assert [frame_of(event)["lineno"] for event in server.events] == [7]


def test_a_forked_childs_crash_is_its_own_and_is_reported_while_the_parent_lives(shop, app):
    parent = shop.start("os.fork() or crash(); print(os.wait()[0], flush=True); input(); crash('abort')")
    child = int(parent.stdout.readline())
    shop.run()
    parent.communicate("\n")
    shop.run()
    seen = [(record["pid"], record["exception"]["facts"]["signal"]) for record in app.records]
    assert seen == [(child, "SIGSEGV"), (parent.pid, "SIGABRT")]


def test_no_files_pile_up_and_other_endings_are_no_crashes(shop, app):
    shop.run("for _ in range(20): os.wait() if os.fork() else os._exit(0)")
    assert len(shop.files) == 2
    shop.run("os.kill(os.getpid(), 9)", -9)
    survived = "signal.signal(signal.SIGFPE, lambda *_: None)"
    shop.run("signal.raise_signal(signal.SIGFPE)", before=survived)
    assert len(shop.files) == 1
    assert shop.run("telemetry.close(); print(faulthandler.is_enabled())").stdout == "False\n"
    assert (shop.files, app.records) == ([], [])


def test_a_daemons_own_files_do_not_get_the_dump(shop, app):
    shop.run("os.closerange(3, 2000); own = [open(f'own{n}', 'w') for n in range(20)]; crash()", SEGV)
    assert [file.read_text() for file in app.root.glob("own*")] == [""] * 20


def test_only_a_start_after_a_crash_loads_the_splitter(shop):
    ask = "print('telemetry_plugins.splitter' in sys.modules)"
    assert [shop.run(ask).stdout, shop.run(ask).stdout] == ["False\n"] * 2
    shop.crash()
    assert shop.run(ask).stdout == "True\n"


def test_it_is_off_by_default(app):
    assert (
        app.run("import faulthandler; configure(CONFIG); print(faulthandler.is_enabled())").stdout
        == "False\n"
    )


def test_telemetry_run_reports_it_and_other_commands_leave_it(shop, app, server):
    script = app.write("tool.py", "from shop.codec import Codec\nCodec().décode(input())")
    config = app.write_config()
    app.spawn("-m", "telemetry_core", "run", "--config", config, script).communicate("read\n")
    app.cli("flush", "--config", config)
    assert app.records == []
    app.spawn("-m", "telemetry_core", "run", "--config", config, script).communicate("fine\n")
    assert [frame["function"] for frame in frames_of(server.events[0]) if frame["in_app"]] == [
        "<module>",
        "Codec.décode",
    ]


def test_without_the_splitter_only_the_signal_leaves(shop, app, server):
    app.config["disable"] = ["splitter"]
    shop.crash()
    shop.run()
    assert (server.events[0]["tags"]["signal"], b"codec" in server.received) == ("SIGSEGV", False)


def test_a_damaged_file_is_told_of_and_a_newer_format_is_left(shop, app, server):
    shop.crash()
    (file,) = shop.files
    newer = shutil.copy(file, file.with_name("other.v2.crash"))
    file.write_bytes(file.read_bytes().replace(b'"session_id": "', b'"session_id": "jane'))
    assert "damaged" in shop.run("telemetry.close()").stderr
    assert (shop.files, server.events) == ([newer], [])


def test_a_directory_that_cannot_be_written_does_not_stop_the_app(shop, app):
    app.write("state/native", "a file")
    assert "native crashes will not be reported" in shop.run().stderr


def test_format_version_1_is_read(shop, app):
    shutil.copytree(ROOT / "tests/formats/v1/native", app.directory / "native")
    shop.run()
    (record,) = app.records
    assert (record["version"], record["exception"]["facts"]) == ("0.9", {"signal": "SIGSEGV"})
    assert [frame["function"] for frame in record["exception"]["frames"]] == ["<module>", "decode"]
