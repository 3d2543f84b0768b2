"""A failure that the framework turns into a 5xx is one event."""

import contextlib
import sys

import pytest

from telemetry_core.testing import capture
from telemetry_core.web import WsgiMiddleware

FASTAPI = """
import fastapi, fastapi.testclient
from telemetry_core.web import AsgiMiddleware
configure(CONFIG)
api = fastapi.FastAPI()

@api.exception_handler(KeyError)
async def apologise(request, error):
    return fastapi.Response(status_code=500)

@api.get("/raised/{name}")
def raised(name):
    raise fastapi.HTTPException(500, name)

@api.get("/handled/{name}")
async def handled(name):
    return {}[name]

@api.get("/logged/{name}")
def logged(name):
    log.error("it failed")
    raise fastapi.HTTPException(503)

@api.get("/escaped/{name}")
def escaped(name):
    raise ValueError(name)

@api.get("/returned/{name}")
def returned(name):
    return fastapi.Response(status_code=503)

if "inside" in sys.argv:
    api.add_middleware(AsgiMiddleware)
served = AsgiMiddleware(api) if "around" in sys.argv else api
client = fastapi.testclient.TestClient(served, raise_server_exceptions=False)
for route in "raised", "handled", "logged", "escaped", "returned", "nowhere":
    client.get(f"/{route}/zq81walrus")
"""


def summary(app):
    events = [record["safe"] for record in app.records if record["level"] == "error"]
    assert len({event["fingerprint"] for event in events}) == len(events)
    return [
        (e["route"], e["exception"]["type"].split(".")[-1] if e["exception"] else e["message"])
        for e in events
    ]


@pytest.mark.parametrize("places", ["inside", "around", "inside around"])
def test_fastapi(app, server, places):
    app.send_to(server.dsn)
    app.run(FASTAPI, *places.split())
    assert summary(app) == [
        ("/raised/{name}", "HTTPException"),
        ("/handled/{name}", "KeyError"),
        ("/logged/{name}", "it failed"),
        ("/escaped/{name}", "ValueError"),
        ("/returned/{name}", "responded with status 503"),
    ]
    assert len(server.events) == 5 and b"zq81walrus" not in server.received


FLASK = """
import flask
from telemetry_core.web import WsgiMiddleware
configure(CONFIG)
site = flask.Flask(__name__)
site.wsgi_app = WsgiMiddleware(site.wsgi_app)

@site.errorhandler(KeyError)
def apologise(error):
    return "", 500

@site.get("/aborted/<name>")
def aborted(name):
    flask.abort(500)

@site.get("/handled/<name>")
def handled(name):
    return {}[name]

@site.get("/escaped/<name>")
def escaped(name):
    raise ValueError(name)

for route in "aborted", "handled", "escaped", "nowhere":
    site.test_client().get(f"/{route}/zq81walrus")
"""


def test_flask(app, server):
    app.send_to(server.dsn)
    app.run(FLASK)
    assert summary(app) == [
        ("/aborted/<name>", "responded with status 500"),
        ("/handled/<name>", "responded with status 500"),
        ("/escaped/<name>", "ValueError"),
    ]
    assert len(server.events) == 3 and b"zq81walrus" not in server.received


def passes_the_exception(environ, start_response):
    try:
        raise KeyError
    except KeyError:
        exc_info = sys.exc_info()
    start_response("500 Oops", [], exc_info)
    return []


def answers_and_raises_it_again(environ, start_response):
    try:
        raise KeyError
    except KeyError:
        start_response("500 Oops", [])
        yield b""
        raise


def answers_and_wraps_it(environ, start_response):
    try:
        raise KeyError
    except KeyError as error:
        start_response("500 Oops", [])
        raise LookupError from error


def answers_and_then_raises(environ, start_response):
    start_response("500 Oops", [])
    yield b""
    raise KeyError


def only_answers(environ, start_response):
    start_response("502 Oops", [])
    yield b""


@pytest.mark.parametrize(
    ("wsgi", "expected"),
    [
        (passes_the_exception, "KeyError"),
        (answers_and_raises_it_again, "KeyError"),
        (answers_and_wraps_it, "KeyError"),
        (answers_and_then_raises, "KeyError"),
        (only_answers, None),
    ],
)
@pytest.mark.parametrize("wrap", [WsgiMiddleware, lambda wsgi: WsgiMiddleware(WsgiMiddleware(wsgi))])
def test_any_wsgi_app(wsgi, expected, wrap):
    with capture("app") as seen:
        try:
            raise OSError("the server's own business")
        except OSError:
            with contextlib.suppress(LookupError):
                list(wrap(wsgi)({}, lambda *args: None))
    reports = [event.safe for event in seen.events if not event.same_as]
    assert [report.exception and report.exception.type for report in reports] == [expected]
