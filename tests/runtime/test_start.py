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


ROUTINE = r"""
    slowly = {"jsonl": {"flush_interval": 600}}
    configure(CONFIG | {"level": "debug", "version": "1.0", "safe_fields": ["plan"], "plugins": slowly})
    user = sys.argv[1]
    log.info("the first line begins a batch")
    ids = [
        log.info("no fields"),
        log.debug("a detail", n=1),
        log.info(f"hello {user}", user=user, ratio=0.5, ok=True, nothing=None),
        log.info("a listed field", plan="pro"),
        log.info('naïve "quotes"\n', text="日本\t"),
    ]
    with log.context(user="outer", plan="free"):
        ids.append(log.info("in a context", user=user))
    os.environ["DO_NOT_TRACK"] = "1"
    ids.append(log.info("without consent"))
    del os.environ["DO_NOT_TRACK"]

    log.info(f"fetching https://{user}:hunter2@example.com/")
    log.info("a query", url="https://example.com/?token=hunter2")
    log.info("an attested field", attempt=Safe(2))
    log.info("odd values", nan=float("nan"), huge=10**30)
    log.info("a lone surrogate", text="\udc80")
    log.info("a long value", text="x" * 100_000)
    items = [1]
    log.info("a list that changes", items=items)
    items.append(2)
    with log.context(tier=Safe("gold")):
        log.info("in an attested context")
    log.error("failed")
"""


def test_each_message_is_logged_and_becomes_a_breadcrumb_if_it_had_consent(app):
    app.run(ROUTINE, "jane")
    assert len(app.records) == 17
    *earlier, error = app.records
    crumbs = error["safe"]["breadcrumbs"]
    consented = [record for record in earlier if record["message"] != "without consent"]
    assert [crumb["timestamp"] for crumb in crumbs] == [record["timestamp"] for record in consented]
    assert [(crumb["message"], crumb["fields"]) for crumb in crumbs[3:5]] == [
        ("hello <*>", {}),
        ("a listed field", {"plan": "pro"}),
    ]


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
