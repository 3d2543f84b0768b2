"""The `django` plugin, in a project that real servers run."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from support import wait_for
from support.app import App, finish
from support.server import Server, free_port, is_listening

SECRET = "zq81walrus"

CONFIGURE = """
import json, os, telemetry_core
telemetry_core.configure(json.loads(os.environ["TEST_CONFIG"]))
"""

SETTINGS = """
import os
SECRET_KEY, ALLOWED_HOSTS, ROOT_URLCONF = "key", ["127.0.0.1", "testserver"], "project.urls"
INSTALLED_APPS = ["shop.apps.ShopConfig", "bought", "vendored", os.environ["ADD_ON"]]
MIDDLEWARE = ["django.middleware.common.CommonMiddleware", "shop.views.middleware"]
if "QUIET" in os.environ:
    LOGGING = {"version": 1}  # disables Django's loggers
"""

VIEWS = """
import asyncio, importlib, logging, time
from django.core.exceptions import BadRequest, PermissionDenied, SuspiciousOperation
from django.http import Http404, HttpResponse, StreamingHttpResponse
from rest_framework.viewsets import ViewSet
from telemetry_core import Safe, log
from telemetry_core.web import EVENT_ID

def middleware(get_response):
    def handle(request):
        if "early" in request.GET:
            raise LookupError(f"no session {request.GET['early']}")
        return get_response(request)
    return handle

def apologise(request):
    return HttpResponse(getattr(request, "scope", request.META).get(EVENT_ID, ""), status=500)

def user(request, name):
    log.info("looking up", n=Safe(int(request.GET.get("n", 0))))
    time.sleep(0.01)
    raise LookupError(f"no user {name}")

async def async_user(request, name):
    log.info("looking up", n=Safe(int(request.GET.get("n", 0))))
    await asyncio.sleep(0.01)
    raise LookupError(f"no user {name}")

def status(request, code, **others):
    return HttpResponse(status=int(code))

def explained(request):
    logging.getLogger("shop").error("the bank is down")
    return HttpResponse(status=502)

def refuse(request, how):
    raise [Http404, PermissionDenied, BadRequest, SuspiciousOperation][how]("refused")

def stream(request, name):
    def pieces():
        yield b"a"
        raise LookupError(f"no piece {name}")
    return StreamingHttpResponse(pieces())

def upload(request):
    return HttpResponse(request.body)

def call(request, package):
    importlib.import_module(package).fail()

class Down(ViewSet):
    authentication_classes = permission_classes = ()
    def perform_authentication(self, request): pass
    def retrieve(self, request, pk):
        return HttpResponse(status=503)
"""

URLS = r"""
import os
from django.urls import include, path, re_path
from rest_framework.routers import SimpleRouter
from . import views
router = SimpleRouter()
router.register("orders", views.Down, "order")
router.register("parcels", views.Down, "parcel")
urlpatterns = [
    path("users/<name>", views.user),
    path("async/<name>", views.async_user),
    path("a/<int:code>/<name>", views.status),
    path("b/<int:code>/<name>", views.status),
    path("explained", views.explained),
    path("refuse/<int:how>", views.refuse),
    path("stream/<name>", views.stream),
    path("upload", views.upload),
    path("call/<package>", views.call),
    path(f"{os.environ['TENANT']}/home/<name>", views.user),
    path(os.environ["TENANT"], views.user, {"name": ""}),
    re_path(r"^old/(?P<name>[^/]+)/$", views.user),
    re_path(rf"^for/(?P<name>{os.environ['TENANT']})/$", views.user),
    path("api/", include(router.urls)),
]
"""

OUR_MIDDLEWARE = {"wsgi": "WsgiMiddleware", "asgi": "AsgiMiddleware"}


def write_project(app, server, configure_in=None, wrapped=False):
    app.send_to(server.dsn, enable=["sentry", "django"], max_repeats_per_minute=0)
    app.env |= {"DJANGO_SETTINGS_MODULE": "project.settings", "ADD_ON": "add_on", "TENANT": SECRET}
    app.env["PYTHONPATH"] = str(app.root / "vendor")
    app.write("project/__init__.py", "")
    app.write("project/settings.py", CONFIGURE * (configure_in == "settings") + SETTINGS)
    app.write(
        "project/urls.py",
        "from django.urls import include, path\nhandler500 = 'shop.views.apologise'\n"
        "urlpatterns = [path('shop/', include('shop.urls'))]",
    )
    for kind, middleware in OUR_MIDDLEWARE.items():
        lines = [
            CONFIGURE * (configure_in == "before"),
            f"from django.core.{kind} import get_{kind}_application\napplication = get_{kind}_application()",
            CONFIGURE * (configure_in == "after"),
            f"from telemetry_core.web import {middleware}\napplication = {middleware}(application)" * wrapped,
        ]
        app.write(f"project/{kind}.py", "\n".join(lines))
    app.write("shop/apps.py", "import django.apps\nclass ShopConfig(django.apps.AppConfig): name = 'shop'")
    app.write("shop/views.py", VIEWS)
    app.write("shop/urls.py", URLS)
    for package in "shop", "bought", "vendor/vendored", "add_on":
        text = f"the words of {package.rpartition('/')[2]}"
        app.write(f"{package}/__init__.py", f"def fail(): raise ValueError('{text}')")
    # As `pip install --target .` leaves it.
    app.write("bought-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: bought\nVersion: 1.0\n")
    app.write("bought-1.0.dist-info/RECORD", "bought/__init__.py,,\n")


class Site:
    def __init__(self, app, server, port, kind):
        self.app, self.server, self.port, self.kind = app, server, port, kind

    def get(self, path, **options):
        url = f"http://127.0.0.1:{self.port}/shop/{path}"
        return httpx.get(url, timeout=60, trust_env=False, **options)

    def errors_of(self, action):
        """The errors that `action` makes, all of which must be sent. A last request marks the end."""
        before = len(self.errors)
        action()
        last = self.get("users/last").text
        wait_for(lambda: last in {event["event_id"] for event in self.server.events})
        found = [record for record in self.errors[before:] if record["id"] != last]
        wait_for(lambda: {r["id"] for r in found} <= {event["event_id"] for event in self.server.events})
        return found

    @property
    def errors(self):
        return [record for record in self.app.records if record["level"] in ("error", "critical")]


@contextmanager
def serving(app, server, command):
    port = free_port()
    arguments = {
        "wsgi": f"gunicorn -b 127.0.0.1:{port} --threads 4 --no-control-socket project.wsgi",
        "asgi": f"uvicorn --port {port} project.asgi:application",
        "runserver": f"django runserver --noreload 127.0.0.1:{port}",
    }
    with open(app.root / "output", "w") as output:
        process = app.spawn("-m", *arguments[command].split(), stdout=output, stderr=output)
    try:
        wait_for(lambda: is_listening(port))
        yield Site(app, server, port, command)
    finally:
        process.send_signal(signal.SIGTERM)
        finish(process, None)


@pytest.fixture(
    scope="module",
    params=[
        "wsgi-settings",
        "wsgi-after-wrapped",
        "wsgi-before-quiet",
        "asgi-settings-quiet",
        "asgi-after-wrapped",
    ],
)
def site(request, tmp_path_factory):
    kind, configure_in, *options = request.param.split("-")
    app = App(tmp_path_factory.mktemp("django"))
    with Server() as server:
        write_project(app, server, configure_in, wrapped="wrapped" in options)
        if "quiet" in options:
            app.env["QUIET"] = "1"
        with serving(app, server, kind) as site:
            yield site


@pytest.mark.parametrize("view", ["users", "async"])
def test_an_exception_is_one_event_with_its_route_and_its_own_breadcrumbs(site, view):
    ids = []

    def load():
        with ThreadPoolExecutor(4) as pool:
            ids.extend(pool.map(lambda n: site.get(f"{view}/{SECRET}?n={n}").text, range(8)))

    errors = site.errors_of(load)
    assert sorted(record["id"] for record in errors) == sorted(ids)
    for record in errors:
        safe = record["safe"]
        assert record["request"]["path"] == f"/shop/{view}/{SECRET}"
        assert (safe["method"], safe["route"], safe["handled"]) == ("GET", f"/shop/{view}/<name>", False)
        assert [crumb["fields"] for crumb in safe["breadcrumbs"]] == [{"n": ids.index(record["id"])}]
    assert SECRET.encode() not in site.server.received
    assert b"no user <*>" in site.server.received


def test_an_exception_in_a_middleware_has_no_route_yet(site):
    [record] = site.errors_of(lambda: site.get(f"users/x?early={SECRET}"))
    assert (record["safe"]["exception"]["message"], record["safe"].get("route")) == ("no session <*>", None)


def test_an_exception_in_a_streamed_body(site):
    def read():
        with pytest.raises(httpx.TransportError):
            site.get(f"stream/{SECRET}")

    [record] = site.errors_of(read)
    assert record["safe"]["exception"]["message"] == "no piece <*>"
    assert record["safe"]["route"] == "/shop/stream/<name>"


def test_returned_5xx_are_grouped_by_route_and_status(site):
    paths = [f"a/503/{SECRET}", "a/503/other", "a/500/x", "b/503/x", "api/orders/1/", "api/parcels/1/"]
    errors = [record["safe"] for record in site.errors_of(lambda: list(map(site.get, paths)))]
    fingerprints = [safe["fingerprint"] for safe in errors]
    assert list(map(fingerprints.index, fingerprints)) == [0, 0, 2, 3, 4, 5]
    assert errors[0]["message"] == "responded with status 503"
    assert errors[0]["route"] == "/shop/a/<int:code>/<name>"
    assert SECRET.encode() not in site.server.received


def test_a_5xx_that_the_view_has_explained_is_one_event(site):
    [record] = site.errors_of(lambda: site.get("explained"))
    assert (record["message"], record["safe"]["route"]) == ("the bank is down", "/shop/explained")


def test_the_clients_faults_are_no_errors(site):
    def misbehave():
        paths = ["nowhere", *(f"refuse/{how}" for how in range(4)), "a/429/x"]
        assert [site.get(path).status_code for path in paths] == [404, 404, 403, 400, 400, 429]
        assert site.get("users/x", headers={"Host": "other.example"}).status_code == 400
        with socket.create_connection(("127.0.0.1", site.port)) as client:
            head = b"POST /shop/upload HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 99\r\n\r\n"
            client.sendall(head + b"half")

    assert site.errors_of(misbehave) == []


def test_a_route_leaves_only_as_the_program_spells_it(site):
    routes = {
        f"{SECRET}/home/x": "/shop/<*>/home/<name>",
        SECRET: "/shop/<*>",
        f"old/{SECRET}/": "/shop/old/<name>/",
        f"for/{SECRET}/": "/shop/for/<name>/",
        f"api/orders/{SECRET}/": "/shop/api/orders/<*>/",
    }
    errors = site.errors_of(lambda: list(map(site.get, routes)))
    assert [record["safe"]["route"] for record in errors] == list(routes.values())
    assert SECRET in errors[0]["request"]["route"]
    assert SECRET.encode() not in site.server.received
    assert b"/shop/<*>/home/<name>" in site.server.received


def test_only_the_projects_own_apps_are_trusted(site):
    packages = ["shop", "bought", "vendored", "add_on"]
    errors = site.errors_of(lambda: [site.get(f"call/{package}") for package in packages])
    assert [r["exception"]["message"] for r in errors] == [f"the words of {name}" for name in packages]
    assert [name for name in packages if f"words of {name}".encode() in site.server.received] == ["shop"]
    assert [r["safe"]["exception"]["frames"][-1]["in_app"] for r in errors] == [True, False, False, False]


def test_runserver(app, server):
    write_project(app, server, "settings")
    with serving(app, server, "runserver") as site:
        errors = site.errors_of(lambda: [site.get("users/x"), site.get("a/503/x")])
    assert [record["safe"]["route"] for record in errors] == [
        "/shop/users/<name>",
        "/shop/a/<int:code>/<name>",
    ]


def test_an_error_before_the_settings_are_loaded_does_not_cost_the_apps_their_trust(app, server):
    write_project(app, server)
    app.config["variables"] = "local"
    app.run("""
        configure(CONFIG)
        import django, shop
        with boundary("early"):
            shop.fail()
        django.setup()
        from django.test import Client
        Client(raise_request_exception=False).get("/shop/users/jane")
    """)
    early, late = (record for record in app.records if "safe" in record)
    assert early["safe"]["exception"].get("message") is None
    assert (late["safe"]["exception"]["message"], late["safe"]["route"]) == (
        "no user <*>",
        "/shop/users/<name>",
    )
    assert "jane" in json.dumps(late["exception"]["frames"])


def test_an_upload_that_breaks_off_is_no_error(app, server):
    write_project(app, server)
    app.run("""
        configure(CONFIG)
        from django.test import RequestFactory
        from project.wsgi import application
        class Reset:
            def read(self, size): raise ConnectionResetError
            readline = read
        environ = RequestFactory().post("/shop/upload", {"a": "b"}).environ | {"wsgi.input": Reset()}
        assert application(environ, lambda *args: None).status_code == 500
    """)
    assert [(record["level"], record["message"]) for record in app.records] == [
        ("info", "the client disconnected")
    ]


def test_it_survives_a_second_configure_and_undoes_itself(app, server):
    write_project(app, server)
    app.run("""
        import logging
        from django.core.handlers import asgi, base, wsgi
        from django.core.signals import got_request_exception
        from django.test import RequestFactory
        from project.wsgi import application

        def state():
            classes = asgi.ASGIHandler, base.BaseHandler, wsgi.WSGIHandler
            return [dict(vars(cls)) for cls in classes], len(got_request_exception.receivers)

        def get(path):
            return application(RequestFactory().get(path).environ, lambda *args: None)

        before, logged = state(), []
        logging.getLogger("django.request").addFilter(lambda record: logged.append(record) or True)
        configure(CONFIG)
        with configure(CONFIG):
            assert state() != before
            assert get("/shop/a/503/x").status_code == 503
            assert len(logged) == 1
        assert state() == before
        with configure(CONFIG | {"enable": []}):
            get("/shop/a/503/x")
    """)
    assert app.messages == ["responded with status 503", "Service Unavailable: /shop/a/503/x"]


def test_another_librarys_wrapper_outlives_ours(app, server):
    write_project(app, server)
    app.run("""
        from django.core.handlers.base import BaseHandler
        from django.test import Client
        import project.wsgi
        with configure(CONFIG):
            ours = BaseHandler.get_response
            BaseHandler.get_response = theirs = lambda self, request: ours(self, request)
        assert BaseHandler.get_response is theirs
        with configure(CONFIG | {"enable": [], "disable": ["logging"]}):
            assert Client().get("/shop/a/503/x").status_code == 503
    """)
    assert app.messages == []


@pytest.mark.parametrize(("installed", "trusted"), [("project shop", True), ("project", False)])
def test_an_installed_project_owns_what_was_installed_with_it(app, server, installed, trusted):
    write_project(app, server)
    files = [file for name in installed.split() for file in (app.root / name).iterdir()]
    app.write("site-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: site\nVersion: 1.0\n")
    app.write("site-1.0.dist-info/RECORD", "".join(f"{f.parent.name}/{f.name},,\n" for f in files))
    app.run("""
        configure(CONFIG)
        import project.wsgi, shop
        with boundary("job"):
            shop.fail()
    """)
    assert (b"the words of shop" in server.received, b"ValueError" in server.received) == (trusted, True)


def test_apps_that_split_settings_list_are_trusted(app, server):
    write_project(app, server)
    app.write("project/conf/base.py", SETTINGS)
    app.write("project/conf/live.py", "from .base import *")
    app.env["DJANGO_SETTINGS_MODULE"] = "project.conf.live"
    app.run("""
        configure(CONFIG)
        import project.wsgi, add_on, shop
        for package in shop, add_on:
            with boundary("job"):
                package.fail()
    """)
    assert (b"words of shop" in server.received, b"words of add_on" in server.received) == (True, False)


def test_a_wrong_answer_about_packages_is_reported_and_the_error_is_kept(app, server):
    app.send_to(server.dsn)
    app.run("""
        class Wrong:
            @hookimpl
            def telemetry_packages(self):
                return "shop"
        configure(CONFIG, plugins=[Wrong()])
        log.error("the bank is down")
    """)
    assert b"the bank is down" in server.received
    assert any("plugin 'Wrong' failed" in message for message in app.messages)
