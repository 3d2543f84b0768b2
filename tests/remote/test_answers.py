"""The forms that a server's answer may take on the wire."""

import socket
import threading

import pytest

from telemetry_core.sinks.http import Poster, ServerFailed

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


def post(answer):
    def serve():
        with listener.accept()[0] as connection:
            connection.recv(65_536)
            connection.sendall(answer)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            return Poster(f"http://127.0.0.1:{listener.getsockname()[1]}", {}).post(b"")
        finally:
            thread.join()


@pytest.mark.parametrize(
    ("answer", "body"),
    [
        (OK + b"content-length: 2\r\n" * 2 + b"\r\nabc", b"ab"),
        (b"HTTP/1.0 200\n\nuntil the end", b"until the end"),
        (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: x\r\n\r\n" + OK + b"\r\na", b"a"),
        (CHUNKED + b"2;x=y\r\nab\r\nA\r\n0123456789\r\n0\r\nTrailer: 1\r\n\r\n", b"ab0123456789"),
        (OK + b"Content-Length: 99999\r\n\r\n" + b"x" * 65_536, b"x" * 65_536),
        (CHUNKED + b"fffff\r\n" + b"x" * 65_536, b"x" * 65_536),
    ],
    ids=["length", "no length", "interim", "chunks", "long", "long chunk"],
)
def test_the_body_is_read(answer, body):
    reply = post(answer)
    assert (reply.status, reply.body) == (200, body)


def test_headers_ignore_case_and_are_joined():
    headers = post(OK + b"X-Limit: a\r\nx-limit: b\r\n c\r\n\r\n").headers
    assert (headers["X-LIMIT"], dict(headers)) == ("a, b c", {"X-Limit": "a, b c"})


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"SSH-2.0\r\n",
        OK + b"Content-Length: 9\r\n\r\nab",
        CHUNKED + b"2\r\nab\r\n",
        OK + b"A: b\r\n" * 101,
    ],
    ids=["nothing", "not HTTP", "cut short", "no last chunk", "endless headers"],
)
def test_a_broken_answer_is_the_servers_failure(answer):
    with pytest.raises(ServerFailed):
        post(answer)
