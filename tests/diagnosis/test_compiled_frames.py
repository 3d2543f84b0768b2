"""The frames that Cython and mypyc add to a traceback are named, if their package is trusted."""

from importlib.metadata import version

import black
import lxml.etree
import pandas
import pyarrow
import pytest

from telemetry_core import log
from telemetry_core.sinks import OTHER_FRAME
from telemetry_core.testing import capture

DATA = "zq81walrus"


def sent(action, **config):
    with pytest.raises(Exception) as raised:
        action()
    with capture("app", config={"app": "app", **config}) as seen:
        log.error(raised.value)
    seen.assert_private(DATA)
    return seen.safe_events[0]


@pytest.mark.parametrize(
    ("library", "action", "names"),
    [
        ("lxml", lambda: lxml.etree.XML(f"<{DATA}"), ("lxml.etree", "_raiseParseError", "lxml/parser.pxi")),
        ("pyarrow", lambda: pyarrow.array([1, DATA]), ("pyarrow.lib", "check_status", "pyarrow/error.pxi")),
        (
            "pandas",
            lambda: pandas.Timestamp(DATA),
            ("pandas._libs.tslibs.parsing", "dateutil_parse", "pandas/_libs/tslibs/parsing.pyx"),
        ),
    ],
)
def test_cython(library, action, names):
    event = sent(action)
    ours, *theirs = event.exception.frames
    assert ours == OTHER_FRAME and OTHER_FRAME not in theirs
    assert names in [(frame.module, frame.function, frame.filename) for frame in theirs]
    assert all(frame.line > 0 and not frame.in_app and frame.statement is None for frame in theirs)
    assert event.libraries[library] == version(library)


@pytest.mark.skipif(not black.COMPILED, reason="this build of black is plain Python")
def test_mypyc_and_only_in_a_trusted_package():
    def action():
        black.format_str(f"{DATA} {DATA}", mode=black.Mode())

    assert sent(action).exception.frames == (OTHER_FRAME,)
    event = sent(action, trusted_packages=["black"])
    named = [(frame.module, frame.function, frame.filename) for frame in event.exception.frames]
    assert ("black", "format_str", "black/__init__.py") in named
    assert ("black.parsing", "lib2to3_parse", "black/parsing.py") in named
    assert "black" not in event.libraries  # it is not on the public list


@pytest.mark.parametrize(
    ("name", "file", "expected"),
    [
        ("lxml.etree.fromstring", "src/lxml/etree.pyx", ("fromstring", "lxml/etree.pyx")),
        (f"lxml.etree.fromstring ({DATA}.c:1)", f"src/lxml/{DATA}.pyx", ("fromstring", None)),
        (f"lxml.etree.{DATA}", "src/lxml/etree.pyx", ("<other>", None)),
    ],
)
def test_a_name_leaves_only_if_the_binary_holds_it(name, file, expected):
    code = compile("1 / 0", file, "eval").replace(co_name=name, co_qualname=name)
    code = code.replace(co_consts=(None,) * len(code.co_consts))  # as empty as Cython's own
    frame = sent(lambda: eval(code, {"__name__": "lxml.etree"})).exception.frames[-1]
    assert (frame.function, frame.filename) == expected
