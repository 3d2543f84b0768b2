"""Real servers and workers. Errors raised = errors in the log = errors sent plus folded."""

import collections
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from support import wait_for
from support.app import PRELUDE, finish
from support.server import free_port, is_listening
from support.tools import program

SECRET = "zq81walrus"

# Every raise leaves a byte in a file, so that the count does not depend on the code under test.
COMMON = (
    PRELUDE
    + """
configure(CONFIG)
def fail(name):
    with open("raised", "ab") as tally:
        tally.write(b".")
    raise LookupError(f"no user {name}")
"""
)


def serve(app, source, *command):
    app.write("service.py", COMMON + source)
    with open(app.root / "output", "w") as output:
        return app.spawn("-m", *command, stdout=output, stderr=output)


def check_the_counts(app, server):
    raised = (app.root / "raised").stat().st_size
    errors = [record for record in app.records if record["level"] == "error" and "exception" in record]
    assert raised == len(errors) == server.occurrences
    assert SECRET.encode() not in server.received
    assert {event["exception"]["values"][-1]["value"] for event in server.events} == {"no user <*>"}
    return errors


FASTAPI = """
import asyncio, fastapi
from telemetry_core.web import EVENT_ID, AsgiMiddleware
api, router = fastapi.FastAPI(), fastapi.APIRouter()
api.add_middleware(AsgiMiddleware)

@api.exception_handler(Exception)
async def apologise(request, error):
    return fastapi.responses.PlainTextResponse(request.scope[EVENT_ID], 500)

@router.get("/async/{name}")
async def in_a_task(name: str, n: int):
    log.info("looking up", n=Safe(n))
    await asyncio.sleep(0.02)
    fail(name)

@router.post("/sync/{name}")
def in_a_thread(name: str):
    fail(name)

api.include_router(router, prefix="/v1")
"""


def test_fastapi_under_uvicorn(app, server):
    app.send_to(server.dsn)
    port = free_port()
    process = serve(app, FASTAPI, "uvicorn", "service:api", "--port", port)
    wait_for(lambda: is_listening(port))
    with httpx.Client(base_url=f"http://127.0.0.1:{port}/v1", headers={"Connection": "close"}) as client:
        with ThreadPoolExecutor(10) as pool:
            ids = list(pool.map(lambda n: client.get(f"/async/{SECRET}{n}", params={"n": n}).text, range(40)))
        last = client.post(f"/sync/{SECRET}").text
        assert client.get(f"/{SECRET}").status_code == 404
    process.send_signal(signal.SIGINT)
    finish(process, None)
    errors = {record["id"]: record for record in check_the_counts(app, server)}
    assert len(errors) == 41
    for n, event_id in enumerate(ids):
        record = errors[event_id]
        assert record["request"] == {
            "method": "GET",
            "route": "/v1/async/{name}",
            "path": f"/v1/async/{SECRET}{n}",
        }
        assert [crumb["fields"] for crumb in record["safe"]["breadcrumbs"]] == [{"n": n}]
    assert (errors[last]["safe"]["method"], errors[last]["safe"]["route"]) == ("POST", "/v1/sync/{name}")
    assert server.events[0]["transaction"] == "/v1/async/{name}"


LIFESPAN = """
import contextlib, fastapi
from telemetry_core.web import AsgiMiddleware

@contextlib.asynccontextmanager
async def lifespan(api):
    if os.environ["STAGE"] == "shut down":
        yield
    fail(os.environ["NAME"])

api = fastapi.FastAPI(lifespan=lifespan)
api.add_middleware(AsgiMiddleware)
"""


@pytest.mark.parametrize("stage", ["start", "shut down"])
def test_a_failure_in_the_lifespan_is_one_event(app, server, stage):
    app.send_to(server.dsn)
    app.env |= {"STAGE": stage, "NAME": SECRET}
    port = free_port()
    process = serve(app, LIFESPAN, "uvicorn", "service:api", "--port", port)
    if stage == "shut down":
        wait_for(lambda: is_listening(port))
        process.send_signal(signal.SIGINT)
    finish(process, None)
    [record] = check_the_counts(app, server)
    assert (record["message"], record["safe"]["handled"]) == (f"the app failed to {stage}", False)
    [raised] = server.events[0]["exception"]["values"]
    assert (raised["type"], raised["stacktrace"]["frames"][-1]["function"]) == ("LookupError", "fail")
    assert SECRET in (app.root / "output").read_text()


UPLOAD = """
import fastapi
from telemetry_core.web import AsgiMiddleware
api = fastapi.FastAPI()
api.add_middleware(AsgiMiddleware)

@api.post("/{name}")
async def upload(name: str, request: fastapi.Request):
    open("reading", "w").close()
    await request.body()
    fail(name)
"""


def test_a_client_that_disconnects_is_no_error(app, server):
    app.send_to(server.dsn)
    port = free_port()
    process = serve(app, UPLOAD, "uvicorn", "service:api", "--port", port)
    wait_for(lambda: is_listening(port))
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(b"POST /gone HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 99\r\n\r\nhalf")
        wait_for((app.root / "reading").exists)
    assert httpx.post(f"http://127.0.0.1:{port}/{SECRET}").status_code == 500
    process.send_signal(signal.SIGINT)
    finish(process, None)
    assert len(check_the_counts(app, server)) == 1
    assert "the client disconnected" in app.messages


FLASK = """
import flask
from telemetry_core.web import EVENT_ID, WsgiMiddleware
web = flask.Flask(__name__)
web.wsgi_app = WsgiMiddleware(web.wsgi_app)
log.info("preloaded")

@web.errorhandler(500)
def apologise(error):
    return flask.request.environ[EVENT_ID], 500

@web.get("/users/<name>")
def user(name):
    log.info("looking up")
    fail(name)

@web.get("/stream/<name>")
def stream(name):
    return (fail(name) for _ in range(1))
"""


def test_flask_under_gunicorn_stopped_by_sigterm_under_load(app, server):
    app.send_to(server.dsn)
    port, ids = free_port(), []
    options = ["--preload", "--workers", 4, "--bind", f"127.0.0.1:{port}", "--no-control-socket"]
    process = serve(app, FLASK, "gunicorn", *options, "service:web")
    wait_for(lambda: is_listening(port))

    def load():
        with httpx.Client(base_url=f"http://127.0.0.1:{port}") as client, pytest.raises(httpx.TransportError):
            client.get(f"/stream/{SECRET}")
            for _ in range(100_000):
                ids.append(client.get(f"/users/{SECRET}").text)

    with ThreadPoolExecutor(6) as pool:
        loads = [pool.submit(load) for _ in range(6)]
        wait_for(lambda: len(ids) > 300)
        process.terminate()
        [running.result() for running in loads]
    finish(process)
    errors = check_the_counts(app, server)
    assert set(ids) <= {record["id"] for record in errors}
    assert app.messages.count("preloaded") == 1
    routes = collections.Counter(record["safe"]["route"] for record in errors)
    assert routes == {"/users/<name>": len(errors) - 6, "/stream/<name>": 6}
    assert {(r["safe"]["handled"], len(r["safe"]["breadcrumbs"]) <= 1) for r in errors} == {(False, True)}
    assert len({record["pid"] for record in errors}) > 1


CELERY = """
import celery
jobs = celery.Celery(broker=os.environ["BROKER"])

@jobs.task(name="look_up")
def look_up(name):
    fail(name)
"""


def test_a_celery_prefork_worker_on_redis(app, server):
    app.send_to(server.dsn)
    port = free_port()
    app.env["BROKER"] = f"redis://127.0.0.1:{port}/0"
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=app.root, stdout=subprocess.DEVNULL) as redis:
        try:
            wait_for(lambda: is_listening(port))
            options = [
                "--concurrency",
                3,
                "--max-tasks-per-child",
                15,
                "--without-mingle",
                "--without-gossip",
            ]
            worker = serve(app, CELERY, "celery", "-A", "service:jobs", "worker", *options)
            send = "[jobs.send_task('look_up', [sys.argv[1]]) for _ in range(60)]"
            app.run(f"import celery\njobs = celery.Celery(broker=os.environ['BROKER'])\n{send}", SECRET)
            wait_for(
                lambda: (app.root / "raised").exists() and (app.root / "raised").stat().st_size == 60, 90
            )
            worker.terminate()
            finish(worker, None)
        finally:
            redis.terminate()
    errors = check_the_counts(app, server)
    assert errors[0]["exception"]["frames"][-1]["function"] == "fail"
    assert len({record["pid"] for record in errors}) > 3
