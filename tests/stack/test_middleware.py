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


def run(app, scope, *received, send=None):
    waiting = list(received)

    async def receive():
        return {"type": waiting.pop(0)}

    async def discard(message):
        pass

    asyncio.run(app(scope, receive, send or discard))


def test_one_middleware_inside_another_makes_one_event():
    async def failing(scope, receive, send):
        raise KeyError

    async def router(scope, receive, send):
        log.info("routing")
        await AsgiMiddleware(failing)(dict(scope), receive, send)

    scope = {"type": "http"}
    with capture("app") as seen, pytest.raises(KeyError):
        run(AsgiMiddleware(router), scope)
    (event,) = seen.safe_events
    assert (scope, len(event.breadcrumbs)) == ({"type": "http", EVENT_ID: event.id}, 1)


@pytest.mark.parametrize(
    ("instead", "errors"),
    [
        (lambda gone: gone, 0),
        (lambda gone: ExceptionGroup("tasks", [gone]), 0),
        (lambda gone: ExceptionGroup("tasks", [gone, KeyError()]), 1),
        (lambda gone: ConnectionResetError("the database has gone too"), 1),
    ],
)
def test_only_the_error_that_send_raised_is_a_disconnect(instead, errors):
    async def closed(message):
        raise ConnectionResetError

    async def app(scope, receive, send):
        try:
            await send({})
        except OSError as gone:
            raise instead(gone) from None

    with capture("app") as seen, pytest.raises((OSError, ExceptionGroup)):
        run(AsgiMiddleware(app), {"type": "http"}, send=closed)
    assert len(seen.safe_events) == errors


@pytest.mark.parametrize(
    ("received", "messages"),
    [
        ([], []),  # an app that has no lifespan
        (["lifespan.startup"], ["the app failed to start"]),
        (["lifespan.startup", "lifespan.shutdown"], ["the app failed to shut down"]),
    ],
)
def test_a_lifespan_that_only_raises(received, messages):
    async def app(scope, receive, send):
        for _ in received:
            await receive()
        raise ValueError

    with capture("app") as seen, pytest.raises(ValueError):
        run(AsgiMiddleware(app), {"type": "lifespan"}, *received)
    assert [event.message for event in seen.safe_events] == messages
