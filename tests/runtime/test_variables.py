"""Which values are kept, how they are shown, and that reading them does nothing to the program."""

import asyncio
import contextlib
import gc
import json
import os
import sys
import threading
import weakref
from collections import OrderedDict, deque, namedtuple
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from enum import IntEnum
from pathlib import PurePosixPath
from types import SimpleNamespace

import pytest

from telemetry_core._capture import NOWHERE, Event
from telemetry_core._capture.exceptions import snapshot_exceptions
from telemetry_core._cli.terminal import kept_view
from telemetry_core._local.records import Encoder
from telemetry_core._runtime.variables import (
    MAX_FRAMES,
    MAX_PER_FRAME,
    MAX_VARIABLES,
    VariableReader,
    showing,
)

LIMIT = 7


def read(error, mask=None):
    info = snapshot_exceptions(error)[0]
    VariableReader((__name__,), mask).read(info)
    for each in info.walk():
        each.live = None
    return info


def failure(function, *args, mask=None):
    try:
        function(*args)
    except Exception as error:
        return read(error, mask)
    raise AssertionError("it did not fail")


def of(info, function):
    """The variables of the innermost frame of `function`."""
    last = max(n for n, frame in enumerate(info.frames) if frame.code is function.__code__)
    return {variable.name: variable.value for variable in info.variables if variable.frame == last}


def kept(function, *args, mask=None):
    return of(failure(function, *args, mask=mask), function)


def fail(*args, **kwargs):
    raise ValueError


def shown(value, mask=None):
    return kept(lambda value: fail(value), value, mask=mask)["value"]


@dataclass
class Order:
    total: object = None
    note: str = field(default="hidden", repr=False)

    def save(self, *args):
        return self

    def refuse(self):
        raise ValueError


def test_only_what_the_statement_names_is_kept():
    rate = 2

    def charge(order, count, unrelated):
        before = unrelated
        result = order.total * count * rate + len(os.sep) + LIMIT
        return before, result

    expected = {"order.total": "None", "count": "3", "rate": "2", "os.sep": repr(os.sep), "LIMIT": "7"}
    assert kept(charge, Order(), 3, "other") == expected


# fmt: off
def call_over_lines(a, b, other):
    print(end=other)
    return max(
        a,
        1 // b if a else 0,
    )

def methods_over_lines(a, b, other):
    order = Order(other)
    return (
        order.save(a)
        .save(b)
        .refuse()
    )

def inside_with(a, b, other):
    with contextlib.nullcontext(other):
        print(end=other)
        a // b
        print(end=other)

def entering_with(a, b, other):
    with a + b:
        print(other)

def loop_header(a, b, other):
    for _ in a + b:
        print(other)

def inside_loop(a, b, other):
    for _ in [other]:
        if other is not None:
            a //= b

def inside_handler(a, b, other):
    try:
        int(other)
    except ValueError:
        raise KeyError(
            f"{a}"
            f"{b}"
        ) from None
    finally:
        print(end=other)
# fmt: on


@pytest.mark.parametrize(
    "function",
    [
        call_over_lines,
        methods_over_lines,
        inside_with,
        entering_with,
        loop_header,
        inside_loop,
        inside_handler,
    ],
)
def test_a_statement_is_taken_whole_and_alone(function):
    assert kept(function, 1, 0, "").keys() - {"order"} == {"a", "b"}


def test_an_awaited_call_and_an_augmented_attribute():
    async def add(order, amount):
        order.total += amount

    async def outer(order):
        await add(order, LIMIT)

    info = failure(lambda: asyncio.run(outer(Order())))
    assert of(info, add) == {"order.total": "None", "amount": "7"}
    assert of(info, outer) == {"add": "<function add>", "order": "<Order total=None>", "LIMIT": "7"}


def test_a_comprehension_does_not_show_an_outer_variable_for_its_own():
    def invert(rows, row):
        return [1 // row for row in rows], id(rows)

    values = {(v.name, v.value) for v in failure(invert, [0], "outer").variables}
    assert ("rows", "[0]") in values and ("row", "'outer'") not in values


def test_the_top_of_a_module():
    info = failure(exec, "count = 0\nlen([]) / count", {})
    assert [(v.name, v.value) for v in info.variables if v.frame == 1] == [("count", "0")]


def test_causes_and_members_have_their_own():
    def divide(n):
        return n / 0

    def batch(label):
        errors = []
        for n in (1, 2):
            try:
                divide(n)
            except ZeroDivisionError as error:
                errors.append(error)
        raise RuntimeError(label) from ExceptionGroup("all", errors)

    info = failure(batch, "nightly")
    assert of(info, batch)["label"] == "'nightly'"
    assert [of(member, divide) for member in info.cause.members] == [{"n": "1"}, {"n": "2"}]


DATED = "/srv/reports/2026/12/31/monthly-summary.csv"
Point = namedtuple("Point", "x password")
Level = IntEnum("Level", "LOW")


class Slotted:
    __slots__ = ("_private", "empty", "size")

    def __init__(self):
        self.size = self._private = 2


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"a": [1, 2.5, None], 2: (True, b"\xff")}, r"{'a': [1, 2.5, None], 2: (True, b'\xff')}"),
        (list(range(1000)), "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, ... (1000 in all)]"),
        ([[[[1]]]], "[[[[... (1 in all)]]]]"),
        ("ab " * 1000, f"{('ab ' * 100)[:200]!r}... (3000 in all)"),
        (1 << 100_000, "<int of 100001 bits>"),
        (OrderedDict(a=deque([set()])), "OrderedDict({'a': deque([set()])})"),
        (Point(1, "hunter2"), "Point(x=1, password=***)"),
        (Level.LOW, "Level.LOW"),
        (Decimal("1.50"), "Decimal(1.50)"),
        (datetime(2026, 1, 2, tzinfo=UTC), "datetime(2026-01-02 00:00:00+00:00)"),
        (PurePosixPath(DATED), f"PurePosixPath('{DATED}')"),
        (Slotted(), "<Slotted size=2>"),
        (KeyError("id"), "KeyError('id')"),
        (Order, "<class Order>"),
        ("\udcff\x1b", r"'\\udcff\x1b'"),
    ],
    ids=lambda value: type(value).__name__,
)  # fmt: skip
def test_how_a_value_is_shown(value, text):
    assert shown(value) == text


@pytest.mark.parametrize(
    "wrap",
    [
        lambda secret: {"X-Api-Key": secret, "who": "jane"},
        lambda secret: SimpleNamespace(dbPassword=secret, who="jane"),
        lambda secret: [(b"cookie", secret.encode()), (b"from", b"jane")],
        lambda secret: ["jane", "--password", secret],
        lambda secret: f"login jane --password {secret}",
        lambda secret: f"postgres://jane:{secret}@db/shop",
        lambda secret: f"https://shop/?token={secret}&who=jane",
        lambda secret: f"user=jane password='two {secret}'",
        lambda secret: json.dumps({"who": "jane", "client_secret": secret}).encode(),
        lambda secret: f"From: jane\r\nAuthorization: Digest {secret}",
        lambda secret: f"jane ghp_{secret}0a1b2c3d4e5f",
        lambda secret: f"jane -----BEGIN RSA PRIVATE KEY-----\n{secret}",
        lambda secret: ("jane", type("SecretStr", (str,), {})(secret)),
        lambda secret: Order("jane", secret),
        lambda secret: f"jane {'. ' * 88}db://u:{secret}{'x' * 50}@host",
    ],
)
def test_credentials_are_masked(wrap):
    text = shown(wrap("hunter"))
    assert "jane" in text and "hunter" not in text


def test_a_credential_is_masked_by_name_and_then_under_every_name():
    def send(line):
        fail(line)

    def login(password, user, token, key, max_tokens):
        send(f"{password} {user.api_key[:0]}{token} {key} {max_tokens}")

    info = failure(login, "hunter2", SimpleNamespace(api_key="abc"), None, "colour", 5)
    masked = {"send": "<function send>", "password": "***", "user.api_key": "***"}
    assert of(info, login) == masked | {"token": "None", "key": "'colour'", "max_tokens": "5"}
    assert of(info, send) == {"line": "'*** None colour 5'"}


def test_a_plugins_mask_sees_a_text_before_it_is_cut_or_quoted():
    value = ["o'neil\"", 4242, ". " * 97 + "o'neil\""]
    text = shown(value, lambda text: text.replace("o'neil\"", "<who>").replace("4242", "<n>"))
    assert text.startswith("['<who>', <n>, ") and text.endswith("<who>']")


def spy_classes(calls):
    def spy(name, base):
        def method(*args, **kwargs):
            calls.append(name)
            return getattr(base, name)(*args, **kwargs)

        return method

    names = "repr str format len iter bool eq hash getitem contains index getattr instancecheck".split()  # noqa: SIM905

    def spies(base, *more):
        return {f"__{name}__": spy(f"__{name}__", base) for name in (*names, *more)}

    meta = type("Meta", (type,), spies(type, "getattribute"))
    properties = {name: property(spy(name, object)) for name in ("total", "__class__", "__dict__", "items")}
    bases = object, str, bytes, int, float, list, tuple, dict, set, deque, Exception, Decimal
    for base in bases:
        yield meta("Spy", (base,), spies(base) | properties)
        yield meta("Spy", (base,), spies(base, "getattribute"))
    yield type("Spy", (tzinfo,), {"utcoffset": spy("utcoffset", tzinfo)})


def test_none_of_the_hosts_code_runs():
    def use(value, holder, cls):
        return 1 // 0, value, value.total, value.absent.more, holder, cls.total

    calls = []
    for cls in spy_classes(calls):
        value = cls()
        zone = value if issubclass(cls, tzinfo) else None
        holder = [{"k": value}, SimpleNamespace(v=value), datetime(2026, 1, 1, tzinfo=zone)]
        calls.clear()
        info = failure(use, value, holder, cls)
        assert len({variable.cls for variable in info.variables}) > 1
        assert calls == []
        assert of(info, use).keys() == {"value", "holder", "cls"}
        assert "raised" not in str(of(info, use))


def test_proxies_and_iterators_are_not_followed():
    def use(proxy, rows):
        fail(proxy.total, rows)

    order, rows = Order(5), iter([1, 2])
    assert kept(use, weakref.proxy(order), rows) == {"proxy": "<ProxyType>", "rows": "<list_iterator>"}
    assert list(rows) == [1, 2]


@pytest.mark.skipif(sys.gettrace() is not None, reason="a tracer may keep a frame's variables")
def test_nothing_is_kept_alive():
    def work():
        order = type("Temporary", (Order,), {})()
        alive, class_alive = weakref.ref(order), weakref.ref(type(order))
        try:
            order.refuse()
        except ValueError as error:
            info = read(error)
        del order
        is_alive = alive() is not None
        gc.collect()
        return info, is_alive, class_alive() is not None

    info, *alive = work()
    assert of(info, work) == {"order": "<Temporary total=None>"} and alive == [False, False]


def test_what_locals_returned_is_left_alone():
    def work(count):
        arguments = locals()
        try:
            LIMIT / count
        except ZeroDivisionError as error:
            return read(error), arguments

    info, arguments = work(0)
    assert of(info, work)["LIMIT"] == "7" and arguments == {"count": 0}


@pytest.mark.parametrize("from_the_tracer", [False, True])
def test_a_debugger_finds_the_variables_intact(from_the_tracer):
    infos = []

    def tracer(frame, event, argument):
        if event == "exception":
            infos.append(read(argument[1].with_traceback(argument[2])))
        return tracer

    def work(count):
        try:
            LIMIT / count
        except ZeroDivisionError as error:
            if not from_the_tracer:
                infos.append(read(error))
                sys._getframe().f_trace = tracer
                sys.settrace(tracer)
        return count

    earlier = sys.gettrace()
    sys.settrace(tracer if from_the_tracer else None)
    try:
        result = work(0)
    finally:
        sys.settrace(earlier)
    assert (result, of(infos[0], work)["count"]) == (0, "0")


def test_a_frame_that_another_thread_runs_is_read_only_under_the_gil():
    errors, caught, done = [], threading.Event(), threading.Event()

    def divide(n):
        return n / 0

    def work(count):
        try:
            divide(count)
        except ZeroDivisionError as error:
            errors.append(error)
            caught.set()
            done.wait()

    thread = threading.Thread(target=work, args=(3,))
    thread.start()
    caught.wait()
    try:
        info = read(errors[0])
    finally:
        done.set()
        thread.join()
    assert of(info, divide) == {"n": "3"}
    assert ("count" in of(info, work)) == getattr(sys, "_is_gil_enabled", lambda: True)()


def test_the_apps_frames_and_the_innermost_come_first():
    library = {"__name__": "library"}
    exec("def descend(n):\n    return descend(n - 1) if n else 1 // n", library)

    def app(depth):
        return library["descend"](depth)

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(5000)
    try:
        info = failure(app, 3000)
    finally:
        sys.setrecursionlimit(limit)
    assert info.frames_cut and of(info, app)["depth"] == "3000"
    assert [v.value for v in info.variables if v.name == "n"] == [str(n) for n in range(MAX_FRAMES - 2)]


def test_the_number_and_size_are_bounded():
    names, wide = [f"v{n}" for n in range(40)], [["word " * 1000] * 1000] * 1000
    scope = dict.fromkeys(names, wide)
    exec(f"def descend(n):\n    return descend(n - 1) if n else 1 // n, {', '.join(names)}", scope)
    masked = []
    info = failure(scope["descend"], 30, mask=lambda text: masked.append(text) or text)
    assert len(info.variables) == MAX_VARIABLES
    assert len(of(info, scope["descend"])) == MAX_PER_FRAME
    assert max(len(variable.value) for variable in info.variables) == showing.MAX_VALUE
    assert sum(map(len, masked)) < 200_000


def test_the_line_and_its_view():
    def charge(total):
        return total + 1

    event = Event("error", "failed", TypeError(), {}, NOWHERE)
    event.exception = failure(charge, "[red]\n")
    record = json.loads(Encoder("session", None).line(event))
    assert (record["v"], record["exception"]["frames"][-1]["variables"]) == (1, {"total": r"'[red]\n'"})
    assert "charge\n      total = '[red]\\n'\n" in kept_view(record).plain
