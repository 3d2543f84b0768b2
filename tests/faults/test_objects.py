"""The host's objects are neither changed nor made to do work, however large or odd they are."""

import collections
import dataclasses
import pickle
import textwrap
import tracemalloc

import pytest

from telemetry_core import configure, log
from telemetry_core.testing import capture


@dataclasses.dataclass
class Upload:
    body: bytes
    password: str = dataclasses.field(default="hunter2", repr=False)


class ApiError(Exception):
    def __init__(self, code):
        self.code = code


def wrapped(text):
    error = ValueError(text)
    for _ in range(45):
        error, error.__cause__ = RuntimeError(text), error
    return error


def with_a_note():
    error = KeyError()
    error.add_note("a note")
    return error


@pytest.mark.parametrize("make", [lambda: ApiError(4), KeyError, lambda: OSError(2, "x"), with_a_note])
def test_an_exception_is_recognised_again_without_being_changed(make):
    error = make()
    before = dict(vars(error)), pickle.dumps(error)
    with capture("app") as seen:
        first = log.error(error)
        log.critical(error)
    assert (vars(error), pickle.dumps(error)) == before
    assert [event.same_as for event in seen.events] == [None, first]


@pytest.mark.parametrize("make", [lambda: ApiError(4), KeyError, with_a_note])
def test_a_new_exception_at_the_same_address_is_another_one(make):
    addresses = set()

    def made():
        addresses.add(id(error := make()))
        return error

    with capture("app") as seen:
        # Some allocators hand out all of a page before they reuse any of it.
        while len(seen.events) - len(addresses) < 20:
            assert len(addresses) < 20_000
            log.error(made())
            log.critical(made())
    assert {event.same_as for event in seen.events} == {None}


LARGE = {
    "bytes": lambda n: log.error("x", body=bytes(n)),
    "bytes as the message": lambda n: log.error(bytes(n)),
    "bytes in an exception": lambda n: log.error(ValueError(bytes(n))),
    "bytes as a missing key": lambda n: log.error(KeyError(bytes(n))),
    "bytes in a record": lambda n: log.error("x", upload=Upload(bytes(n))),
    "a deque": lambda n: log.error("x", items=collections.deque([bytes(n)])),
    "a message full of parameters": lambda n: log.error("?a=b" * (n // 4)),
    "a chain of wrappers": lambda n: log.error(wrapped("é" * n)),
}


@pytest.mark.parametrize("name", LARGE)
def test_past_the_limit_memory_does_not_grow_with_the_input(app, name):
    size = 60_000_000
    with configure(app.config):
        log.error("warm")
        tracemalloc.start()
        LARGE[name](size)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak - size < 45_000_000
    assert b" cut>" in app.lines[1]
    assert b"hunter2" not in app.lines[1]


def test_a_large_group_is_cut_to_the_size_of_an_event(app):
    def fail(depth):
        if not depth:
            raise ValueError("<p>Bad gateway</p>" * 14_000)
        fail(depth - 1)

    errors = []
    for _ in range(1000):
        with pytest.raises(ValueError) as raised:
            fail(200)
        errors.append(raised.value)
    with configure(app.config):
        log.error(
            "crawl failed", exc=ExceptionGroup("fetches", errors), **{f"k{n}": [n] for n in range(2000)}
        )
    (record,) = app.records
    last = record["exception"]["members"][-1]
    assert len(app.lines[0]) < 10_000_000
    assert ("characters cut>" in last["message"], last["frames_cut"] > 0) == (True, True)
    assert (record["fields"]["k999"], record["fields"]["<cut>"]) == ([999], "<1000 fields cut>")


def test_a_django_query_or_row_in_a_field_runs_no_query(app):
    done = app.run("""
        import dataclasses, django
        from django.conf import settings
        from django.db import connection, models
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
        settings.configure(DEBUG=True, DATABASES={"default": database})
        django.setup()
        class Order(models.Model):
            class Meta: app_label = "shop"
            def __str__(self): return f"one of {Order.objects.count()}"
        with connection.schema_editor() as editor: editor.create_model(Order)
        order, orders = Order.objects.create(), Order.objects.all()
        Batch = dataclasses.make_dataclass("Batch", ["orders"])
        configure(CONFIG)
        before = len(connection.queries)
        log.error(orders, orders=orders, nested=[order], batch=Batch(orders), exc=ValueError(orders, order))
        print(len(connection.queries) - before, repr(orders) and len(connection.queries) - before)
    """)
    assert done.stdout == "0 2\n"
    assert app.records[0]["fields"] == {
        "orders": "<QuerySet of Order>",
        "nested": ["<Order id=1>"],
        "batch": {"orders": "<QuerySet of Order>"},
    }


ODD = {
    "compiled, without a __dict__": "import black; black.assert_equivalent('a=1', 'a=2')",
    "links that raise": """
        bomb = property(lambda self: 1 / 0)
        names = "__cause__ __context__ __traceback__ __suppress_context__ __dict__ __class__ args".split()
        log.error(type("Odd", (Exception,), dict.fromkeys(names, bomb))("x"))
    """,
    "every attribute raises": """
        log.error(type("Odd", (KeyError,), {"__getattribute__": lambda *_: 1 / 0})("x"))
    """,
    "a class that cannot be hashed": """
        meta = type("Meta", (type,), {"__hash__": None})
        log.error(meta("Odd", (Exception,), {"__module__": 7})("x"))
    """,
    "members that raise": """
        Odd = type("Odd", (ExceptionGroup,), {"exceptions": property(lambda self: 1 / 0)})
        log.error(Odd("x", [KeyError()]))
    """,
}


@pytest.mark.parametrize("name", ODD)
def test_an_odd_exception_is_kept_and_sent(app, server, name):
    app.send_to(server.dsn)
    app.run("configure(CONFIG)\n" + textwrap.dedent(ODD[name]), status=None)
    assert (
        [r["id"] for r in app.records if "safe" in r] == [event["event_id"] for event in server.events] != []
    )


def test_an_exception_whose_args_raise_is_logged_each_time(app):
    app.run("""
        class Hostile(Exception):
            __slots__ = ()
            args = property(lambda self: 1 / 0)

        configure(CONFIG)
        for _ in range(10):
            try:
                raise Hostile("x")
            except Hostile:
                log.exception("failed")
    """)
    assert app.messages == ["failed"] * 10


def test_two_errors_with_one_tuple_of_arguments_are_not_taken_for_one(app):
    app.run("""
        ARGS = ("refused",)

        def fail():
            error = ValueError(*ARGS)
            error.add_note("a note")
            return error

        configure(CONFIG)
        for _ in range(10):
            log.error("here", exc=fail())
            log.error("there", exc=fail())
    """)
    assert [record.get("same_as") for record in app.records] == [None] * 20
