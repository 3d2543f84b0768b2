"""A name is not proof: of a script, a module, a public package, a logger or a message."""

import json

import pytest

SHOP = """
import json, os
from telemetry_core import configure
def main():
    configure(json.loads(os.environ["TEST_CONFIG"]))
"""
SCRIPT = "import shop\nshop.main()\nraise ValueError('text of the script')"


def distribution(app, root, name, files, version="1", requires="", **more):
    folder = f"{root}/{name}-{version}.dist-info"
    app.write(f"{folder}/METADATA", f"Name: {name}\nVersion: {version}\n{requires}")
    app.write(f"{folder}/RECORD", "".join(f"{file},,\n" for file in files))
    for file, text in more.items():
        app.write(f"{folder}/{file}", text)


@pytest.mark.parametrize(
    ("root", "script", "marker", "is_the_apps"),
    [
        ("project", "project/run.py", None, True),
        ("project/src", "project/run.py", None, True),
        ("project", "project/scripts/run.py", "project/pyproject.toml", True),
        ("home", "home/documents/run.py", None, False),
        ("project", "home/run.py", "project/pyproject.toml", False),
        ("lib/site-packages", "lib/site-packages/run.py", None, False),
    ],
)
def test_a_script_is_the_apps_where_it_lies_in_the_project(app, server, root, script, marker, is_the_apps):
    app.send_to(server.dsn, packages=["shop", "__main__"])
    app.write(f"{root}/shop/__init__.py", SHOP)
    app.write(marker or "nothing", "")
    app.python(app.write(script, SCRIPT), env={"PYTHONPATH": str(app.root / root)}, status=1)
    assert len(server.events) == 1
    assert (b"text of the script" in server.received) is is_the_apps


@pytest.mark.parametrize(
    ("script", "is_the_apps"), [("bin/shop", True), ("bin/other", False), ("lib/a", False)]
)
def test_an_installed_app_has_the_scripts_that_it_installs(app, server, script, is_the_apps):
    app.send_to(server.dsn, packages=["shop", "__main__"])
    app.write("lib/shop/__init__.py", SHOP)
    distribution(app, "lib", "the_shop", ["shop/__init__.py", "../bin/shop"])
    app.python(app.write(script, SCRIPT), env={"PYTHONPATH": str(app.root / "lib")}, status=1)
    assert len(server.events) == 1
    assert (b"text of the script" in server.received) is is_the_apps


MADE_UP = """
import json, os
from telemetry_core import configure, log
config = json.loads(os.environ["TEST_CONFIG"])
del config["app"]
configure(config)
class Declined(Exception): pass
log.error(Declined("the card was declined"))
"""


@pytest.mark.parametrize(
    "run",
    [
        "import runpy; runpy.run_path(PATH, run_name='vexley')",
        "import runpy; runpy.run_path(os.path.dirname(PATH))",
        "from importlib.util import *; spec = spec_from_file_location(PATH.replace('/', '_'), PATH)\n"
        "module = sys.modules[spec.name] = module_from_spec(spec); spec.loader.exec_module(module)",
    ],
)
def test_a_name_made_from_a_path_stays(app, server, run):
    app.send_to(server.dsn)
    path = app.write("vexley/__main__.py", MADE_UP)
    app.run(f"PATH = {str(path)!r}\n{run}")
    assert b"the card was declined" in server.received
    assert b"vexley" not in server.received


def test_runpy_cannot_rename_a_trusted_class(app, server):
    app.send_to(server.dsn, packages=["shop"])
    app.write("shop/__init__.py", "")
    app.write(
        "shop/rule.py",
        "from telemetry_core import log\nclass Declined(Exception): pass\nlog.error(Declined('declined'))",
    )
    app.run(
        "import runpy; configure(CONFIG); runpy.run_module('shop.rule', run_name='vexley', alter_sys=True)"
    )
    assert b"shop.rule" in server.received
    assert b"vexley" not in server.received


@pytest.mark.parametrize(
    ("version", "more", "title"),
    [
        ("2", {}, "a constant text"),
        ("2+acme", {}, "<TEXT>"),
        ("2", {"direct_url.json": json.dumps({"url": "file:///forks/tornado"})}, "<TEXT>"),
        ("2", {"direct_url.json": "{}", "INSTALLER": "conda\n"}, "a constant text"),
    ],
)
@pytest.mark.parametrize("module", ["tornado", "its_dependency"])
def test_a_fork_and_what_it_needs_get_the_strict_rule(app, version, more, title, module):
    app.config["packages"] = ["__main__"]
    app.write(f"site/{module}.py", "TEXT = 'a constant text'\nraise ValueError(TEXT)")
    distribution(app, "site", "tornado", ["tornado.py"], version, "Requires-Dist: its-dependency\n", **more)
    distribution(app, "site", "its_dependency", ["its_dependency.py"])
    app.run(f"sys.path.insert(0, os.path.abspath('site')); configure(CONFIG); import {module}", status=1)
    assert app.records[-1]["safe"]["exception"]["message"] == title


def sent_by(app, server, source):
    app.send_to(server.dsn, packages=["__main__"], remote_level="warning")
    app.run(f"configure(CONFIG)\n{source}\nlog.error('the end')")
    assert b"the end" in server.received
    return server.received


TRACED = """
import logging, sqlite3
class Tracer:
    def __call__(self, text):
        log.warning(text)
class Traced:
    def __init__(self, text):
        log.warning(text)
audit_log = sqlite3.connect(":memory:")
audit_log.set_trace_callback({})
audit_log.execute("PRAGMA key = 'Tr0ub4dor'")
def later():
    run = audit_log.execute
    run("PRAGMA key = 'Tr0ub4dor'")
later()
getattr(audit_log, "execute")("PRAGMA key = 'Tr0ub4dor'")
logger = audit_log
logger.execute("PRAGMA key = 'Tr0ub4dor'")
"""


@pytest.mark.parametrize("callback", ["log.info", "log.warning", "logging.error", "Tracer()", "Traced"])
def test_a_statement_whose_callee_calls_a_logger_is_no_log_call(app, server, callback):
    assert b"Tr0ub4dor" not in sent_by(app, server, TRACED.format(callback))
    assert any("Tr0ub4dor" in message for message in app.messages)


@pytest.mark.parametrize(
    "source",
    [
        "say = log.warning\nsay('written here')",
        "from telemetry_core.log import warning as say\nsay('written here')",
        "def f(bad):\n say = log.error if bad else log.warning\n say('written here')\nf(1)",
        "getattr(log, 'warning')('written here')",
        "import logging\nout = logging.getLogger('a')\ngetattr(out, 'ERROR'.lower())('written here')",
        "def f():\n say = log.error\n return lambda: say('written here')\nf()()",
        "BY_KIND = {'bad': log.error}\ndef f(kind): BY_KIND[kind]('written here')\nf('bad')",
        "from functools import partial\nsay = partial(log.warning, a=1)\ndef f(): say('written here')\nf()",
        "class A:\n def __init__(self): self.to = log.error\n def f(self): self.to('written here')\nA().f()",
    ],
)
def test_a_logger_under_another_name_is_one(app, server, source):
    assert b"written here" in sent_by(app, server, source)


@pytest.mark.parametrize(
    "error",
    [
        "Failed(os.name, account=f'021000021-{os.name}')",
        "Stored('021000021-77', os.name)",
        "HandsOn('021000021-77', os.name)",
        "Bounced('021000021@bank', os.name)",
        "Locked('my account, 021000021', os.name)",
        "subprocess.CalledProcessError(1, 'mysql -p 021000021')",
        "subprocess.TimeoutExpired('mysql -p 021000021', 5)",
        "configparser.NoOptionError('account 021000021', os.name)",
        "urllib.error.HTTPError('https://bank.example/021000021', 500, os.name, {}, None)",
    ],
)
def test_an_argument_that_is_not_the_message_stays(app, server, error):
    source = f"""
import argparse, configparser, subprocess, urllib.error
class Stored(Exception):
    def __init__(self, account, reason):
        self.account = account
class HandsOn(Stored):
    def __init__(self, account, reason):
        super().__init__(account, reason)
class Bounced(Exception):
    def __init__(self, message_id, reason): pass
class Locked(Exception):
    def __init__(self, password_hint, reason): pass
class Failed(Exception):
    def __init__(self, reason, account):
        super().__init__(reason)
with boundary("job"):
    raise {error}
with boundary("job"):
    raise argparse.ArgumentError(None, "written here")
"""
    received = sent_by(app, server, source)
    assert b"written here" in received
    assert b"021000021" not in received


def test_a_base_class_that_is_passed_over_does_not_name_the_arguments(app, server):
    source = """
class Stored(Exception):
    def __init__(self, account): pass
class Failed(Stored):
    def __init__(self):
        Exception.__init__(self, "written here")
with boundary("job"):
    raise Failed()
"""
    assert b"written here" in sent_by(app, server, source)


@pytest.mark.parametrize(
    ("arguments", "sent"),
    [
        ("(43, 126, 21)", "fail((43, 126, 21))"),
        ("[43, 126, 21, 22]", "fail([<*>, <*>, <*>, <*>])"),
        ("[(43, 126), (21, -22)], 7", "fail([(<*>, <*>), (<*>, -<*>)], 7)"),
        ("43, 126, 21, 22, 40, 174", "fail(<*>, <*>, <*>, <*>, <*>, <*>)"),
    ],
)
def test_many_small_numbers_are_blanked(app, arguments, sent):
    app.config["packages"] = ["__main__"]
    app.run(f"configure(CONFIG)\ndef fail(*key): raise ValueError\nfail({arguments})", status=1)
    frames = app.records[0]["safe"]["exception"]["frames"]
    assert frames[0]["statement"] == sent


@pytest.mark.parametrize(
    ("value", "has_a_user"),
    [
        ("4111 1111 1111 1111", False),
        (4111111111111111, False),
        ("7c9e6679-7425-40de-944b-e07fc1f90ae7", True),
    ],
)
def test_only_a_random_id_leaves_as_a_digest(app, value, has_a_user):
    app.config |= {"user_field": "account", "safe_fields": ["account"]}
    app.run(f"configure(CONFIG); log.error('declined', account={value!r})")
    user = app.records[0]["safe"]["user"]
    assert (user is not None, user == value) == (has_a_user, False)
