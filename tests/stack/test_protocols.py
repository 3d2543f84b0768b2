"""What a server or a proxy on the way expects of us."""

import json
import socket
import threading
from datetime import UTC, datetime
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest

from support.server import Reply

FAIL = 'configure(CONFIG)\nlog.error("failed")'


def test_an_envelope_says_when_it_was_sent(app, server):
    app.send_to(server.dsn)
    app.run(FAIL)
    sent_at = datetime.fromisoformat(json.loads(server.requests[0].body.splitlines()[0])["sent_at"])
    assert datetime.fromisoformat(app.records[0]["timestamp"]) <= sent_at <= datetime.now(UTC)


def test_a_login_page_is_no_delivery(app, server):
    app.send_to(server.dsn)
    server.answer = Reply(200, body="<!doctype html><p>Welcome, guest")
    app.run(FAIL)
    assert server.requests and len(app.outbox) == 1


@pytest.fixture
def socks(server):
    """A SOCKS5 proxy that notes the name that it is asked for, and leads every connection to `server`."""

    def copy(source, target):
        while data := source.recv(4096):
            target.sendall(data)

    class Handler(StreamRequestHandler):
        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\5\0")
            proxy.asked.append(self.rfile.read(self.rfile.read(5)[4] + 2)[:-2])
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", server.port)) as onward:
                threading.Thread(target=copy, args=(onward, self.connection), daemon=True).start()
                copy(self.connection, onward)
                onward.shutdown(socket.SHUT_RDWR)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.asked = []
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.mark.parametrize("variable", ["http_proxy", "ALL_PROXY"])
def test_a_socks_proxy_is_obeyed(app, server, socks, variable):
    app.send_to(server.dsn.replace("127.0.0.1", "localhost"))
    env = {variable: f"socks5h://127.0.0.1:{socks.server_address[1]}"}
    app.run('sys.modules["socks"] = None\n' + FAIL, env=env)
    assert not server.requests and len(app.outbox) == 1
    assert "PySocks" in app.cli("doctor", "--config", app.write_config(), status=1).stdout
    app.run(FAIL, env=env)
    assert len(server.events) == 2 and set(socks.asked) == {b"localhost"}
