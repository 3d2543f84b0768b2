"""Hard values. One bad value spoils only itself."""

import datetime
import enum
import os
import pathlib
import sys

import pytest

from telemetry_core import configure, log


class Hostile:
    def __repr__(self):
        raise RuntimeError

    __str__ = __repr__

    def __getattr__(self, name):
        raise RuntimeError


class HostileError(Exception):
    args = __notes__ = property(lambda self: 1 / 0)
    __str__ = Hostile.__repr__


def cycle():
    items = [1]
    items.append({"again": items})
    return items


def nested(depth, leaf):
    for _ in range(depth):
        leaf = [leaf]
    return leaf


def logged(app, message="x", **fields):
    with configure(app.config):
        log.error(message, good=1, **fields)
    (record,) = app.records
    assert record["fields"]["good"] == 1
    return record


VALUES = {
    "raising repr": (Hostile(), "<Hostile: repr() raised RuntimeError>"),
    "raising repr in a list": ([1, Hostile()], [1, "<Hostile: repr() raised RuntimeError>"]),
    "cycle": (cycle(), [1, {"again": "<cycle>"}]),
    "shared, but no cycle": ([[1]] * 2, [[1], [1]]),
    "surrogate": ("a\udcffb \u00e9", "a\\udcffb \u00e9"),
    "nul and newline": ("a\0\n\u2028", "a\0\n\u2028"),
    "not finite": ([float("nan"), float("-inf")], ["nan", "-inf"]),
    "bytes": (b"\xff", "b'\\xff'"),
    "large integers": ([2**63 - 1, 2**70, 10**5000], [2**63 - 1, str(2**70), "<int of 16610 bits>"]),
    "keys": (
        {1: "a", "1": "b", (None,): "c", "\ud800": "d"},
        {"1": "a", "1 <item 2>": "b", "(None,)": "c", "\\ud800": "d"},
    ),
    "familiar types": (
        [pathlib.PurePosixPath("/a"), datetime.date(2026, 1, 2), {3}],
        ["/a", "2026-01-02", [3]],
    ),
    "enums": ([enum.IntEnum("A", "x").x, enum.StrEnum("B", "y").y], [1, "y"]),
    "deep": (nested(5000, 0), nested(50, "<deeper levels cut>")),
    "wide": ([0] * 100_005, [0] * 100_000 + ["<5 items cut>"]),
    "long": ("a" * 1_000_000 + "bbbb", "a" * 500_000 + "<4 characters cut>" + "a" * 499_996 + "bbbb"),
}


@pytest.mark.parametrize("name", VALUES)
def test_a_hard_value(app, name):
    value, expected = VALUES[name]
    assert logged(app, value=value)["fields"]["value"] == expected


def test_a_small_object_that_unfolds_without_end_is_cut(app):
    value = ["x" * 100_000]
    for _ in range(40):
        value = [value, value]
    logged(app, value=value)
    assert b"items cut>" in app.lines[0]
    assert len(app.lines[0]) < 5_000_000


def test_a_surrogate_in_a_key_a_message_a_path_or_the_directory(app, monkeypatch):
    directory = os.fsdecode(os.fsencode(app.root) + b"/\xff")
    os.mkdir(directory)
    monkeypatch.chdir(directory)
    with pytest.raises(ZeroDivisionError) as raised:
        exec(compile("1 / 0", "\udcfe.py", "exec"))
    record = logged(app, "\ud800", exc=raised.value, **{"k\udcff": 2})
    assert (record["message"], record["fields"]["k\\udcff"]) == ("\\ud800", 2)
    assert record["cwd"].endswith("\\udcff")
    assert record["exception"]["frames"][-1]["path"] == "\\udcfe.py"


def test_a_hostile_message_and_exception(app):
    record = logged(app, Hostile(), exc=HostileError())
    assert record["message"] == "<Hostile: str() raised RuntimeError>"
    assert record["exception"]["message"] == "<HostileError: str() raised RuntimeError>"


def test_something_that_is_no_exception_as_exc(app):
    assert logged(app, exc="oops")["fields"]["exc"] == "oops"


def test_a_cycle_in_a_chain(app):
    first, second = ValueError("first"), KeyError("second")
    first.__cause__, second.__context__ = second, first
    cause = logged(app, first)["exception"]["cause"]
    assert (cause["type"], cause["links_cut"]) == ("KeyError", 1)


def test_a_very_long_chain_and_a_very_wide_group_are_cut_and_marked(app):
    error = ValueError()
    for _ in range(5000):
        error, error.__cause__ = ValueError(), error
    record = logged(app, ExceptionGroup("g", [error] + [KeyError(n) for n in range(5000)]))
    assert len(record["exception"]["members"]) + record["exception"]["links_cut"] == 5001
    assert len(record["safe"]["exception"]["members"]) <= 25


@pytest.mark.parametrize(("depth", "kept"), [(1000, 1002), (3000, 2000)])
def test_a_deep_recursion(app, depth, kept):
    def recurse(n):
        return recurse(n - 1) if n else 1 / 0

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(5000)
    with pytest.raises(ZeroDivisionError) as raised:
        recurse(depth)
    sys.setrecursionlimit(limit)
    exception = logged(app, raised.value)["exception"]
    assert (len(exception["frames"]), exception.get("frames_cut", 0)) == (kept, depth + 2 - kept)


def test_log_calls_at_the_very_end_of_the_stack_are_written_or_counted(app):
    done = app.run("""
        telemetry = configure(CONFIG)
        calls = 0
        def recurse():
            global calls
            try:
                recurse()
            except RecursionError:
                if calls < 60:
                    log.error("deep")
                    calls += 1
                    raise
        recurse()
        log.error("afterwards")
        print(calls, telemetry.stats()["jsonl"].dropped)
    """)
    calls, dropped = map(int, done.stdout.split())
    assert 0 < app.messages.count("deep") < calls == 60
    # A call that ran out of stack late counts as dropped.
    assert app.messages.count("deep") + dropped >= calls
    assert next(r for r in app.records if r["message"] == "afterwards")["safe"]["message"] == "afterwards"


def test_a_version_that_is_not_valid_utf8_spoils_no_line(app):
    app.run("configure(CONFIG | {'version': '1' + chr(0xDC80)}); log.error('x')")
    assert app.records[0]["version"] == "1\\udc80"
