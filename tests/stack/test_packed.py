"""Apps that unpack themselves at their first run, and classes that mypyc has compiled."""

import subprocess
import sys

import pytest

from support import ROOT
from support.tools import tool

SHOP = """
import json, os, pathlib, sys, time

def main():
    sys.path += json.loads(os.environ["LIBRARY"])
    from telemetry_core import boundary, configure
    configure(json.loads(os.environ["TEST_CONFIG"]))
    with boundary("job"):
        from shop import jobs
    time.sleep(0.02)
    pathlib.Path(__file__).with_name("rule.py").write_text("raise ValueError('customer text')")
    with boundary("job"):
        from shop import rule
"""


@pytest.mark.parametrize(
    "build",
    [
        ["shiv", "--site-packages", "src", "-e", "shop:main", "-o", "shop.pyz"],
        ["pex", "-D", "src", "-e", "shop:main", "-o", "shop.pyz"],
    ],
    ids=lambda build: build[0],
)
def test_the_first_run_of_a_packed_app_is_trusted(app, server, build):
    app.send_to(server.dsn, packages=["shop"])
    app.write("src/shop/__init__.py", SHOP)
    app.write("src/shop/jobs.py", "raise ValueError(f'cannot charge {__file__}')")
    env = {"SHIV_ROOT": str(app.root / "shiv"), "PEX_ROOT": str(app.root / "pex")}
    program = tool("packers", "pex", "shiv") / "bin" / build[0]
    cache = {"PEX_ROOT": str(app.root / "build")}
    subprocess.run([program, *build[1:]], cwd=app.root, env=app.env | cache, check=True, capture_output=True)
    library = [str(ROOT), str(ROOT / "plugins"), *(path for path in sys.path if "site-packages" in path)]
    app.python("shop.pyz", env=env | {"LIBRARY": repr(library).replace("'", '"')})
    assert len(server.events) == 2
    assert b"cannot charge <*>" in server.received
    assert b"customer" not in server.received


FAILURES = """
    import black, duckdb, gc, lxml.etree, numpy, orjson, pandas, polars, pyarrow, pydantic, yaml

    class Derived(black.InvalidInput):
        pass

    def derived():
        raise Derived("cannot parse")

    failures = [
        lambda: black.format_str("def f(:", mode=black.Mode()),
        derived,
        lambda: duckdb.sql("select nothing"),
        lambda: lxml.etree.fromstring("<a"),
        lambda: numpy.linalg.inv(numpy.zeros((2, 2))),
        lambda: orjson.loads("{"),
        lambda: pandas.Timestamp("never"),
        lambda: polars.DataFrame().select("a"),
        lambda: pyarrow.array([1, "a"]),
        lambda: pydantic.TypeAdapter(int).validate_python("a"),
        lambda: yaml.load("[", yaml.CSafeLoader),
    ]
    configure(CONFIG)
    gc.freeze()
    for fail in failures * 10:
        try:
            fail()
        except Exception as error:
            first = log.error(error)
            log.error("again", exc=error)
        gc.collect()
"""


def test_the_errors_of_compiled_libraries_can_be_collected(app):
    app.run(FAILURES)
    assert [bool(record.get("same_as")) for record in app.records] == [False, True] * 110
