"""The shapes of values: what they say, who has none, and what the gate lets out."""

from collections import Counter, OrderedDict, defaultdict, deque
from decimal import Decimal
from enum import IntEnum, StrEnum
from pathlib import PurePosixPath

import pytest

from telemetry_core._capture.exceptions import snapshot_exceptions
from telemetry_core._runtime.variables import VariableReader


def fail(*args):
    raise ValueError


def shapes(function, *args, mask=None):
    with pytest.raises(ValueError) as caught:
        function(*args)
    info = snapshot_exceptions(caught.value)[0]
    VariableReader((__name__,), mask, shapes=True).read(info)
    return {v.name: v.shape for v in info.variables if info.frames[v.frame].code is function.__code__}


def shape(value, mask=None):
    return shapes(lambda value: fail(value), value, mask=mask)["value"]


class Token(str):
    pass


CASES = [
    ("84,317.25", "'9,9.9'"),
    ("Zoe\u0308 O'Neil <zoe@example.org>", "'a a'a <a@a.a>'"),
    ("हिन्दी 東京 ٣٤", "'a a 9'"),
    ("12 €\n", "'9 ?'"),
    ("1\xa0000 ❤️", "'9?9 ?'"),
    ("x\\y", "'a\\a'"),
    ("ab " * 2_000, f"'{'a ' * 20}'..."),
    ("x" * 300 + "!", "'a'..."),
    (PurePosixPath("/home/jane/tax 2024.csv"), "'/a/a/a 9.a'"),
    *((empty, "(empty)") for empty in ("", b"", [], (), {}, set(), deque())),
    *((empty, "(empty)") for empty in (OrderedDict(), Counter(), defaultdict(list), bytearray())),
    *((zero, "(zero)") for zero in (0, -0.0, Decimal("-0.00"), 0j)),
    *((negative, "(negative)") for negative in (-1, -(10**5000), -0.5, Decimal(-3))),
    *((odd, "(not finite)") for odd in (float("nan"), float("-inf"), Decimal("sNaN"), complex("infj"))),
    *((other, None) for other in (7, 0.5, [0], b"a-b", None, False, True, object())),
    (IntEnum("Level", {"LOW": 0}).LOW, None),
    (StrEnum("Group", {"O": "o-"}).O, None),
    (Token("a-b"), None),
    ("postgres://jane:hunter2@db/shop", None),
    ("password=hunter2", None),
    ("sk-abcdefghij0123456789", None),
    ("4242 4242 4242 4242", None),
]


@pytest.mark.parametrize("index", range(len(CASES)))
def test_the_shape_of_a_value(index):
    value, expected = CASES[index]
    assert shape(value) == expected


@pytest.mark.parametrize(
    ("base", "value", "expected"),
    [
        (str, "x-1", "'a-9'"),
        (int, -1, "(negative)"),
        (float, 0, "(zero)"),
        (Decimal, "NaN", "(not finite)"),
        (list, [], None),
        (PurePosixPath, "a", None),
    ],
)
def test_no_code_of_a_subclass_runs(base, value, expected):
    ran = []
    hooks = ("bool", "eq", "float", "getitem", "hash", "iter", "len", "lt", "repr", "sizeof", "str")
    cls = type("Own", (base,), {f"__{hook}__": lambda *args: ran.append(1) for hook in hooks})
    assert (shape(cls(value)), ran) == (expected, [])


@pytest.mark.parametrize("secret", ["hun-ter2!", "1-", b"hun-ter2!", Token("x-y"), -5, []])
def test_a_credential_and_its_copy_have_no_shape(secret):
    found = shapes(lambda copy, password, other: fail(copy, password, other), secret, secret, "x.y")
    assert found == {"copy": None, "password": None, "other": "'a.a'"}


def test_nor_has_a_part_of_one_or_a_copy_of_a_nested_one():
    def connect(part, text, settings, password):
        fail(part, text, settings, password)

    found = shapes(connect, "hun-ter", "x-y!", {"secret": b"x-y!"}, "hun-ter2!")
    assert found == dict.fromkeys(("part", "text", "settings", "password"))


def test_djangos_sensitive_variables_have_no_shape():
    from django.views.decorators.debug import sensitive_variables

    def pay(card, copy, shop):
        fail(card, copy, shop)

    with pytest.raises(ValueError) as caught:
        sensitive_variables("card")(pay)("4-2", "4-2", "acme")
    info = snapshot_exceptions(caught.value)[0]
    VariableReader((__name__,), shapes=True).read(info)
    found = {v.name: v.shape for v in info.variables if info.frames[v.frame].code is pay.__code__}
    assert found == {"card": None, "copy": None, "shop": "'a'"}


def test_what_a_plugin_would_change_has_no_shape():
    def mask(text):
        return text.replace("jane", "joan").replace("-7", "-8")

    values = ("jane!", -7, Decimal(-7), PurePosixPath("/jane"), "x " * 600 + "jane", "john!")
    assert [shape(value, mask) for value in values] == [None] * 5 + ["'a!'"]


def test_the_gate_refuses_what_is_no_shape(app, server):
    wrong = ["jane", "'b'", "'aa'", "'99'", "'8'", "'\xe9'", "'a\n'", "'a'\n", "(full)", f"'{'-' * 41}'"]
    app.send_to(server.dsn, variables="shapes", max_repeats_per_minute=100)
    app.run(f"""
        from telemetry_core._runtime.variables.shapes import Shaper
        configure(CONFIG)
        rows = []
        for text in ["'a #9'...", *{wrong!a}]:
            Shaper.shape = lambda self, value: text
            with boundary("first row"):
                rows[0]
    """)
    with_variables = [event for event in server.events if "'vars'" in str(event)]
    assert len(server.events) == 1 + len(wrong) and len(with_variables) == 1
    assert b"list 'a #9'..." in server.received and b"jane" not in server.received


PROGRAM = """
    import gc
    from telemetry_core._privacy.gate import Gate
    configure(CONFIG)
    def total(cell, rows):
        try:
            return rows[0] + cell
        except IndexError as error:
            raise LookupError("no rows") from error
    for cell in ["84,317.25", *("x" + "-" * count for count in range(7))]:
        try:
            total(cell, [])
        except LookupError as error:
            log.error(error)
    print(sum(gate._shared.cache_info().misses for gate in gc.get_objects() if type(gate) is Gate))
"""


def test_shapes_reach_sentry_as_repeats_of_one_issue(app, server):
    from sentry_relay.processing import StoreNormalizer

    app.send_to(server.dsn, variables="shapes")
    assert app.run(PROGRAM).stdout == "1\n"
    sent = []
    for event in server.events:
        result = StoreNormalizer(project_id=1, enable_trimming=True).normalize_event(event)
        assert (result.get("errors"), result.get("_meta")) == (None, None)
        sent.append(result["exception"]["values"][0]["stacktrace"]["frames"][-1]["vars"])
    assert {"cell": "str '9,9.9'", "rows": "list (empty)"} in sent
    assert len({each["cell"] for each in sent}) == 8 and b"84,317" not in server.received
    app.send_to(server.dsn, variables="types")
    app.run(PROGRAM)
    assert len(server.events) == 16 and len({event["fingerprint"][0] for event in server.events}) == 1
    assert "9,9.9" not in str(server.events[8:])


def test_the_otlp_sink_takes_an_event_with_shapes(app, server):
    app.config |= {"variables": "shapes", "enable": ["otel"], "plugins": {"otel": {"endpoint": server.url}}}
    app.run(PROGRAM)
    assert b"cell: str '9,9.9'" in server.received and b"84,317" not in server.received
