"""Reaching a server through TLS and proxies, and what is said when a setting stands in the way."""

import contextlib
import json
import os
import select
import socket
import socketserver
import ssl
import subprocess
from base64 import b64encode

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as otlp
from opentelemetry.semconv._incubating.attributes import app_attributes

from support.server import Reply, Server, free_port
from telemetry_core import configure, log
from telemetry_core._remote.http import streams
from telemetry_core.sinks.http import ConnectionOptions, Poster, ServerFailed

SECRET = "zq81walrus"
FAIL = (
    "telemetry = configure(CONFIG); log.error('one'); log.error('two'); telemetry.flush(float(sys.argv[1]))"
)
MUTUAL = {"ca_certs": "ca/ca.pem", "cert_file": "client.pem", "key_file": "client.key"}


@pytest.fixture(autouse=True)
def no_settings_of_this_machine(app, monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")):
            monkeypatch.delenv(name)
            app.env.pop(name, None)


@pytest.fixture
def tls(app):
    """A server's context. Its authority and a client's certificate are files of the app."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    app.write("ca/ca.pem", authority.cert_pem.bytes().decode())
    for name, issuer in ("client", authority), ("stranger", trustme.CA()):
        client = issuer.issue_cert("client.example")
        client.cert_chain_pems[0].write_to_path(app.root / f"{name}.pem")
        client.private_key_pem.write_to_path(app.root / f"{name}.key")
    return context


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        head = list(iter(lambda: self.rfile.readline().strip().decode(), ""))
        self.server.heads.append(head)
        port = int(head[0].split()[1].rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.request, self.request: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@pytest.fixture
def tunnel():
    with Server() as proxy:
        proxy.RequestHandlerClass, proxy.heads = Tunnel, []
        yield proxy


def use(app, plugin, server, **options):
    address = {"dsn": server.dsn} if plugin == "sentry" else {"endpoint": server.url}
    app.config |= {"enable": [plugin], "plugins": {plugin: address | options}}


def delivers(app, env=None):
    assert app.run(FAIL, 30, env=env).stderr == ""
    assert app.outbox == []


def is_told(app, setting, env=None):
    """Once on stderr and by `doctor`. Neither they nor any file has the secret."""
    said = app.run(FAIL, 0.7, env=env).stderr
    doctor = app.cli("doctor", "--json", "--config", app.write_config(), env=env, status=1)
    (advice,) = [line for line in said.splitlines() if "Check" in line]
    assert setting in advice
    assert any(setting in problem for problem in json.loads(doctor.stdout)["problems"])
    stored = [f"{file} {file.read_bytes()}" for file in app.directory.rglob("*") if file.is_file()]
    assert SECRET not in "".join([said, doctor.stdout, doctor.stderr, *stored])


def basic(login):
    return f"Basic {b64encode(login.encode()).decode()}"


@pytest.mark.parametrize(
    "env",
    [
        {"REQUESTS_CA_BUNDLE": "ca"},
        {"CURL_CA_BUNDLE": "ca/ca.pem"},
        {"REQUESTS_CA_BUNDLE": "gone.pem", "SSL_CERT_FILE": "ca/ca.pem"},
        {"REQUESTS_CA_BUNDLE": "main.py", "CURL_CA_BUNDLE": "ca"},
    ],
)
def test_the_variables_for_authorities(app, tls, env):
    subprocess.run(["openssl", "rehash", app.root / "ca"], check=True)
    with Server(tls=tls) as server:
        use(app, "sentry", server)
        delivers(app, env)
    assert len(server.events) == 2


def test_an_unknown_authority_is_told_until_it_is_mended(app, tls):
    with Server(tls=tls) as server:
        use(app, "sentry", server)
        is_told(app, "REQUESTS_CA_BUNDLE", {"REQUESTS_CA_BUNDLE": "gone.pem"})
        assert not server.requests
        delivers(app, {"SSL_CERT_FILE": "ca/ca.pem"})
    assert len(server.events) == 4
    app.cli("doctor", "--config", "telemetry.toml")


@pytest.mark.parametrize("plugin", ["sentry", "otel"])
def test_a_client_certificate_is_found_beside_the_config(app, tls, plugin):
    tls.verify_mode = ssl.CERT_REQUIRED
    with Server(tls=tls) as server:
        use(app, plugin, server, **MUTUAL)
        app.write_config()
        source = """
            os.chdir("ca")
            telemetry = configure("../telemetry.toml")
            os.chdir("/")
            log.error("it broke")
            assert telemetry.flush(30)
        """
        app.run(source)
    assert b"it broke" in server.received


@pytest.mark.parametrize(
    ("options", "version", "setting"),
    [
        ({}, "TLSv1_2", "cert_file"),
        ({}, "TLSv1_3", "cert_file"),
        ({"cert_file": "stranger.pem", "key_file": "stranger.key"}, "TLSv1_3", "cert_file"),
        ({"cert_file": "gone.pem"}, "TLSv1_3", "cert_file"),
        (MUTUAL | {"key_file": "locked.key"}, "TLSv1_3", "key_file"),
        (MUTUAL | {"ca_certs": "gone.pem"}, "TLSv1_3", "ca_certs"),
        (MUTUAL | {"ca_certs": "stranger.pem"}, "TLSv1_3", "ca_certs"),
    ],
)
def test_a_wrong_certificate_is_told(app, tls, options, version, setting):
    key = serialization.load_pem_private_key((app.root / "client.key").read_bytes(), None)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    app.write("locked.key", key.private_bytes(*form, serialization.BestAvailableEncryption(b"x")).decode())
    tls.verify_mode, tls.maximum_version = ssl.CERT_REQUIRED, ssl.TLSVersion[version]
    with Server(tls=tls) as server:
        use(app, "sentry", server, **options)
        is_told(app, setting, {"SSL_CERT_FILE": "ca/ca.pem"})
    assert (len(app.outbox), server.requests) == (2, [])


def test_a_renewed_certificate_needs_no_restart(app, tls):
    tls.verify_mode, root = ssl.CERT_REQUIRED, app.root
    files = {"cert_file": root / "stranger.pem", "key_file": root / "stranger.key"}
    with Server(tls=tls) as server:
        poster = Poster(server.url, {}, ConnectionOptions(ca_certs=root / "ca/ca.pem", **files))
        with pytest.raises(ConnectionError, match="client certificate"):
            poster.post(b"")
        for file in files.values():
            file.with_stem("client").replace(file)
        assert poster.post(b"").status == 200


@pytest.mark.parametrize(
    ("plugin", "reply", "setting", "kept"),
    [
        ("sentry", Reply(403), "'dsn' in [plugins.sentry]", 2),
        ("sentry", Reply(404), "'dsn' in [plugins.sentry]", 2),
        (
            "sentry",
            Reply(400, body="<title>400 No required SSL certificate was sent</title>"),
            "cert_file",
            2,
        ),
        ("otel", Reply(401), "'headers' in [plugins.otel]", 0),
        ("otel", Reply(308), "'endpoint'", 2),
    ],
)
def test_a_lasting_answer_is_told(app, server, plugin, reply, setting, kept):
    server.answer = reply
    server.url = server.url.replace("//", f"//{SECRET}:{SECRET}@")
    use(app, plugin, server)
    is_told(app, setting)
    assert len(app.outbox) == kept


def test_https_to_a_plain_port_is_told(app):
    class Plain(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(65_536)
            self.request.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with Server() as server:
        server.RequestHandlerClass = Plain
        app.send_to(server.dsn.replace("http", "https"))
        is_told(app, "'dsn'")


def test_being_offline_is_not_told(app):
    app.send_to(f"https://key@127.0.0.1:{free_port()}/1")
    (said,) = app.run(FAIL, 0.1).stderr.splitlines()
    assert "2 events wait" in said


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("password", [f"{SECRET}#x", f"{SECRET}/?[x]@y"])
def test_a_proxys_password_goes_to_the_proxy_alone(app, server, scheme, password):
    server.answer = Reply(407)
    app.send_to(f"{scheme}://key@127.0.0.1:{free_port()}/1", variables="local")
    variable = f"{scheme.upper()}_PROXY"
    is_told(app, variable, {variable: server.url.replace("//", f"//ann:{password}@")})
    assert server.requests[0].headers["proxy-authorization"] == basic(f"ann:{password}")


@pytest.mark.parametrize(
    "proxy", [f"http://localhost:{SECRET}", f"http://[{SECRET}]", f"ftp://a:{SECRET}@localhost"]
)
def test_nothing_goes_around_a_proxy_that_cannot_be_used(app, server, proxy):
    use(app, "sentry", server, proxy=proxy)
    is_told(app, "proxy")
    assert (len(app.outbox), server.requests) == (2, [])


@pytest.mark.parametrize(
    "password", ["{port}/x", "{port}?x", "{port}#x", "{port}/x?y", "p@127.0.0.1:{port}/x", "p@localhost/x"]
)
def test_a_login_is_never_taken_for_the_server(server, password):
    port = server.url.rpartition(":")[2]
    with pytest.raises(ValueError, match="percent-encoded"):
        Poster(f"http://127.0.0.1:{password.format(port=port)}@127.0.0.1:9", {}).post(b"astray")
    Poster(f"http://ann:{port}%2Fx@127.0.0.1:{port}/a%40b", {}).post(b"control")
    assert [request.body for request in server.requests] == [b"control"]


def test_nor_is_a_login_that_has_no_password():
    with pytest.raises(ValueError, match="percent-encoded"):
        Poster("http://to@localhost/ken@127.0.0.1", {})


def test_a_path_may_hold_an_at_sign_where_no_port_could_be_a_password(server):
    options = ConnectionOptions(proxy=server.url)
    Poster("http://127.0.0.1/hooks/a@b?c=d@e", {}, options).post(b"arrives")
    assert [request.path for request in server.requests] == ["http://127.0.0.1/hooks/a@b?c=d@e"]


@pytest.mark.parametrize("login", [f"ann:{SECRET}#x", f"ann:{SECRET}/x", f"[{SECRET}]:x", f"{SECRET}:\u2100"])
def test_a_url_that_cannot_be_read_is_not_quoted(app, login):
    app.config |= {"enable": ["otel"], "plugins": {"otel": {"endpoint": f"http://{login}@127.0.0.1:9"}}}
    said = app.run(FAIL, 0, status=1).stderr
    doctor = app.cli("doctor", "--config", app.write_config(), status=1).stdout
    assert "percent-encoded" in said and "percent-encoded" in doctor
    assert SECRET not in said + doctor


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_direct"),
    [
        ("127.0.0.1", "a.example, 127.0.0.0/8", True),
        ("127.0.0.1", "127.0.0.9/24", True),
        ("127.0.0.1", "10.0.0.0/8,::1,127.0.0.0/99", False),
        ("[::1]", "::1", True),
        ("[::1]", "::/64", True),
        ("[::1]", "127.0.0.0/8", False),
    ],
)
def test_no_proxy_takes_addresses_and_networks(server, monkeypatch, host, no_proxy, is_direct):
    monkeypatch.setenv("HTTP_PROXY", server.url)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    with contextlib.suppress(ConnectionError):
        Poster(f"http://{host}:{free_port()}", {}).post(b"")
    assert bool(server.requests) != is_direct


@pytest.mark.parametrize("drop", [b"HTTP/1.1 103 Hints\r\n\r\n", b"H"])
def test_a_dripping_answer_runs_out_of_time(monkeypatch, drop):
    monkeypatch.setattr(streams, "_TIMEOUT", 0.3)

    class Drip(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError):
                for _ in range(500):
                    self.request.sendall(drop)
                    self.server.stopping.wait(0.01)

    with Server() as server, pytest.raises(ServerFailed, match="timed out"):
        server.RequestHandlerClass = Drip
        Poster(server.url, {}).post(b"")


def test_each_post_on_one_connection_has_its_own_time_and_answer(server, monkeypatch):
    class Hinting(server.RequestHandlerClass):
        def do_POST(self):
            self.wfile.write(b"HTTP/1.1 103 Hints\r\n\r\n")
            super().do_POST()

    server.RequestHandlerClass, server.answer = Hinting, lambda request: Reply(body=request.body)
    poster, now = Poster(server.url, {}), streams.monotonic
    assert poster.post(b"one").body == b"one"
    monkeypatch.setattr(streams, "monotonic", lambda: now() + 60)
    assert poster.post(b"two").body == b"two"


@pytest.mark.parametrize("headers", [{}, {"Content-Type": "application/x-protobuf"}])
def test_protobuf_that_starts_like_a_web_page_is_not_sent_again(app, server, headers):
    body = otlp.ExportLogsServiceResponse(partial_success={"error_message": "w" * 58}).SerializeToString()
    assert body.startswith(b"\n<")
    server.script = [Reply(200, headers, body)]
    use(app, "otel", server)
    with configure(app.config) as telemetry:
        log.error("failed")
        assert telemetry.flush(30)
    assert len(server.requests) == 1


def test_an_exact_logs_url_with_a_login(app, server):
    url = server.url.replace("//", "//ann:p%40ss@") + "/api/v2/logs/?a=b"
    with configure(app.config | {"enable": ["otel"], "plugins": {"otel": {"logs_endpoint": url}}}):
        log.error("failed")
    (request,) = server.requests
    assert (request.path, request.headers["Authorization"]) == ("/api/v2/logs/?a=b", basic("ann:p@ss"))
    Poster(url, {"authorization": "Bearer ours"}).post(b"")
    assert "Basic" not in str(server.requests[1].headers)


def test_only_the_names_that_opentelemetry_defines_leave_the_app_prefix(app, server):
    taken = {value for name, value in vars(app_attributes).items() if name.startswith("APP_")}
    tags = {name.removeprefix("app."): "x" for name in taken - {"app.build_id"}} | {"screen": "x"}
    use(app, "otel", server)
    with configure(app.config | {"tags": tags, "safe_fields": ["build_id", "build"]}):
        log.error("failed", build_id=7, build=8)
    request = otlp.ExportLogsServiceRequest.FromString(server.requests[0].body)
    names = {pair.key for pair in request.resource_logs[0].scope_logs[0].log_records[0].attributes}
    assert {name for name in names if name.startswith("app.")} == {"app.screen", "app.build"}
    assert {f"telemetry_core.{name}" for name in taken} <= names


SDK = """
    import json, sentry_sdk
    def init():
        sentry_sdk.init(default_integrations=False, **json.loads(sys.argv[1]))
    sys.argv[2] == "before" and init()
    telemetry = configure(CONFIG)
    sys.argv[2] == "after" and init()
    sentry_sdk.capture_message("it broke", "error")
    assert telemetry.flush(30)
"""


@pytest.mark.parametrize(
    ("named_by", "order"),
    [("https_proxy", "before"), ("https_proxy", "after"), ("http_proxy", "after"), ("HTTP_PROXY", "after")],
)
def test_a_sentry_clients_proxy_and_certificates_apply(app, tls, tunnel, named_by, order):
    tls.verify_mode = ssl.CERT_REQUIRED
    app.config["enable"] = ["sentry_sdk"]
    with Server(tls=tls) as server:
        options, env = MUTUAL | {"dsn": server.dsn, "proxy_headers": {"X-Pass": SECRET}}, {}
        (env if named_by.isupper() else options)[named_by] = tunnel.url
        app.run(SDK, json.dumps(options), order, env=env)
    assert b"it broke" in server.received and SECRET.encode() not in server.received
    assert tunnel.heads and all(f"X-Pass: {SECRET}" in head for head in tunnel.heads)


def test_a_sentry_client_can_switch_the_proxy_off(app, server):
    app.config["enable"] = ["sentry_sdk"]
    with Server() as proxy:
        app.run(
            SDK, json.dumps({"dsn": server.dsn, "http_proxy": ""}), "after", env={"HTTP_PROXY": proxy.url}
        )
    assert b"it broke" in server.received and not proxy.requests


def test_doctor_names_the_fault_of_a_sentry_clients_sink(app, server):
    app.config["enable"], server.answer = ["sentry_sdk"], Reply(403)
    app.run(SDK, json.dumps({"dsn": server.dsn}), "after", status=1)
    assert (
        "Check the DSN of sentry_sdk.init()"
        in app.cli("doctor", "--config", app.write_config(), status=1).stdout
    )
