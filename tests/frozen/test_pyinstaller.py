"""An app that PyInstaller has frozen, with no flag but the one that chooses a single file."""

import json
import shutil

import pytest
from PyInstaller.archive.readers import CArchiveReader

from support.app import App
from support.freezing import freeze
from support.server import Server
from telemetry_core._runtime.plugins import BUILT_IN
from telemetry_plugins._pyinstaller.collecting import hook_for

PROJECT = {
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1.4.2"\ndependencies = ["ledger"]',
    "shop/__init__.py": "",
    "shop/orders.py": """
        class NoOrder(LookupError): pass
        def load(name):
            raise NoOrder(f"cannot load {name}")  # a remark of the author's
    """,
    "sched.py": """
        def fail(): raise ValueError("only named like a standard module")
    """,
    "main.py": """
        import importlib, importlib.util, json, os, sqlite3, sys
        import click, loguru, orjson, sched, ledger, stranger
        from shop import orders
        from telemetry_core import boundary, configure

        class CannotStart(Exception): pass

        if sys.argv[1] == "cli":
            from telemetry_core.cli import main
            del sys.argv[1]
            sys.exit(main())

        configure(json.loads(os.environ["TEST_CONFIG"]))
        data, outside = sys.argv[1:]

        def load_as(name):
            path = os.path.join(outside, *name.split(".")) + ".py"
            spec = importlib.util.spec_from_file_location(name, path)
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)

        with boundary("app"): orders.load(data)
        with boundary("interpreter"): int(data)
        with boundary("extension"): __import__("_struct").pack("b", data)
        with boundary("sqlite"): sqlite3.connect(":memory:").execute(f"select 1 from {data}")
        with boundary("stdlib"): json.loads(data)
        with boundary("public"): click.INT.convert(data, None, None)
        with boundary("compiled library"): orjson.dumps({1: data})
        with boundary("declared"): ledger.fail(data)
        with boundary("undeclared"): stranger.fail(data)
        with boundary("shadow"): sched.fail()
        sys.path.append(outside)
        with boundary("plugin"): importlib.import_module("addon")
        with boundary("named like the app"): load_as("shop.extra")
        with boundary("named like the stdlib"): load_as("this")
        with boundary("dropped in"): importlib.import_module("shop.dropped")
        code = compile(f"def load(): raise ValueError('{data} wrote this')\\nload()", orders.__file__, "exec")
        with boundary("exec"): exec(code, dict(vars(orders)))
        raise CannotStart(f"cannot start {data}")
    """,
}
LIBRARY = """
    WORDS = "words of {0}"
    class Refused(Exception): pass
    def fail(name): raise Refused(f"{0} refuses {{name}}")
"""
PLUGIN = """
    class JaneError(ValueError): pass
    def janes_function(): raise JaneError("jane wrote this")
    janes_function()
"""


@pytest.fixture(scope="module", params=["onedir", "onefile"])
def built(request, tmp_path_factory):
    """The executable, moved away from a project that is then deleted."""
    project = App(tmp_path_factory.mktemp("project"))
    for name, source in PROJECT.items():
        project.write(name, source)
    for name in ("ledger", "stranger"):
        project.write(f"site/{name}.py", LIBRARY.format(name))
        project.write(f"site/{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n")
        project.write(f"site/{name}-1.dist-info/RECORD", f"{name}.py,,\n")
    flags = ["--onefile"] if request.param == "onefile" else []
    program = freeze(project.root / "main.py", *flags, env={"PYTHONPATH": str(project.root / "site")})
    shipped = tmp_path_factory.mktemp("shipped") / "dist"
    shutil.move(project.root / "dist", shipped)
    shutil.rmtree(project.root)
    return shipped / program.relative_to(project.root / "dist")


@pytest.fixture(scope="module")
def ran(built, tmp_path_factory):
    user = App(tmp_path_factory.mktemp("user"))
    for name in ("addon.py", "shop/extra.py", "this.py"):
        user.write(f"plugins/{name}", PLUGIN)
    if (inside := built.parent / "_internal").is_dir():
        App(inside).write("shop/dropped.py", PLUGIN)
    with Server() as server:
        user.send_to(server.dsn, app="shop", packages=["shop", "__main__"])
        user.python("jane", user.root / "plugins", python=built, status=1)
    return user, server


def said(ran, boundary):
    """The type, the message and the frames below the script's, as the server got them."""
    (event,) = (event for event in ran[1].events if event["tags"].get("boundary") == boundary)
    exception = event["exception"]["values"][-1]
    frames = [frame.get("module") or frame["function"] for frame in exception["stacktrace"]["frames"]]
    kind = ".".join(filter(None, (exception.get("module"), exception["type"])))
    return kind, exception.get("value"), frames[1:]


def test_the_apps_errors_keep_their_class_template_and_frames(ran):
    assert said(ran, "app") == ("shop.orders.NoOrder", "cannot load <*>", ["shop.orders"])


def test_so_do_those_of_the_entry_script(ran):
    assert said(ran, None) == ("__main__.CannotStart", "cannot start <*>", [])


def test_the_release_is_that_of_the_project(ran):
    assert {event["release"] for event in ran[1].events} == {"shop@1.4.2"}


def test_errors_raised_in_c_keep_their_templates(ran):
    assert said(ran, "interpreter")[1] == "invalid literal for int() with base <*>: <*>"
    assert said(ran, "extension")[1] == "required argument is not an integer"
    assert said(ran, "compiled library")[1] == "Dict key must be str"
    assert said(ran, "sqlite")[:2] == ("sqlite3.OperationalError", "no such table: <*>")


def test_libraries_are_trusted_as_they_were_before_freezing(ran):
    assert said(ran, "stdlib")[1].startswith("Expecting value")
    assert said(ran, "public")[2][0] == "click.types"
    assert any("click" in event.get("modules", ()) for event in ran[1].events)
    assert said(ran, "declared") == ("ledger.Refused", "ledger refuses <*>", ["ledger"])
    for boundary in ("undeclared", "shadow"):
        assert said(ran, boundary)[2] == ["<other>"]


@pytest.mark.parametrize("boundary", ["plugin", "named like the app", "named like the stdlib", "exec"])
def test_code_from_the_users_disk_is_not_trusted(ran, boundary):
    kind, _, frames = said(ran, boundary)
    assert (kind, frames[-1]) == ("ValueError", "<other>")


def test_nor_is_a_file_that_was_added_to_the_build(built, ran):
    if not (built.parent / "_internal").is_dir():
        pytest.skip("a single file has no directory to add to")
    kind, _, frames = said(ran, "dropped in")
    assert (kind, frames[-1]) == ("ValueError", "<other>")


def test_the_users_data_and_code_stay_on_the_machine(ran):
    user, server = ran
    assert "jane wrote this" in json.dumps(user.records)
    assert b"cannot load <*>" in server.received
    assert b"jane" not in server.received.lower()


def test_the_commands_and_their_files_are_in_the_build(built, ran):
    user, _ = ran
    config = user.write_config()
    assert "cannot load <*>" in user.python("cli", "issues", "--config", config, python=built).stdout
    assert (
        "cannot start <*>"
        in user.python("cli", "show", user.records[-1]["id"], "--config", config, python=built).stdout
    )
    user.python("cli", "report", "--config", config, "-o", "report.html", python=built)
    assert "<style" in (user.root / "report.html").read_text()


def test_the_build_has_our_plugins_but_no_source_and_no_library_that_is_only_installed(built):
    archive = CArchiveReader(str(built))
    modules = set(archive.open_embedded_archive("PYZ.pyz").toc)
    missing = {name for name, target in BUILT_IN.items() if target.partition(":")[0] not in modules}
    assert missing == {"celery", "django", "rq", "structlog"}  # the app imports loguru
    heavy = {
        "celery",
        "django",
        "fastapi",
        "flask",
        "gevent",
        "numpy",
        "openai",
        "pygments",
        "pytest",
        "typer",
    }
    assert not modules & heavy
    files = [*archive.toc, *(path.name for path in built.parent.rglob("*"))]
    assert "telemetry-core.json" in files
    assert [name for name in files if name.endswith(".py") and name != "dropped.py"] == []


def test_a_packages_own_script_needs_no_settings_and_can_use_opentelemetry(app, server):
    app.write("pyproject.toml", '[project]\nname = "shop"\nversion = "2.0"')
    app.write("src/shop/__init__.py", "def load(name): raise ValueError(f'cannot load {name}')")
    script = """
        import sys, shop, telemetry_core
        telemetry_core.configure({"enable": ["otel"], "plugins": {"otel": {"endpoint": sys.argv[1]}}})
        shop.load(sys.argv[2])
    """
    app.python(server.url, "jane", python=freeze(app.write("src/shop/__main__.py", script)), status=1)
    app.directory = app.root / "xdg" / "shop"
    safe = app.records[-1]["safe"]
    assert (safe["app"], safe["version"]) == ("shop", "2.0")
    assert [frame["module"] for frame in safe["exception"]["frames"]] == ["__main__", "shop"]
    assert b"cannot load <*>" in server.received
    assert b"jane" not in server.received


def test_an_app_that_imports_sentry_sdk_itself_keeps_its_integrations():
    hook = hook_for("sentry_sdk", needs=[])
    assert "sentry_sdk.integrations.django" in hook["hiddenimports"]
    assert "excludedimports" not in hook
