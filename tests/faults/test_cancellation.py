"""What a sink or a hook raises stays with us, unless it is meant to stop the program."""

import asyncio

import pytest

from support.server import HANG
from telemetry_core import configure, log
from telemetry_core.hooks import hookimpl


class Raising:
    name = "raising"

    def __init__(self, where, error):
        self.where, self.error = where, error

    def reach(self, place):
        if place == self.where:
            raise self.error

    def write(self, event):
        self.reach("write")

    def flush(self):
        self.reach("flush")

    def close(self):
        self.reach("close")

    @property
    def pending(self):
        self.reach("pending")
        return 0

    @hookimpl
    def telemetry_local_sinks(self):
        return [self]

    @hookimpl
    def telemetry_trace(self):
        self.reach("trace")

    @hookimpl
    def telemetry_facts(self):
        self.reach("facts")

    @hookimpl
    def telemetry_mask(self, text):
        self.reach("mask")
        return text


PLACES = ["write", "flush", "close", "pending", "trace", "facts", "mask"]


@pytest.mark.parametrize("where", PLACES)
@pytest.mark.parametrize("error", [asyncio.CancelledError(), BaseExceptionGroup("", [GeneratorExit()])])
def test_a_cancellation_does_not_reach_the_caller(app, where, error):
    telemetry = configure(app.config, plugins=[Raising(where, error)])
    assert log.error("x", exc=ValueError()) is not None
    report = telemetry.close()
    assert [record["level"] for record in app.records].count("error") == 1
    assert report.sinks["raising"].dropped == (where == "write")
    assert (report.error is not None) == (where == "close")


@pytest.mark.parametrize("where", PLACES)
@pytest.mark.parametrize("error", [KeyboardInterrupt(), SystemExit(), BaseExceptionGroup("", [SystemExit()])])
def test_a_request_to_stop_does(app, where, error):
    telemetry = configure(app.config, plugins=[plugin := Raising(where, error)])
    with pytest.raises(type(error)):
        log.error("x", exc=ValueError())
        telemetry.close()
    plugin.where = None
    telemetry.close()


def test_so_does_a_cancellation_that_a_signal_handler_raises(app):
    done = app.run("""
        import asyncio
        def cancel(*arguments):
            raise asyncio.CancelledError
        class Interrupted:
            def write(self, event):
                signal.raise_signal(signal.SIGUSR1)
            @hookimpl
            def telemetry_local_sinks(self):
                return [self]
        signal.signal(signal.SIGUSR1, cancel)
        configure(CONFIG, plugins=[Interrupted()])
        try:
            log.info("x")
        except asyncio.CancelledError:
            print("cancelled")
    """)
    assert done.stdout == "cancelled\n"


TIME_LIMIT = """
    def time_is_up(*arguments):
        raise TimeoutError
    def interrupted(*arguments):
        signal.raise_signal(signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, time_is_up)
    configure(CONFIG | {"packages": ["shop"]})
"""


@pytest.mark.parametrize("reading", ["get_code", "get_data"])
def test_a_time_limit_passes_through_the_splitter_and_costs_later_errors_nothing(app, reading):
    app.write("shop.py", "from telemetry_core import log\ndef fail(): log.error('no stock')")
    done = app.run(f"""{TIME_LIMIT}
    import shop
    code = shop.__loader__.get_code("shop")
    shop.__loader__.get_code = lambda name: code
    shop.__loader__.{reading} = interrupted
    try:
        shop.fail()
    except TimeoutError:
        print("timed out")
    del shop.__loader__.{reading}
    shop.fail()
    """)
    assert done.stdout == "timed out\n"
    safe = app.records[-1]["safe"]
    assert (safe["message"], safe["site"]["statement"]) == ("no stock", 'log.error("<*>")')


@pytest.mark.parametrize("repeats", [0, 1], ids=["queued", "folded"])
def test_a_time_limit_passes_through_every_step_of_a_reported_error(app, server, repeats):
    server.answer = HANG  # so that the outbox fills, and is trimmed
    app.send_to(server.dsn, max_repeats_per_minute=repeats, outbox={"max_events": 2})
    done = app.run(
        f"""{TIME_LIMIT}
    def fail():
        log.info("working")
        try:
            int("x")
        except ValueError:
            log.exception("failed")

    def interrupt(frame, event, function):
        global left, where
        if event == "c_call" and (left := left - 1) == 0:
            where = frame.f_code.co_qualname, function.__name__
            interrupted()

    for step in range(1, 10_000):
        for _ in range(3):
            fail()
        left = step
        try:
            sys.setprofile(interrupt)
            fail()
            sys.setprofile(None)
        except TimeoutError:
            continue
        if left > 0:
            break
        print("swallowed in", *where)
    print(step > 100)
    os._exit(0)
    """,
        env={"PYTHONUNBUFFERED": "1"},
    )
    assert done.stdout == "True\n"


def test_a_time_limit_passes_through_the_formatting_of_a_record(app):
    done = app.run(f"""{TIME_LIMIT}
    import logging
    logging.getLogger().addHandler(logging.NullHandler())
    class Slow:
        def __str__(self):
            del Slow.__str__
            interrupted()
    try:
        logging.error("no %s", Slow())
    except TimeoutError:
        print("timed out")
    """)
    assert done.stdout == "timed out\n"


def test_a_time_limit_passes_through_the_search_for_a_route(app):
    done = app.run(f"""{TIME_LIMIT}
    from telemetry_core.web import WsgiMiddleware
    try:
        WsgiMiddleware(lambda environ, start: start("200 OK", []), route=interrupted)({{}}, print)
    except TimeoutError:
        print("timed out")
    """)
    assert done.stdout == "timed out\n"
