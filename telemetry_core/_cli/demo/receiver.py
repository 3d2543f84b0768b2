"""A loopback server that takes Sentry envelopes and keeps the bytes."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer


@contextmanager
def receiver() -> Iterator[tuple[str, list[bytes]]]:
    """Yields its DSN, and the list in which each request's headers and body arrive."""
    received: list[bytes] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            received.append(bytes(self.headers) + self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
            """The demo prints its own account."""

    with TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://demo@127.0.0.1:{server.server_address[1]}/1", received
        finally:
            server.shutdown()
