import os
import pty

from support.app import finish

PROGRAM = """\
def load(name):
    try:
        open(name)
    except OSError as error:
        \u00e9 = 1; raise ValueError("[bold red]x[/] \\x1b[2J \\x1b]0;title\\x07") from error
    return name
load("missing")
"""


def on_a_terminal(app, **env):
    ours, theirs = pty.openpty()
    env = {"TERM": "xterm-256color", "NO_COLOR": ""} | env
    finish(app.spawn("-m", "telemetry_core", "run", "job.py", stderr=theirs, env=env), 1)
    output = os.read(ours, 65_536).decode()
    os.close(ours), os.close(theirs)
    return output


def test_the_overview_through_a_pipe(app):
    path = app.write("job.py", PROGRAM)
    text = app.cli("run", "--config", app.write_config(), "job.py", status=1).stderr
    assert text.startswith(f"\nValueError: [bold red]x[/] \\x1b[2J \\x1b]0;title\\x07\n\n  {path}:5:16\n")
    assert "\n    4 |     except OSError as error:\n  > 5 | " in text
    assert f"  at load ({path}:5)\n  at <module> ({path}:7)\n\nCaused by FileNotFoundError" in text
    assert text.endswith(f"Event id: {app.records[0]['id']}\n")
    assert "\x1b" not in text
    assert "Traceback" not in text


def test_colour_on_a_terminal_unless_no_color_is_set(app):
    app.write("job.py", PROGRAM)
    coloured, plain = on_a_terminal(app), on_a_terminal(app, NO_COLOR="1")
    assert "\x1b[1;31mValueError" in coloured
    assert "31m" not in plain
    assert "\x1b[2J" not in coloured
    assert "\x1b]" not in coloured


def test_an_app_turns_it_on_and_unreadable_source_removes_only_the_excerpt(app):
    source = "configure(CONFIG); configure(CONFIG); os.unlink(__file__); 1 / 0"
    assert "Traceback" in app.run(source, status=1).stderr
    app.config["plugins"] = {"crash": {"overview": True}}
    text = app.run(source, status=1).stderr
    assert all(
        part in text
        for part in ("ZeroDivisionError: division by zero", "main.py:5:60", "at <module>", "Event id")
    )
    assert " | " not in text
    assert "Traceback" not in text
