"""Programs that are written for sentry-sdk and know nothing of us but `configure()`."""

import pytest

from support.sdk import SECRET, breadcrumbs, items, run, title, transactions

# The SDK imports every library that it has an integration for. These are hidden only to save that time.
START = """
UNUSED = "anthropic botocore celery django eventlet fastapi gevent grpc loguru openai redis rq starlette"
sys.modules.update(dict.fromkeys(UNUSED.split()))
configure(CONFIG)
import asyncio, sentry_sdk
name, DSN, IS_2 = os.environ["NAME"], os.environ["DSN"], sentry_sdk.VERSION[0] == "2"
sentry_sdk.init(DSN, release="shop@7", traces_sample_rate=1, shutdown_timeout=30)
"""

pytestmark = pytest.mark.usefixtures("sdk")


@pytest.fixture(autouse=True)
def _the_one_line(app):
    app.config["enable"] = ["sentry_sdk"]


def the_failure(app, server, source, is_named=True):
    """The one event that has arrived. The log has its private text, under the same id."""
    run(app, server, source, start=START)
    events = items(server, "event")
    assert len(events) == 1, [title(event) for event in events]
    (record,) = (record for record in app.records if record["id"] == events[0]["event_id"])
    assert SECRET in str(record["exception"])
    if is_named:
        assert events[0]["exception"]["values"][-1]["mechanism"]["handled"] is False
        assert events[0]["transaction"] in transactions(server)
    return events[0]


def test_litestar(app, server):
    source = """
        import httpx
        from litestar import Litestar, post

        @post("/members/{who:str}")
        async def member(who: str, data: dict) -> str:
            raise LookupError(f"no member {who}")

        async def main():
            transport = httpx.ASGITransport(Litestar([member]))
            async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
                reply = await client.post(f"/members/{name}?q={name}", json={name: name}, headers={"X": name})
                assert reply.status_code == 500

        asyncio.run(main())
    """
    event = the_failure(app, server, source)
    assert title(event) == "LookupError: no member <*>"
    assert (event["transaction"], event["tags"]["http.method"]) == ("__main__.member", "POST")


def test_aiohttp(app, server):
    source = """
        from aiohttp import web
        from aiohttp.test_utils import TestClient, TestServer

        async def member(request):
            raise LookupError(f"no member {request.match_info['who']}")

        async def main():
            site = web.Application()
            site.router.add_post("/members/{who}", member)
            async with TestClient(TestServer(site)) as client:
                reply = await client.post(f"/members/{name}?q={name}", json={name: name}, cookies={"a": name})
                assert reply.status == 500

        asyncio.run(main())
    """
    event = the_failure(app, server, source)
    assert title(event) == "LookupError: no member <*>"
    assert event["transaction"] in ("__main__.member", "/members/{who}")


def test_each_way_to_declare_a_route_in_aiohttp(app, server):
    source = """
        from aiohttp import web
        from aiohttp.test_utils import TestClient, TestServer
        from sentry_sdk.integrations.aiohttp import AioHttpIntegration

        by_route = AioHttpIntegration(*["method_and_path_pattern"] * IS_2)
        sentry_sdk.init(DSN, auto_enabling_integrations=False, integrations=[by_route])
        table = web.RouteTableDef()

        @table.get("/a/{who}")
        async def fail(request):
            raise LookupError(name)

        async def main():
            site = web.Application()
            site.add_routes([*table, web.get("/b/{who}", fail)])
            site.router.add_route("GET", "/c/{who}", fail)
            site.router.add_get(f"/{name}/" + "{who}", fail)
            async with TestClient(TestServer(site)) as client:
                for first in "a", "b", "c", name:
                    await client.get(f"/{first}/{name}")

        asyncio.run(main())
    """
    start = START.partition("sentry_sdk.init")[0]
    run(app, server, source, start=start)
    routes = [event["transaction"] for event in items(server, "event")]
    assert routes == ["/a/{who}", "/b/{who}", "/c/{who}", "/<*>/{who}"]


def test_flask_with_sqlalchemy(app, server):
    source = """
        import flask, sqlalchemy as sa

        engine, tables = sa.create_engine("sqlite://"), sa.MetaData()
        members = sa.Table("members", tables, sa.Column("name", sa.String, unique=True))
        tables.create_all(engine)
        web = flask.Flask(__name__)

        @web.post("/members/<who>")
        def join(who):
            with engine.begin() as connection:
                connection.execute(sa.text(f"create table {who} (a)"))
                connection.execute(sa.text(f"select a from {who}"))
                connection.execute(sa.text(f"select name from members where name = '{who}'"))
                for _ in range(2):
                    connection.execute(members.insert().values(name=who))

        reply = web.test_client().post(f"/members/{name}?q={name}", json={name: name}, buffered=True)
        assert reply.status_code == 500
    """
    event = the_failure(app, server, source)
    assert title(event).startswith("IntegrityError")
    assert event["transaction"] in ("__main__.join", "/members/<who>")
    assert breadcrumbs(event)[-5:] == [
        "CREATE",
        "SELECT",
        "SELECT members",
        "INSERT members",
        "INSERT members",
    ]


def test_dramatiq(app, server):
    source = """
        import dramatiq
        from dramatiq.brokers.stub import StubBroker
        from sentry_sdk.integrations.dramatiq import DramatiqIntegration

        by_actor = [DramatiqIntegration()]
        sentry_sdk.init(DSN, traces_sample_rate=1, shutdown_timeout=30, integrations=by_actor)
        broker = StubBroker()
        dramatiq.set_broker(broker)

        @dramatiq.actor(max_retries=0)
        def send_invoice(who):
            raise LookupError(f"no address for {who}")

        worker = dramatiq.Worker(broker, worker_threads=1, worker_timeout=50)
        worker.start()
        send_invoice.send(name)
        broker.join("default", fail_fast=False)
        worker.stop()
    """
    event = the_failure(app, server, source)
    assert title(event) == "LookupError: no address for <*>"
    assert event["transaction"].endswith("send_invoice")


def test_datasette_whose_plugin_calls_init_again(app, server):
    source = """
        from datasette import hookimpl
        from datasette.app import Datasette
        from datasette.plugins import pm

        async def member(request):
            raise LookupError(f"no member {request.url_vars['who']}")

        class Members:
            __name__ = "members"

            @hookimpl
            def register_routes(self):
                return [(r"^/members/(?P<who>.*)$", member)]

        async def main():
            pm.register(Members())
            site = Datasette(metadata={"plugins": {"datasette-sentry": {"dsn": DSN}}})
            reply = await site.client.get(f"/members/{name}?q={name}")
            assert reply.status_code == 500

        asyncio.run(main())
    """
    event = the_failure(app, server, source, is_named=False)
    assert title(event) == "LookupError: no member <*>"
    # The SDK knows only the URL here. Without a transaction, a server names the event after its last frame.
    assert "transaction" not in event
    assert event["exception"]["values"][-1]["stacktrace"]["frames"][-1]["function"] == "member"
