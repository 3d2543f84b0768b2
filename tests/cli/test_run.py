import json
import signal
import zipfile

import pytest

PROGRAM = """
    import atexit, pickle, sys
    class Thing: pass
    atexit.register(lambda: print(len(pickle.dumps(Thing())) > 0))
    print(__name__, __file__, __package__, sys.argv, sys.path[0])
    def main():
        if "exit" in sys.argv: sys.exit(7)
        if "interrupt" in sys.argv: raise KeyboardInterrupt
        if "crash" in sys.argv: raise ValueError(f"cannot read {sys.argv[-1]}")
    main()
"""


@pytest.fixture
def project(app):
    for name in ("bin/tool.py", "pkg/__main__.py", "pkg/cli.py", "folder/__main__.py"):
        source = app.write(name, PROGRAM)
    app.write("pkg/__init__.py", "")
    with zipfile.ZipFile(app.root / "tool.pyz", "w") as archive:
        archive.write(source, "__main__.py")
    app.write_config()
    return app


TARGETS = [["bin/tool.py"], ["-m", "pkg"], ["-m", "pkg.cli"], ["folder"], ["tool.pyz"]]


@pytest.mark.parametrize("target", TARGETS, ids=" ".join)
def test_a_program_sees_what_python_would_show_it_and_its_crash_is_recorded(project, target):
    command = [*target, "--config", "x", "--help", "-m", "--", "crash", "/home/jane"]
    plain = project.python(*command, status=1)
    ours = project.cli("run", "--config", "telemetry.toml", *command, status=1)
    assert ours.stdout == plain.stdout
    assert "cannot read /home/jane" in ours.stderr
    assert "telemetry_core" not in ours.stderr
    (record,) = project.records
    assert record["exception"]["message"] == "cannot read /home/jane"
    frames = record["safe"]["exception"]["frames"]
    assert [(f["function"], f["in_app"]) for f in frames] == [("<module>", True), ("main", True)]
    assert "jane" not in json.dumps(record["safe"])


@pytest.mark.parametrize(("how", "status"), [("fine", 0), ("exit", 7), ("interrupt", -signal.SIGINT)])
def test_the_exit_status_is_the_programs(project, how, status):
    project.cli("run", "bin/tool.py", how, status=status, env={"TELEMETRY_CONFIG": "telemetry.toml"})
    assert project.records == []


def test_a_syntax_error_is_recorded_under_the_scripts_name(app):
    app.write("broken.py", "def (")
    assert "SyntaxError" in app.cli("run", "broken.py", status=1).stderr
    assert "SyntaxError" in next((app.root / "xdg/broken/logs").iterdir()).read_text()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["missing.py"], "no such file"),
        (["gunicorn", "shop.wsgi"], "or -m MODULE"),
        (["-m", "missing"], "no module named 'missing'"),
        (["--config", "missing.toml", "bin/tool.py"], "missing.toml: cannot read"),
    ],
)
def test_a_wrong_command_gets_a_message_and_no_traceback(project, command, expected):
    done = project.cli("run", *command, status=None)
    assert done.returncode in (1, 2)
    assert expected in done.stderr
    assert "Traceback" not in done.stderr


def test_the_programs_own_modules_outrank_those_that_we_have_loaded(app, server):
    names = ["calendar", "click", "email", "http", "platform", "queue", "random", "token"]
    for name in names:
        app.write(f"bin/{name}.py", "OURS = True")
    app.write("bin/tool.py", f"print(all(__import__(name).OURS for name in {names}))\n1 / 0")
    app.send_to(server.dsn)
    done = app.cli("run", "--config", app.write_config(), "bin/tool.py", status=1)
    assert (done.stdout, len(server.requests), len(app.outbox)) == ("True\n", 1, 0)
    assert ("ZeroDivisionError" in done.stderr, app.records[0]["id"] in done.stderr) == (True, True)


def test_the_version_is_found_beside_the_module(project):
    project.write("pkg-1.2.3.dist-info/METADATA", "Name: pkg\nVersion: 1.2.3\n")
    project.cli("run", "-m", "pkg", "crash", status=1)
    assert json.loads(next((project.root / "xdg/pkg/logs").iterdir()).read_text())["version"] == "1.2.3"
