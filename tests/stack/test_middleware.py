import asyncio

import pytest

from telemetry_core import Safe, log
from telemetry_core.testing import capture
from telemetry_core.web import EVENT_ID, AsgiMiddleware, WsgiMiddleware


def test_a_method_that_the_client_made_up_does_not_leave_and_an_attested_route_does():
    def failing(environ, start_response):
        raise KeyError

    environ = {"REQUEST_METHOD": "JANE", "PATH_INFO": "/jane"}
    with capture("app") as seen, pytest.raises(KeyError):
        WsgiMiddleware(failing, route=lambda environ: Safe("/:name"))(environ, None)
    (event,) = seen.safe_events
    assert (event.method, event.route, event.handled, event.id) == (
        "_OTHER",
        "/:name",
        False,
        environ[EVENT_ID],
    )
    seen.assert_private("jane", "JANE")


def test_interleaved_bodies_keep_their_own_context_and_are_closed():
    closed = []

    def streaming(environ, start_response):
        with log.context(request=environ["PATH_INFO"]):
            try:
                yield b"a"
                log.info("resumed")
                yield b"b"
            finally:
                closed.append(environ["PATH_INFO"])

    with capture("app") as seen:
        bodies = [WsgiMiddleware(streaming)({"PATH_INFO": path}, None) for path in ("/1", "/2")]
        pieces = [iter(body) for body in bodies]
        assert [next(each) for each in pieces * 2] == [b"a", b"a", b"b", b"b"]
        log.info("outside")
        [body.close() for body in bodies]
    assert [event.fields for event in seen.events] == [{"request": "/1"}, {"request": "/2"}, {}]
    assert closed == ["/1", "/2"]


def test_a_cancelled_request_is_no_error():
    async def cancelled(scope, receive, send):
        raise asyncio.CancelledError

    with capture("app") as seen, pytest.raises(asyncio.CancelledError):
        asyncio.run(AsgiMiddleware(cancelled)({"type": "http"}, None, None))
    assert seen.events == []
