"""What a case may touch: a temporary directory and two loopback ports."""

import contextlib
import socket
import tempfile
from pathlib import Path

from support.server import Reply, Server


class Environment:
    def __init__(self, directory, server, refused):
        self.directory, self.refused = directory, refused
        self._server, self._replies = server, []
        server.answer = lambda request: self._replies[int(request.path.split("/")[1])]

    def url(self, status, body):
        """A URL that gives this answer, as does every path below it. A dict is sent as JSON."""
        self._replies.append(Reply(status, body=body))
        return f"{self._server.url}/{len(self._replies) - 1}/api"


@contextlib.contextmanager
def environment():
    with tempfile.TemporaryDirectory() as directory, Server() as server, socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # held without listening, so that no other test takes the port
        yield Environment(Path(directory), server, f"http://127.0.0.1:{reserved.getsockname()[1]}")
