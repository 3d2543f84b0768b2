"""What a sink or a hook raises stays with us, unless it is meant to stop the program."""

import asyncio

import pytest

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
