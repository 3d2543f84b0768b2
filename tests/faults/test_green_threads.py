"""gevent and eventlet, patching at any moment."""

import http.client
import subprocess
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from textwrap import dedent

import pytest

from support import wait_for
from support.app import PRELUDE, finish
from support.https import POSTING_SINK, trusted_context
from support.server import DISCONNECT, Reply, Server, free_port, is_listening

PATCHES = {
    "gevent": "from gevent import Timeout, monkey, sleep, spawn; monkey.patch_all()\n",
    "eventlet": "import warnings; warnings.filterwarnings('ignore', r'\\s*(Eventlet|DSA) is deprecated')\n"
    "from eventlet import Timeout, monkey_patch, sleep, spawn; monkey_patch()\n",
}


def needs(library):
    if find_spec(library) is None:
        pytest.skip(f"{library} has no build for this Python")


@pytest.fixture(params=PATCHES)
def patch(request):
    needs(request.param)

    return PATCHES[request.param]


def run(app, source):
    return app.python(app.write("main.py", source))


@pytest.mark.parametrize(
    "moment", range(4), ids=["before import", "before configure", "after configure", "after sending"]
)
def test_patching_at_any_moment(app, patch, moment):
    steps = [
        PRELUDE + POSTING_SINK,
        "telemetry = configure(CONFIG, plugins=[Posting()]); log.info('starts the timer')\n",
        "log.error('first'); assert telemetry.flush(30)\n",
    ]
    steps.insert(moment, patch)
    steps.append(
        dedent("""
        import subprocess, urllib3
        def work():
            for _ in range(10):
                log.info("working")
                log.error("storm")
                sleep(0.001)
            finished.append(1)
        finished = []
        for _ in range(20):
            spawn(work)
        while len(finished) < 20:
            sleep(0.01)
        assert telemetry.flush(30)
        assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == set()
        child = "import signal; assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])"
        subprocess.run([sys.executable, "-c", child], check=True)
        urllib3.util.create_urllib3_context()  # recurses if urllib3 was imported before the patch
        log.error("sent at exit")
        """)
    )
    with Server(tls=trusted_context(app)) as server:
        app.env["URL"] = server.url
        server.script = [Reply(), DISCONNECT]
        done = run(app, "".join(steps))
    assert done.stderr == ""
    assert (server.occurrences, app.outbox) == (202, [])
    assert (app.messages.count("working"), app.messages.count("storm")) == (200, 200)


def test_configure_loads_no_tls_and_after_prepare_a_post_imports_nothing(app):
    with Server(tls=trusted_context(app)) as server:
        app.env["URL"] = server.url
        source = """
            configure(CONFIG, plugins=[sink := Posting()])
            assert not {"ssl", "urllib3"} & set(sys.modules)
            sink.prepare()
            loaded = set(sys.modules)
            assert sink.poster.post(b"{}").status == 200
            assert set(sys.modules) == loaded
        """
        app.run(POSTING_SINK + dedent(source))


def test_a_sink_that_yields_misses_nothing_and_flush_waits_for_it(app, patch):
    source = """
        class Slow:
            entered = seen = 0
            def write(self, event):
                self.entered += 1
                while logged < min(self.entered, 30):  # so each event arrives while the last is being written
                    sleep(0.001)
                sleep(0.001)
                self.seen += 1
            @hookimpl
            def telemetry_local_sinks(self):
                return [self]
        telemetry = configure(CONFIG, plugins=[sink := Slow()])
        logged = 0
        spawn(log.info, "takes the sinks")
        while logged < 30:
            if sink.entered > logged or sink.seen == sink.entered > 0:
                log.info("meanwhile")
                logged += 1
            sleep(0.001)
        assert telemetry.flush(30)
        print(sink.seen)
    """
    done = run(app, patch + PRELUDE + dedent(source))
    assert (done.stdout, done.stderr, len(app.messages)) == ("31\n", "", 31)


def test_a_timeout_or_a_kill_passes_through_a_sink(app, patch):
    source = """
        class Stop(BaseException):
            pass
        class Slow:
            def write(self, event):
                sleep(60 if event.message == "slow" else 0)
            @hookimpl
            def telemetry_local_sinks(self):
                return [self]
        def call():
            try:
                log.info("slow")
            except BaseException as error:
                print(type(error).__name__)
        telemetry = configure(CONFIG, plugins=[Slow()])
        with Timeout(0.01):
            call()
        for how in [], [Stop]:
            green = spawn(call)
            sleep(0.01)
            green.kill(*how)
        log.info("still works")
    """
    done = run(app, patch + PRELUDE + dedent(source))
    assert (done.stdout, done.stderr) == ("Timeout\nGreenletExit\nStop\n", "")
    assert app.messages[-1] == "still works"


def test_a_sink_that_uses_patched_sockets_leaks_no_descriptors_or_threads(app, server, patch):
    source = f"""
        import encodings.idna, gc, logging, urllib.request
        class Plain:
            name = destination = "plain"
            def send(self, events):
                logging.makeLogRecord({{}})
                urllib.request.urlopen({server.url!r}, b"{{}}").close()
            @hookimpl
            def telemetry_remote_sinks(self):
                return [self]
        telemetry = configure(CONFIG, plugins=[Plain()])
        counts = []
        for _ in range(5):
            log.error("x")
            assert telemetry.flush(30)
            while len(sys._current_frames()) > 1:
                sleep(0.01)
            gc.collect()
            counts.append((len(os.listdir("/dev/fd")), threading.active_count()))
        assert counts[1] == counts[-1], counts
    """
    assert run(app, patch + PRELUDE + dedent(source)).stderr == ""
    assert len(server.requests) == 5


def test_preloaded_gunicorn_with_gevent_through_an_outage_and_a_storm(app):
    needs("gevent")
    source = """
        telemetry = configure(CONFIG)
        log.error("while loading")
        assert telemetry.flush(30)
        def application(environ, start_response):
            log.info("request")
            log.error("storm")
            start_response("200 OK", [])
            return [b"%d" % len(signal.pthread_sigmask(signal.SIG_BLOCK, []))]
    """
    app.write("shop.py", PRELUDE + dedent(source))
    port = free_port()

    def request(_):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        connection.request("GET", "/")
        return connection.getresponse().read()

    with Server(tls=trusted_context(app)) as server:
        app.send_to(server.dsn)
        app.env["HOME"] = app.env["XDG_RUNTIME_DIR"] = str(app.root)  # for gunicorn's control socket
        server.script, server.answer = [Reply()], DISCONNECT
        options = ["--preload", "-k", "gevent", "-w", "2", "-b", f"127.0.0.1:{port}", "shop:application"]
        gunicorn = app.spawn("-m", "gunicorn", *options, stdout=subprocess.DEVNULL)
        try:
            wait_for(lambda: is_listening(port))
            with ThreadPoolExecutor(8) as pool:
                assert set(pool.map(request, range(200))) == {b"0"}
            wait_for(lambda: len(server.requests) > 1)
            server.answer = Reply()
            wait_for(lambda: len(server.events) > 10 and not app.outbox)
        finally:
            gunicorn.terminate()
        said = finish(gunicorn).stderr
        assert "Traceback" not in said and "MonkeyPatchWarning" not in said
    assert (server.occurrences, app.messages.count("storm"), app.messages.count("request")) == (201, 200, 200)
