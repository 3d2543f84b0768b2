import asyncio
import functools
import inspect

import pytest

from telemetry_core import boundary
from telemetry_core.errors import AbortError
from telemetry_core.testing import capture


def test_a_block_is_recorded_and_the_program_goes_on():
    with capture("app") as seen, boundary("sidebar") as caught:
        raise ValueError("bad")
    (event,) = seen.events
    assert (event.boundary, event.level, event.handled, event.message) == ("sidebar", "error", True, "bad")
    assert caught.event_id == event.id


def test_decorated_functions_return_the_fallback():
    async def divide(a, b):
        return a / b

    guarded = boundary("async", fallback="none")(functools.partial(divide, 6))
    with capture("app") as seen:
        assert boundary("sync", fallback=-1)(int)("x") == -1
        assert [asyncio.run(guarded(n)) for n in (0, 2)] == ["none", 3]
    assert [event.boundary for event in seen.events] == ["sync", "async"]


def test_a_decorated_function_keeps_its_identity():
    def widget(size: int) -> str:
        """Draws it."""

    guarded = boundary("widget")(widget)
    assert (guarded.__name__, guarded.__doc__) == ("widget", "Draws it.")
    assert (inspect.signature(guarded), guarded.__annotations__) == (
        inspect.signature(widget),
        widget.__annotations__,
    )


def test_a_latched_function_stays_failed_until_reset():
    @boundary("widget", fallback="off", latch=True)
    def invert(n):
        return 1 / n

    with capture("app") as seen:
        assert [invert(1), invert(0), invert(1), invert(0)] == [1, "off", "off", "off"]
        invert.reset()
        assert invert(1) == 1
    assert len(seen.events) == 1


@pytest.mark.parametrize(
    "error",
    [
        SystemExit(1),
        KeyboardInterrupt(),
        asyncio.CancelledError(),
        AbortError(),
        type("AbortError", (Exception,), {})(),
        ExceptionGroup("g", [ValueError(), AbortError()]),
    ],
    ids=repr,
)
def test_exits_and_aborts_pass_through_unreported(error):
    with capture("app") as seen, pytest.raises(type(error)), boundary("b"):
        raise error
    assert seen.events == []


def test_a_generator_is_refused_because_its_failures_would_escape():
    with pytest.raises(TypeError, match="generator"):
        boundary("b")(lambda: (yield))
