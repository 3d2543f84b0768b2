"""An uncaught exception is recorded once, whoever owns the hook, and a caught one is not."""

import os
import re
import shutil
import subprocess

import pytest

from support import ROOT, wait_for

FAIL = """
def sync():
    raise ValueError(f"cannot sync {os.environ['WHO']}")
"""
TYPER = "cli = typer.Typer(pretty_exceptions_enable={}); cli.command()(sync); cli()"
RICH = "import rich.traceback; rich.traceback.install()"
OWNERS = {
    "typer, imported before": f"import typer; START; {TYPER.format(True)}",
    "typer, imported after": f"START; import typer; {TYPER.format(True)}",
    "typer, calling our hook": f"START; import typer; {TYPER.format(False)}",
    "rich before": f"{RICH}; START; sync()",
    "rich after": f"START; {RICH}; sync()",
    "rich between": f"START; {RICH}; START; sync()",
    "a hook that exits": "START; sys.excepthook = lambda _, error, __: sys.exit(str(error)); sync()",
    "a hook that fails": "START; sys.excepthook = lambda *_: 1 / 0; sync()",
}


@pytest.fixture
def sending(app, server):
    app.send_to(server.dsn)
    app.env["WHO"] = "jane"
    return app


@pytest.mark.parametrize("under_run", [False, True], ids=["python", "telemetry run"])
@pytest.mark.parametrize("owner", OWNERS)
def test_a_crash_is_sent_once_in_the_same_run(sending, server, owner, under_run):
    if "typer" in owner:
        pytest.importorskip("typer")
    program = FAIL + OWNERS[owner].replace("START", "pass" if under_run else "configure(CONFIG)")
    if under_run:
        script = sending.write("main.py", "import os, sys" + program)
        done = sending.cli("run", "--config", sending.write_config(), script, status=1)
    else:
        done = sending.run(program, status=1)
    assert "cannot sync jane" in done.stderr
    (record,), (event,) = sending.records, server.events
    assert (record["id"], record["level"], record["handled"]) == (event["event_id"], "critical", False)
    assert record["exception"]["frames"][0]["path"].endswith("main.py")
    assert b"cannot sync <*>" in server.received
    assert b"jane" not in server.received


SILENCED = FAIL + "configure(CONFIG); sys.excepthook = lambda *_: None\n"
WAYS_OUT = {
    "finally": "try: sync()\nfinally: print()",
    "with": "with open(__file__): sync()",
    "raise": "try: sync()\nexcept ValueError: raise",
    "raise again": "try: sync()\nexcept ValueError as error: raise error",
    "other except": "try: sync()\nexcept KeyError: pass",
    "except star": "try: sync()\nexcept* KeyError: pass",
    "nested": "with open(__file__):\n try: sync()\n finally: print()",
    "asyncio": "import asyncio\nasync def main(): sync()\nasyncio.run(main())",
    "closed at exit": "import atexit; atexit.register(configure(CONFIG).close)\n"
    "sys.excepthook = lambda *_: None; sync()",
    "with configure": "with configure(CONFIG): sync()",
}


@pytest.mark.parametrize("way", WAYS_OUT)
def test_it_is_found_however_it_leaves_the_script(sending, server, way):
    sending.run(SILENCED + WAYS_OUT[way], status=1)
    assert (sending.messages, len(server.events)) == (["uncaught exception"], 1)


def test_an_apps_hook_may_keep_ours_in_a_class(app):
    source = """
        configure(CONFIG)
        class Dialog:
            previous = threading.excepthook
            def show(self, args): self.previous(args)
        threading.excepthook = Dialog().show
        threading.Thread(target=lambda: 1 / 0).start()
    """
    assert "TypeError" not in app.run(source).stderr
    assert [record["exception"]["type"] for record in app.records] == ["ZeroDivisionError"]


def test_it_does_not_wait_for_a_thread_that_never_ends(sending, server):
    process = sending.start(SILENCED + "threading.Thread(target=threading.Event().wait).start(); sync()")
    wait_for(lambda: sending.lines)
    assert (sending.messages, process.poll()) == (["uncaught exception"], None)


KEEP = "sys.last_type, sys.last_value, sys.last_traceback = sys.exc_info()"
CAUGHT = {
    "pytest": "import pytest; pytest.main(['-q', '-p', 'no:cacheprovider', 'test_it.py'])",
    "console": "import code; code.InteractiveConsole(globals()).push('sync()')",
    "pdb": f"import pdb\ntry: sync()\nexcept ValueError as e: {KEEP}; sys.last_exc = e; pdb.pm()",
    "then an exit": f"try: sync()\nexcept ValueError: {KEEP}; raise SystemExit",
    "generator": f"def steps():\n try: yield sync()\n except ValueError: {KEEP}\nlist(steps())",
}


@pytest.mark.parametrize("catcher", CAUGHT)
def test_what_a_tool_leaves_in_last_value_is_no_crash(sending, catcher):
    sending.write("test_it.py", "def test_it(): raise ValueError")
    proof = "import atexit; atexit.register(lambda: print(type(sys.last_value)))\n"
    done = sending.run(SILENCED + proof + CAUGHT[catcher], stdin=subprocess.DEVNULL)
    assert done.stdout.endswith("<class 'ValueError'>\n")
    assert sending.records == []


def test_a_typo_at_the_prompt_is_no_crash(sending):
    script = sending.write("main.py", f"from telemetry_core import *; configure({sending.config}); {RICH}")
    process = sending.spawn("-i", script)
    assert "NameError" in process.communicate("typo\n", timeout=120)[1]
    assert sending.records == []


@pytest.mark.parametrize(
    "start",
    ["import tkinter; START", "START; import tkinter", "START; START; import tkinter; START"],
)
@pytest.mark.parametrize("own_handler", [False, True])
def test_an_error_in_a_tk_callback_is_sent_once_and_shown_as_before(sending, server, start, own_handler):
    pytest.importorskip("tkinter")
    program = f"""{FAIL}
{start.replace("START", "sys.argv[1:] and configure(CONFIG)")}
root = tkinter.Tcl()
if {own_handler}:
    root.report_callback_exception = lambda cls, error, traceback: print("dialog:", error)
root.after_idle(sync)
root.update()
print(type(tkinter.__loader__), type(tkinter.__spec__.loader))
"""
    plain, ours = sending.run(program), sending.run(program, "configure")
    assert (ours.stdout, ours.stderr) == (plain.stdout, plain.stderr)
    assert [(r["message"], r["handled"]) for r in sending.records] == [
        ("uncaught exception in a Tk callback", False)
    ]
    assert len(server.events) == 1
    assert b"cannot sync <*>" in server.received
    assert b"jane" not in server.received


@pytest.mark.skipif(not (shutil.which("xvfb-run") or os.environ.get("CI")), reason="needs xvfb-run")
def test_a_window_goes_on_after_its_button_has_failed(sending, server):
    program = """
configure(CONFIG)
from tkinter import Tk, ttk
root = Tk()
root.after_idle(root.tk.eval, f"after idle {ttk.Button(root, command=sync)} invoke; after idle destroy .")
root.mainloop()
"""
    sending.run(FAIL + program, prefix=("xvfb-run", "-a"))
    assert (sending.messages, len(server.events)) == (["uncaught exception in a Tk callback"], 1)


def test_tkinter_is_not_imported_for_us_and_close_lets_go_of_it(app):
    pytest.importorskip("tkinter")
    done = app.run("""
        finders = sys.meta_path[:]
        with configure(CONFIG):
            print("tkinter" in sys.modules)
            import tkinter
        print(sys.meta_path == finders, tkinter.Misc._report_exception.__module__)
    """)
    assert done.stdout == "False\nTrue tkinter\n"


@pytest.mark.parametrize("library", ["click", "argparse"])
def test_the_recipe_reports_failures_by_their_cause_and_not_wrong_usage(sending, server, library):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/shipping.md").read_text(), re.M | re.S)
    (recipe,) = (code for code in blocks if f"import {library}" in code and "exc=stop" in code)
    script = sending.write("main.py", recipe)
    sending.write_config()
    sending.python(script, "--help")
    sending.python(script, "--wrong", status=2)
    for port in ("jane", "john", "0"):
        done = sending.python(script, "--port", port, status=1)
        assert ("bad port" in done.stderr, "Traceback" in done.stderr) == (True, False)
        assert f"Error id: {server.events[-1]['event_id']}" in done.stderr
    jane, john, zero = (event["fingerprint"] for event in server.events)
    assert jane == john != zero
    assert b"invalid literal for int()" in server.received
    assert b"jane" not in server.received


@pytest.mark.parametrize("link", ["", "from error", "from None"])
def test_a_logged_exit_is_grouped_by_what_caused_it(app, link):
    app.run(f"""
        configure(CONFIG)
        def load(): return {{}}["key"]
        def save(): return {{}}["key"]
        for step in (load, load, save):
            try:
                try:
                    step()
                except KeyError as error:
                    raise SystemExit(1) {link}
            except SystemExit as stop:
                log.error("failed", exc=stop)
    """)
    first, again, other = (record["fingerprint"] for record in app.records)
    assert first == again != other
