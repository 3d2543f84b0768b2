"""A run pays for the splitter and for HTTP only at its first error, unless it will live long."""

import pytest

SLOW = ["importlib.metadata", "sentry_sdk", "ssl", "telemetry_plugins.splitter", "urllib3"]
TEMPLATE = "no account for <*>"


@pytest.mark.parametrize("with_sentry", [False, True])
def test_a_run_without_an_error_loads_nothing_that_only_errors_need(app, server, with_sentry):
    app.config["packages"] = ["__main__", "app"]  # a package, so that its version is looked up
    if with_sentry:
        app.send_to(server.dsn)
    program = f"""
        with configure(CONFIG) as telemetry:
            for n in range(3):
                log.info("step", n=n)
            log.warning("odd", exc=KeyError("k"))
            if sys.argv[1:]:
                log.error("failed")
            assert telemetry.flush(30)
        print(*(name for name in {SLOW} if name in sys.modules))
    """
    assert app.run(program).stdout.split() == []
    assert app.messages == ["step", "step", "step", "odd"]

    loaded = app.run(program, "fail").stdout.split()
    assert "telemetry_plugins.splitter" in loaded
    assert "ssl" not in loaded  # this server speaks plain HTTP
    assert len(server.events) == with_sentry


FAIL = """
import atexit

def fail(*_):
    assert "telemetry_plugins.splitter" not in sys.modules
    try:
        raise LookupError(f"no account for {sys.argv[1]}")
    except LookupError as error:
        log.error(error)

def descend(depth):
    return descend(depth - 1) if depth else fail()
"""
FIRST_ERRORS = {
    "exit handler": "configure(CONFIG); atexit.register(fail)",
    "exit handler from before configure": "atexit.register(fail); configure(CONFIG)",
    "signal handler": "configure(CONFIG); signal.signal(signal.SIGTERM, fail); signal.raise_signal(15)",
    "forked child": "configure(CONFIG); os.wait() if os.fork() else (fail(), os._exit(0))",
    "nearly full stack": "configure(CONFIG); descend(sys.getrecursionlimit() - 60)",
}


@pytest.mark.parametrize("place", FIRST_ERRORS)
def test_the_first_error_gets_its_template_wherever_it_comes_from(app, server, place):
    app.send_to(server.dsn)
    assert app.run(FAIL + FIRST_ERRORS[place], "jane").stderr == ""
    (record,) = app.records
    assert (record["message"], record["safe"]["exception"]["message"]) == ("no account for jane", TEMPLATE)
    assert {event["exception"]["values"][0]["value"] for event in server.events} == {TEMPLATE}
    assert b"jane" not in server.received


def test_close_counts_a_first_error_that_had_no_stack_left(app):
    source = "t = configure(CONFIG); descend(sys.getrecursionlimit() - 10); print(t.close().ok)"
    done = app.run(FAIL + source, "jane")
    assert done.stdout == "False\n"
    assert "1 event did not reach sink 'jsonl'" in done.stderr
    assert app.messages == ["events were dropped before they reached a sink"]


def test_after_prepare_the_first_error_imports_nothing(app, server):
    app.send_to(server.dsn)
    done = app.run("""
        telemetry = configure(CONFIG)
        telemetry.prepare()
        loaded = set(sys.modules)
        try:
            int("jane")
        except ValueError as error:
            log.error(error)
        assert telemetry.flush(30)
        print(*set(sys.modules) - loaded)
    """)
    assert (done.stdout.split(), len(server.events)) == ([], 1)


MIDDLEWARE = "from telemetry_core import web; web.{}Middleware(print)"
LONG_LIVES = {
    "wsgi after": f"configure(CONFIG); {MIDDLEWARE.format('Wsgi')}",
    "asgi before": f"{MIDDLEWARE.format('Asgi')}; configure(CONFIG)",
    **{name: f"CONFIG['enable'].append({name!r}); configure(CONFIG)" for name in ("django", "celery", "rq")},
}


@pytest.mark.parametrize("kind", LONG_LIVES)
def test_a_process_that_will_live_long_loads_the_splitter_at_its_start(app, kind):
    app.send_to("https://key@127.0.0.1:9/1")
    loaded = app.run(LONG_LIVES[kind] + "; print(*sys.modules)").stdout.split()
    assert "telemetry_plugins.splitter" in loaded
    assert "telemetry_core._remote.http.tls" not in loaded
    assert "ssl" not in loaded or kind in ("django", "celery", "rq")  # which import it themselves
