"""The standard `logging` module."""

import sys
import textwrap

import pytest

SECRET = "zq81walrus"
START = "import logging\nname = sys.argv[1]\nconfigure(CONFIG)\n"


def run(app, server, source, **options):

    app.send_to(server.dsn)
    done = app.run(START + textwrap.dedent(source), SECRET, **options)
    assert SECRET.encode() not in server.received
    return done


def sent(server):
    return [event.get("logentry", {}).get("formatted") for event in server.events]


def test_records_become_events_and_leave_as_templates(app, server):
    run(
        app,
        server,
        """
        logger = logging.getLogger("shop.orders")
        logger.warning("below the level")
        logger.error("no user %s", name, extra={"who": name, "attempt": Safe(2)})
        logger.error(f"no group {name}")
        logger.log(logging.CRITICAL, "%(who)s is 100%% gone", {"who": name})
        logging.LoggerAdapter(logger).error("adapted %r", name)
        logging.getLogger(name).error(name)
        try:
            int(name)
        except ValueError:
            logging.exception("parsing failed")
        logging.raiseExceptions = False
        logger.error("too few %s %s", name)
        """,
    )
    expected = ["no user <*>", "no group <*>", "<*> is 100% gone", "adapted <*>", "<name>", "parsing failed"]
    assert sent(server)[:6] == expected
    assert [event.get("logger") for event in server.events[3:5]] == ["shop.orders", None]
    assert server.events[0]["extra"] == {"attempt": 2}
    assert server.events[2]["level"] == "fatal"
    assert server.events[5]["exception"]["values"][0]["type"] == "ValueError"
    first = app.records[0]
    assert (first["message"], first["fields"]) == (f"no user {SECRET}", {"who": SECRET, "attempt": 2})
    assert app.messages[-1] == f"too few %s %s % ('{SECRET}',)"


def test_config_can_lower_the_level_and_ignore_loggers_but_no_loggers_level_changes(app):
    app.config["plugins"] = {"logging": {"level": "info", "ignore": ["noisy"]}}
    app.run("""
        import logging
        configure(CONFIG)
        logging.getLogger("app").info("below the root logger's level")
        logging.getLogger("app").warning("seen")
        logging.getLogger("noisy.child").error("ignored")
        logging.getLogger("noisy2").error("also seen")
    """)
    assert app.messages == ["seen", "also seen"]


MASKS = {
    "on the logger": "logger.addFilter(mask)",
    "on a handler": "handler.addFilter(mask)",
    "on a handler, as a copy": "handler.addFilter(lambda record: mask(__import__('copy').copy(record)))",
}


@pytest.mark.parametrize("where", MASKS)
def test_the_hosts_filters_mask_first(app, server, where):
    if "copy" in where and sys.version_info < (3, 12):
        pytest.skip("filters return records from Python 3.12")
    run(
        app,
        server,
        f"""
        def mask(record):
            record.args = ("***",)
            return record
        logger, handler = logging.getLogger("app"), logging.StreamHandler()
        logger.addHandler(handler)
        logger.propagate = False
        {MASKS[where]}
        logger.error("password %s", name)
        """,
    )
    assert app.messages == ["password ***"]


@pytest.mark.parametrize(
    "set_up",
    [
        "pass",
        "logging.basicConfig(level=logging.DEBUG, format='%(name)s %(funcName)s %(message)s')",
        "logging.config.dictConfig({'version': 1, 'handlers': {'h': {'class': 'logging.StreamHandler'}},"
        " 'root': {'handlers': ['h'], 'level': 'DEBUG'}, 'disable_existing_loggers': False})",
    ],
    ids=["lastResort", "basicConfig", "dictConfig"],
)
def test_the_console_stays_as_it_was_and_our_traffic_never_feeds_back(app, server, set_up):
    app.send_to(server.dsn)
    app.config["plugins"]["logging"] = {"level": "debug"}
    app.config["level"] = "debug"
    source = f"""
        import logging, logging.config
        if sys.argv[1:]:
            configure(CONFIG)
        {set_up}
        logging.getLogger("app").error("it broke")
    """
    assert app.run(source, "on").stderr == app.run(source).stderr != ""
    assert (app.messages, sent(server)) == (["it broke"], ["it broke"])


def test_a_task_exception_that_nobody_retrieves(app, server):
    run(
        app,
        server,
        """
        import asyncio
        async def job():
            raise ValueError(f"no job {name}")
        async def main():
            asyncio.create_task(job(), name=name)
            await asyncio.sleep(0)
        asyncio.run(main())
        """,
    )
    (value,) = server.events[0]["exception"]["values"]
    assert (value["value"], value["mechanism"]["handled"]) == ("no job <*>", False)


def test_one_exception_by_several_routes_is_one_remote_event(app, server):
    run(
        app,
        server,
        """
        def work():
            try:
                int(name)
            except ValueError:
                logging.exception("first")
                log.exception("second")
                raise
        for _ in range(3):
            with boundary("third"):
                work()
        work()
        """,
        status=1,
    )
    firsts = [record["id"] for record in app.records if record["message"] == "first"]
    assert [event["event_id"] for event in server.events] == firsts
    assert [r.get("same_as") for r in app.records] == [same for i in firsts for same in (None, i, i)]


def test_one_exception_object_that_is_logged_again_by_the_same_statement_counts_again(app, server):
    run(app, server, "error = KeyError(name)\nfor _ in range(3): log.error(error)")
    assert len(server.events) == 3


def test_a_record_that_a_listener_thread_handles_again_is_one_event(app, server):
    run(
        app,
        server,
        """
        import logging.handlers, queue
        waiting, front, back = queue.Queue(), logging.getLogger("front"), logging.getLogger("back")
        front.addHandler(logging.handlers.QueueHandler(waiting))
        listener = threading.Thread(target=lambda: [back.handle(waiting.get()) for _ in range(2)])
        listener.start()
        front.error("no user %s", name)
        waiting.put(logging.makeLogRecord({"msg": "never seen before", "levelno": logging.ERROR}))
        listener.join()
        """,
    )
    assert sorted(app.messages) == ["never seen before", f"no user {SECRET}"]


def test_the_level_is_judged_after_the_filters(app, server):
    run(
        app,
        server,
        """
        handler = logging.StreamHandler()
        handler.addFilter(lambda record: setattr(record, "levelno", 70 - record.levelno) or True)
        logging.getLogger().addHandler(handler)
        logging.warning("raised")
        logging.error("lowered")
        """,
    )
    assert app.messages == ["raised"]


FORMAT_WITH_ID = 'logging.basicConfig(stream=sys.stdout, format="%(event_id)s")\n'


def test_the_record_carries_the_id_that_the_log_and_the_server_have(app, server):
    app.send_to(server.dsn)
    app.config["plugins"]["logging"] = {"id_attribute": "event_id", "ignore": ["noisy"]}
    calls = """
        logging.root.handlers[0].addFilter(lambda record: setattr(record, "args", ("***",)) or True)
        logging.error("no user %s", name)
        logging.warning("too low %s", name)
        logging.getLogger("noisy").error("ignored %s", name)
        logging.error("has its own %s", name, extra={"event_id": "mine"})
        telemetry.close()
        logging.error("closed %s", name)
    """
    start = START.replace("configure", "telemetry = configure")
    done = app.run(start + FORMAT_WITH_ID + textwrap.dedent(calls), SECRET)
    first, second = app.records
    assert done.stdout.split() == [first["id"], "-", "-", "mine", "-"]
    assert server.events[0]["event_id"] == first["id"]
    assert (first["message"], first.get("fields")) == ("no user ***", None)
    assert second["fields"] == {"event_id": "mine"}


def test_a_server_that_logs_a_reported_failure_shows_the_id_of_the_report(app, server):
    app.send_to(server.dsn)
    app.config["plugins"]["logging"] = {"id_attribute": "event_id"}
    calls = """
        error = KeyError(name)
        log.emit("error", error, error, {}, sys._getframe(), log.unhandled)
        logging.error("request failed", exc_info=error)
    """
    done = app.run(START + FORMAT_WITH_ID + textwrap.dedent(calls), SECRET)
    assert [event["event_id"] for event in server.events] == done.stdout.split()[:1]


def test_the_id_cannot_take_the_place_of_a_records_own_attribute(app):
    app.config["plugins"] = {"logging": {"id_attribute": "name"}}
    assert "id_attribute" in app.run("configure(CONFIG)", status=1).stderr


@pytest.mark.skipif(sys.version_info < (3, 12), reason="a filter cannot return a copy")
@pytest.mark.parametrize("order", ["configure(CONFIG); init()", "init(); configure(CONFIG)"])
def test_a_filters_masked_copy_is_read_when_sentry_sdk_takes_the_record(app, server, order):
    app.config |= {"enable": ["sentry_sdk"], "packages": ["__main__"], "safe_fields": ["account"]}
    source = f"""
        import logging, sentry_sdk
        from sentry_sdk.integrations.logging import LoggingIntegration

        def init():
            sentry_sdk.init("{server.dsn}", integrations=[LoggingIntegration(event_level=logging.ERROR)])

        def mask(record):
            return logging.makeLogRecord(vars(record) | dict(args=("***",), account="***"))

        {order}
        handler = logging.StreamHandler()
        handler.addFilter(mask)
        logging.getLogger().addHandler(handler)
        logging.error("password %s", sys.argv[1], extra=dict(account=sys.argv[1]))
    """
    app.run(source, "hunter2")
    assert app.messages == ["password ***", "these items of sentry-sdk were not sent"]  # its own log item
    assert server.received.count(b'"type":"event"') == 1
    assert b"password <*>" in server.received and b"hunter2" not in server.received
