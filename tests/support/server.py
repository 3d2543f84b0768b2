"""A scripted loopback HTTP server that keeps the bytes it receives."""

import contextlib
import gzip
import json
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer


@dataclass
class Reply:
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: bytes | str | dict = b"{}"


HANG = Reply(-1)
DISCONNECT = Reply(-2)


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes
    status: int = 0

    @property
    def raw(self):
        return f"{self.path} {self.headers} ".encode() + self.body

    @property
    def event(self):
        return json.loads(self.body.splitlines()[-1])


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server(ThreadingTCPServer):
    """Answers from `script` while it lasts, then with `answer`, which may be a function of the request."""

    daemon_threads = allow_reuse_address = True
    block_on_close = False
    request_queue_size = 128

    def __init__(self, port=0, tls=None):
        super().__init__(("127.0.0.1", port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.port = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.dsn = self.url.replace("://", "://key@") + "/1"
        self.requests, self.script, self.answer = [], [], Reply()
        self.stopping = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exc_info):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    @property
    def events(self):
        """The Sentry events that were accepted."""
        return [request.event for request in self.requests if request.status == 200]

    @property
    def occurrences(self):
        """Sent plus folded. Delivery is at least once, so an id counts once, as it does in Sentry."""
        by_id = {event["event_id"]: event for event in self.events}
        return sum(event["contexts"].get("repeats", {"count": 1})["count"] for event in by_id.values())

    @property
    def received(self):
        return b"\n".join(request.raw for request in self.requests)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_POST(self):
        server, size = self.server, int(self.headers.get("Content-Length", 0))
        request = Request(self.command, self.path, dict(self.headers), self.rfile.read(size))
        if len(request.body) < size:  # the client was killed
            self.close_connection = True
            return
        if self.headers.get("Content-Encoding") == "gzip":
            request.body = gzip.decompress(request.body)
        reply = server.script.pop(0) if server.script else server.answer
        reply = reply(request) if callable(reply) else reply
        request.status = reply.status
        server.requests.append(request)
        if reply is HANG:
            server.stopping.wait()
        if reply.status < 0:
            self.close_connection = True
            return
        body, headers = reply.body, dict(reply.headers)
        if isinstance(body, dict):
            body, headers = json.dumps(body), {"Content-Type": "application/json"} | headers
        body = body.encode() if isinstance(body, str) else body
        self.send_response(reply.status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_DELETE = do_CONNECT = do_POST

    def log_message(self, *args):
        pass
