"""Our HTTP connections, when a daemon takes their descriptors and when the way is not straight."""

import contextlib
import select
import socket
import socketserver
from textwrap import dedent

import pytest

from support import wait_for
from support.app import finish
from support.https import POSTING_SINK, trusted_context
from support.server import HANG, Reply, Server
from telemetry_core.sinks.http import Poster

DAEMON = """
    import daemon, gc, socket, stat
    def sockets():
        for number in map(int, os.listdir("/dev/fd")):
            if os.path.exists(f"/dev/fd/{number}") and stat.S_ISSOCK(os.fstat(number).st_mode):
                yield number

    state, fork, then = sys.argv[1:]
    poster, failures = Posting().poster, []
    def post():
        try:
            poster.post(b"{}")
        except ConnectionError as error:
            failures.append(error)
    thread = threading.Thread(target=post)
    thread.start()
    if state == "idle":
        thread.join()
    input()
    (ours,) = sockets()
    daemon.DaemonContext(
        detach_process=fork == "fork", stdout=sys.stdout, stderr=sys.stderr, working_directory="."
    ).open()

    host, peer = socket.socketpair()
    peer.sendall(b"for the host")
    os.dup2(host.fileno(), ours)
    thread.join()
    assert len(failures) == (state == "in flight" and fork != "fork"), failures
    if then == "post":
        assert poster.post(b"{}").status == 200
    del poster, failures
    gc.collect()
    os.write(ours, b"from the host")
    assert (os.read(ours, 99), peer.recv(9999)) == (b"for the host", b"from the host")
    print("untouched")
"""


@pytest.mark.parametrize("then", ["post", "collect"])
@pytest.mark.parametrize("fork", ["fork", "no fork"])
@pytest.mark.parametrize("state", ["idle", "in flight"])
def test_a_daemon_reuses_the_number_of_our_connection(app, state, fork, then):

    with Server(tls=trusted_context(app)) as server:
        app.env |= {"URL": server.url, "PYTHONWARNINGS": "ignore::DeprecationWarning"}
        server.script = [HANG] if state == "in flight" else []
        process = app.start(POSTING_SINK + dedent(DAEMON), state, fork, then)
        wait_for(lambda: server.requests)
        process.stdin.write("\n")
        done = finish(process)
    assert (done.stdout, done.stderr) == ("untouched\n", "")


def test_the_end_of_the_interpreter_leaves_a_reused_number_open(app, server):
    source = """
        import ctypes
        poster = Posting().poster
        poster.post(b"{}")
        ours = max(map(int, os.listdir("/dev/fd")))
        os.dup2(os.open("host.txt", os.O_WRONLY | os.O_CREAT), ours)
        libc = ctypes.CDLL(None)
        libc.fdopen.restype = ctypes.c_void_p
        libc.fputs(b"last", ctypes.c_void_p(libc.fdopen(ours, b"w")))  # C flushes this after Python has ended
    """
    assert app.run(POSTING_SINK + dedent(source), env={"URL": server.url}).stderr == ""
    assert (app.root / "host.txt").read_text() == "last"


def test_a_certificate_for_another_name_is_refused(app, monkeypatch):
    with Server(tls=trusted_context(app, "other.example")) as server:
        monkeypatch.setenv("SSL_CERT_FILE", app.env["SSL_CERT_FILE"])
        with pytest.raises(ConnectionError, match="mismatch"):
            Poster(server.url, {}).post(b"{}")


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        port = int(self.rfile.readline().split()[1].rpartition(b":")[2])
        while self.rfile.readline().strip():
            pass
        with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
            self.server.tunnels += 1
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.request, self.request: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_one_tunnel_through_a_proxy_carries_many_large_posts(app, scheme):
    context = trusted_context(app)
    with Server(tls=context) as server, Server(tls=context if scheme == "https" else None) as proxy:
        proxy.RequestHandlerClass, proxy.tunnels = Tunnel, 0
        server.answer = Reply(body=b"y" * 50_000)
        source = """
            poster = Posting().poster
            for _ in range(3):
                assert poster.post(b"x" * 3_000_000).body == b"y" * 50_000
        """
        app.run(POSTING_SINK + dedent(source), env={"URL": server.url, "HTTPS_PROXY": proxy.url})
    assert (proxy.tunnels, [len(request.body) for request in server.requests]) == (1, [3_000_000] * 3)


@pytest.mark.parametrize(
    "url", ["ftp://host/", "http://", "http://a b/", "http://host:port/", "http://[::1/"]
)
def test_a_bad_url_is_refused_at_once(url):
    with pytest.raises(ValueError):
        Poster(url, {})
