"""A t-string is a message. The sources are strings, since Python 3.13 cannot parse them."""

import sys

import pytest

from telemetry_core import log
from telemetry_core.testing import capture

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="t-strings came with Python 3.14")


class Broken:
    def __repr__(self):
        raise RuntimeError


class Noisy:
    def __str__(self):
        log.info(evaluate('t"again {value}"', value=self))
        return "noisy"


def evaluate(source, **names):
    return eval(source, {"name": "Zo\u00eb", "price": 3.14159, "width": 8} | names)


def logged(message):
    with capture("app") as seen:
        log.error(message)
    return seen.events[-1]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "no user {name}",
        "{name!r} {name!a} {name!s}",
        "{price:.2f}|{name!r:>{width}}|{price=}|{width = :03}",
        "{{braces}} 100% {name}{name}",
    ],
)
def test_it_is_rendered_as_the_f_string_is(text):
    event = logged(evaluate(f't"{text}"'))
    assert event.message == event.raw_message == evaluate(f'f"{text}"')


def test_one_inside_another():
    assert logged(evaluate("""t"failed: {t'no user {name}'!r}" """)).message == "failed: 'no user Zo\u00eb'"


def test_a_failing_value_spoils_only_itself():
    event = logged(evaluate('t"{broken!r}, {name:d}, {width}"', broken=Broken()))
    assert event.message == "<Broken: format() raised RuntimeError>, <str: format() raised ValueError>, 8"


def test_a_value_that_logs_itself():
    assert logged(evaluate('t"a {value} value"', value=Noisy())).message == "a noisy value"


def test_the_stored_text_is_cleaned_and_the_raw_text_is_not():
    event = logged(evaluate('t"GET {url}"', url="https://bob:pw@host/\udcff"))
    assert event.message == "GET https://bob:***@host/\\udcff"
    assert event.raw_message == "GET https://bob:pw@host/\udcff"


@pytest.mark.parametrize("cls", [ValueError, OSError, KeyError, type("Own", (LookupError,), {})])
def test_as_the_only_argument_of_an_exception(cls):
    event = logged(cls(evaluate('t"no user {name}"')))
    assert event.message == event.exception.message == str(cls("no user Zo\u00eb"))


def test_an_exception_with_its_own_str_keeps_it():
    cls = type("Own", (Exception,), {"__str__": lambda self: self.args[0].strings[0]})
    assert logged(cls(evaluate('t"no user {name}"'))).message == "no user "


def test_the_values_are_stored_and_do_not_leave(app, server):
    app.send_to(server.dsn)
    app.run(
        """
        name = sys.argv[1]
        log.error(t"no user {name}")
        configure(CONFIG)
        log.error(ValueError(t"no group {name}"))
        """,
        "zq81walrus",
    )
    assert app.messages == ["no user zq81walrus", "no group zq81walrus"]
    assert len(server.events) == 2
    assert b"zq81walrus" not in server.received


def test_through_the_logging_module(app):
    app.run("""
        import logging
        configure(CONFIG)
        name = "jane"
        logging.error(t"no user {name!r}, 100%")
    """)
    assert app.messages == ["no user 'jane', 100%"]
