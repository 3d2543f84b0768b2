"""A standalone build by Nuitka.

The app, our capturing code and the small plugins are compiled. The rest is embedded as bytecode, which saves
minutes.
"""

import json
from importlib.metadata import packages_distributions

import pytest

from support import ROOT
from support.app import App
from support.freezing import compile_module, compile_with_nuitka
from support.server import Server

FLAGS = [
    "--include-package=telemetry_core",
    "--include-package=telemetry_plugins",
    "--include-package-data=telemetry_core",
    "--include-package-data=telemetry_plugins",
    "--nofollow-import-to=telemetry_plugins._pyinstaller",
]
OURS = ["telemetry_core", "telemetry_plugins"]
DEPENDENCIES = ["sentry_sdk", "urllib3", "certifi", "msgspec", "pluggy", "platformdirs", "typing_extensions"]
AS_BYTECODE = [*DEPENDENCIES, *(f"telemetry_plugins.{name}" for name in ("splitter", "sentry", "otel"))]
AS_BYTECODE += [f"telemetry_core.{name}" for name in ("_local", "_remote", "_privacy", "_runtime", "errors")]
UNUSED = sorted(filter(str.isidentifier, packages_distributions().keys() - {*DEPENDENCIES, *OURS}))
UNUSED += [f"telemetry_core.{name}" for name in ("_cli", "cli", "recovery", "retry", "testing")]
UNUSED += ["sentry_sdk.integrations.*"]

ORDERS = """\
class NoOrder(LookupError): pass
class Orders:
    def load(self, name, step):
        if step == 0:
            raise NoOrder(f"cannot load {name}")
        raise NoOrder(f"cannot find {name}")
"""
MAIN = """\
import importlib, json, logging, os, sys
from shop import orders
from telemetry_core import configure, log

configure(json.loads(os.environ["TEST_CONFIG"]))
data, outside = sys.argv[1:]
sys.path.append(outside)
code = compile(f"def {data}(): raise ValueError\\n{data}()", orders.__file__, "exec")

def attempt(action):
    try:
        action()
    except Exception as error:
        log.error(error)

def made_up():
    setattr(orders, data, type(data, (KeyError,), {"__module__": "shop.orders"}))
    raise getattr(orders, data)

def fail(text):
    raise OverflowError(text)

def check(step):
    if step == 0:
        fail("too low")
    fail("too high")

def complain():
    log.error(f"first {data}")
    log.error(f"second {data}")
    logging.error("third %s", data)
    logging.error("fourth %s", data)

for step in (0, 1):
    attempt(lambda: orders.Orders().load(data, step))
attempt(lambda: json.loads(data))
attempt(lambda: importlib.import_module(os.listdir(outside)[0].removesuffix(".py")))
attempt(lambda: exec(code, vars(orders)))
attempt(made_up)
complain()
for step in (0, 1):
    attempt(lambda: check(step))
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = App(tmp_path_factory.mktemp("project"))
    project.write("shop/__init__.py", "")
    project.write("shop/orders.py", ORDERS)
    savings = [f"--noinclude-custom-mode={name}:bytecode" for name in AS_BYTECODE]
    savings += [f"--nofollow-import-to={name}" for name in UNUSED]
    return compile_with_nuitka(project.write("main.py", MAIN), *FLAGS, *savings)


def run(built, directory, data):
    user = App(directory)
    user.write(f"plugins/{data}_addon.py", f"def {data}(): raise ValueError\n{data}()")
    with Server() as server:
        user.send_to(server.dsn, app="shop", packages=["shop", "__main__"])
        user.python(data, user.root / "plugins", python=built)
    return user, server


@pytest.fixture(scope="module")
def ran(built, tmp_path_factory):
    return run(built, tmp_path_factory.mktemp("user"), "jane_roe")


def failures(server):
    """The type and the innermost frame of each exception, in the order of the script."""
    events = sorted(server.events, key=lambda event: event["timestamp"])
    exceptions = [event["exception"]["values"][-1] for event in events if "exception" in event]
    places = [exception["stacktrace"]["frames"][-1] for exception in exceptions]
    return [
        (exception["type"], place.get("module"), place["function"], place.get("lineno"))
        for exception, place in zip(exceptions, places, strict=True)
    ]


def test_class_module_function_and_line_leave(ran):
    first, second, in_stdlib, *_ = failures(ran[1])
    assert first == ("NoOrder", "shop.orders", "Orders.load", 5)
    assert second == ("NoOrder", "shop.orders", "Orders.load", 6)
    assert in_stdlib[:3] == ("JSONDecodeError", "json.decoder", "JSONDecoder.raw_decode")


def test_each_bug_has_a_fingerprint_of_its_own_whatever_the_data(ran, built, tmp_path):
    fingerprints = {event["fingerprint"][0] for event in ran[1].events}
    assert len(fingerprints) == 12
    _, again = run(built, tmp_path, "john_doe")
    assert {event["fingerprint"][0] for event in again.events} == fingerprints


def test_the_users_data_and_code_stay_on_the_machine(ran):
    user, server = ran
    plugin, executed, made_up = failures(server)[3:6]
    assert (plugin[2], executed[2], made_up[0]) == ("<other>", "<other>", "KeyError")
    assert "jane_roe" in json.dumps(user.records)
    assert b"Orders.load" in server.received
    assert b"jane" not in server.received


def test_the_structlog_plugin_works_compiled_and_hides_its_frame(app):
    source = (ROOT / "plugins/telemetry_plugins/structlog_bridge.py").read_text()
    compile_module(app.write("compiled_plugin.py", source))
    done = app.run("""
        import compiled_plugin, structlog
        from structlog.processors import CallsiteParameterAdder, JSONRenderer
        structlog.configure([CallsiteParameterAdder(), JSONRenderer()])
        configure(CONFIG, plugins=[compiled_plugin])
        def work():
            structlog.get_logger().error("failed")
        work()
    """)
    assert json.loads(done.stdout)["func_name"] == "work"
    assert [record["safe"]["site"]["function"] for record in app.records] == ["work"]
