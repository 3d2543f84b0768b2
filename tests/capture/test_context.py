"""The fields of `log.context()` follow an error that escapes the block, and no other."""

import asyncio
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from telemetry_core import Safe, boundary, log
from telemetry_core.testing import capture
from telemetry_core.web import WsgiMiddleware


class Declined(Exception):
    pass


@pytest.fixture
def events():
    with capture("tests") as captured:
        yield captured.events


def charge(error, order=1):
    with log.context(order=order, step="outer"), log.context(step="inner"):
        raise error


def logged(events, work):
    with boundary("job"):
        work()
    return events[-1].fields


@pytest.mark.parametrize("cls", [ValueError, Declined, FileNotFoundError])
def test_the_innermost_fields_follow_and_the_exception_is_unchanged(events, cls):
    error = cls()
    with log.context(step="around the call", job=7):
        try:
            charge(error)
        except cls:
            log.exception("failed", order="given")
    assert events[0].fields == {"order": "given", "step": "inner", "job": 7}
    assert (vars(error), error.args) == ({}, ())


def test_a_crash_sends_what_was_attested_and_keeps_the_rest(app, server):
    app.send_to(server.dsn, packages=["__main__"])
    source = """
        configure(CONFIG)
        with log.context(order="order-4417", plan=Safe("pro"), region=Safe("eu")):
            with log.context(region="Zurich"):
                raise ValueError
    """
    app.run(source, status=1)
    assert app.records[0]["fields"] == {"order": "order-4417", "plan": "pro", "region": "Zurich"}
    assert server.events[0]["extra"] == {"plan": "pro"}


def test_they_follow_through_a_wrapper_a_task_a_thread_and_the_middleware(events):
    def wrapped():
        try:
            charge(ValueError())
        except ValueError as error:
            raise Declined from error

    async def in_a_task():
        async def work():
            charge(ValueError())

        async with asyncio.TaskGroup() as group:
            group.create_task(work())

    def in_a_thread():
        with log.context(step="waiting", batch=3), ThreadPoolExecutor() as pool:
            pool.submit(charge, ValueError()).result()

    expected = {"order": 1, "step": "inner"}
    assert logged(events, wrapped) == expected
    assert logged(events, lambda: asyncio.run(in_a_task())) == expected
    assert logged(events, in_a_thread) == expected | {"batch": 3}
    with suppress(Declined):
        WsgiMiddleware(lambda *request: charge(Declined(), Safe(2)))({}, None)
    assert events[-1].fields == expected | {"order": 2}


@pytest.mark.parametrize("cls", [ValueError, Declined])
def test_a_later_exception_at_the_same_address_gets_none(events, cls):
    def bare():
        raise cls

    for _ in range(20):
        with suppress(cls):
            charge(cls)
        assert logged(events, bare) == {}


def test_one_object_that_is_raised_again_has_the_fields_of_each_time(events):
    error = Declined()

    def bare():
        raise error

    works = [lambda: charge(error, 1), lambda: charge(error, 2), bare]
    assert [logged(events, work).get("order") for work in works] == [1, 2, None]


def test_the_exception_and_its_frames_are_not_kept_alive():
    def fail(cls):
        local = Declined()
        held.append(weakref.ref(local))
        charge(cls)

    held = []
    for cls in (ValueError, Declined):
        with suppress(cls):
            fail(cls)
    gc.collect()
    assert [reference() for reference in held] == [None, None]


def test_an_open_block_outranks_one_beside_it_that_the_error_once_left(events):
    error = Declined()
    with suppress(Declined):
        charge(error, "of another")
    with log.context(order="ours"):
        log.error(error)
    assert events[0].fields == {"order": "ours", "step": "inner"}
