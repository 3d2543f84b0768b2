"""loguru and structlog: alone, and routed to and from `logging`."""

import textwrap

import pytest

SECRET = "zq81walrus"
START = """\
import asyncio, logging, logging.handlers, queue, structlog
from loguru import logger
from structlog import processors, stdlib
name = sys.argv[1]
telemetry = configure(CONFIG) if CONFIG else None
"""
BOTH = ("loguru", "structlog")


def run(app, server, *parts, enable=BOTH, **plugins):
    app.send_to(server.dsn)
    app.config["enable"] += enable
    app.config["plugins"] |= plugins
    done = app.run(START + "\n".join(map(textwrap.dedent, parts)), SECRET)
    assert SECRET.encode() not in server.received
    return done


def sent(server):
    return [event.get("logentry", {}).get("formatted") for event in server.events]


def raised(event):
    return [(value["type"], value.get("value")) for value in event["exception"]["values"]]


INTO_LOGURU = """
    class Intercept(logging.Handler):
        def emit(self, record):
            frame, depth = sys._getframe(), 0
            while frame and (depth == 0 or frame.f_code.co_filename == logging.__file__):
                frame, depth = frame.f_back, depth + 1
            logger.opt(depth=depth, exception=record.exc_info).log(record.levelname, record.getMessage())
"""
INTERCEPTED = INTO_LOGURU + "    logging.basicConfig(handlers=[Intercept()])\n"
INTO_LOGGING = """
    class Propagate(logging.Handler):
        def emit(self, record):
            logging.getLogger(record.name).handle(record)
    logger.remove()
"""


def through_logging(*chain):
    return f"""
    structlog.configure([{", ".join(chain)}], stdlib.BoundLogger, logger_factory=stdlib.LoggerFactory())
"""


STRUCTLOG_ROUTES = {
    "formatter": through_logging(
        "processors.format_exc_info", "stdlib.ProcessorFormatter.wrap_for_formatter"
    ),
    "json": through_logging(
        "stdlib.PositionalArgumentsFormatter()", "processors.format_exc_info", "processors.JSONRenderer()"
    ),
    "kwargs": through_logging("stdlib.render_to_log_args_and_kwargs"),
    "defaults": "stdlib.recreate_defaults()",
}
ROUTES = {
    "apart": "",
    "no handlers": "logger.remove(); structlog.reset_defaults()",
    "logging into loguru": INTERCEPTED,
    "logging into loguru, by a queue": INTO_LOGURU
    + """
    waiting = queue.Queue()
    logging.root.addHandler(logging.handlers.QueueHandler(waiting))
    listener = logging.handlers.QueueListener(waiting, Intercept())
    listener.start()
    logger.complete = listener.stop
    """,
    "loguru into logging": INTO_LOGGING + "    logger.add(Propagate())",
    "loguru into logging, by a queue": INTO_LOGGING + "    logger.add(Propagate(), enqueue=True)",
    "logging into structlog": """
    class Intercept(logging.Handler):
        def emit(self, record):
            structlog.get_logger().log(record.levelno, record.getMessage(), exc_info=record.exc_info)
    logging.basicConfig(handlers=[Intercept()])
    """,
    "structlog into loguru": """
    structlog.configure([processors.KeyValueRenderer()], logger_factory=lambda: logger)
    """,
    "all three": INTERCEPTED + STRUCTLOG_ROUTES["json"],
    **{f"structlog into logging, {name}": route for name, route in STRUCTLOG_ROUTES.items()},
}


@pytest.mark.parametrize("route", ROUTES)
def test_one_call_is_one_event_with_its_template(app, server, route):
    calls = """
        logging.getLogger("shop").error("no user %s", name)
        logger.error("no card for {}", name)
        structlog.get_logger().error("no order for %s", name)
        logger.complete()
    """
    run(app, server, ROUTES[route], calls)
    assert app.messages == [f"no user {SECRET}", f"no card for {SECRET}", f"no order for {SECRET}"]
    assert sent(server) == ["no user <*>", "no card for <*>", "no order for <*>"]


@pytest.mark.parametrize("enable", [(), ("structlog",)], ids=["no plugin", "plugin"])
@pytest.mark.parametrize("route", STRUCTLOG_ROUTES)
def test_structlog_through_logging(app, server, route, enable):
    calls = """
        shop = structlog.get_logger("shop")
        shop.error("card was declined", who=name)
        async def main():
            try:
                int(name)
            except ValueError:
                shop.exception("parsing failed")
            try:
                {}[name]
            except KeyError:
                await shop.aexception("lookup failed")
        asyncio.run(main())
    """
    run(app, server, STRUCTLOG_ROUTES[route], calls, enable=enable)
    assert sent(server) == ["card was declined", "parsing failed", "lookup failed"]
    assert [raised(event)[0][0] for event in server.events[1:]] == ["ValueError", "KeyError"]
    assert (len(app.records), server.events[0]["logger"]) == (3, "shop")
    if enable or route in ("formatter", "kwargs"):
        assert (app.messages[0], app.records[0]["fields"]["who"]) == ("card was declined", SECRET)


def test_structlogs_ways_to_log(app, server):
    calls = """
        shop = structlog.get_logger().bind(who=name)
        shop.info("step for %s", name)
        shop.bind(attempt=Safe(2)).error(f"no user {name}")
        shop.critical(event="by keyword")
        async def main():
            await shop.aerror("no card for %s", name)
            await shop.alog(logging.ERROR, f"no order for {name}", tries=Safe(3))
        asyncio.run(main())
    """
    run(app, server, calls, structlog={"level": "info"})
    assert sent(server) == ["no user <*>", "by keyword", "no card for <*>", "no order for <*>"]
    assert [event.get("extra") for event in server.events] == [{"attempt": 2}, None, None, {"tries": 3}]
    assert b"step for <*>" in server.received
    assert app.records[1]["fields"]["who"] == SECRET


def test_logurus_ways_to_log(app, server):
    calls = """
        logger.bind(who=name, attempt=Safe(2)).error("no user {user}", user=name)
        logger.opt(lazy=True).log("CRITICAL", "no card for {}", lambda: name)
        def complain(text):
            logger.opt(depth=1).error(text)
        def ship():
            complain(f"no parcel for {name}")
        ship()
    """
    run(app, server, calls)
    assert sent(server) == ["no user <*>", "no card for <*>", "no parcel for <*>"]
    assert server.events[0]["extra"] == {"attempt": 2}
    assert app.records[0]["fields"] == {"who": SECRET, "attempt": 2, "user": SECRET}
    assert app.records[2]["safe"]["site"]["function"] == "ship"


def test_logurus_catch(app, server):
    calls = """
        @logger.catch(reraise=True)
        def inner(who):
            raise ValueError(f"no user {who}")
        @logger.catch
        def outer(who):
            inner(who)
        @logger.catch
        async def job():
            raise ValueError(f"no job {name}")
        outer(name)
        asyncio.run(job())
        with logger.catch(message="sync failed"):
            raise ValueError(f"no peer {name}")
    """
    run(app, server, calls)
    assert [raised(event) for event in server.events] == [
        [("ValueError", f"no {what} <*>")] for what in ("user", "job", "peer")
    ]
    assert all(record["handled"] for record in app.records)
    assert app.records[-1]["fields"] == {"message": "sync failed"}


def test_the_apps_masks_filters_and_ignore_come_first(app, server):
    calls = """
        logger.remove()
        logger.add(sys.stdout, filter=lambda record: record["extra"].update(card="***") or True)
        logger.patch(lambda record: record.update(message="masked")).error(name, card=name)
        logger.patch(lambda record: record.update(name="noisy.child")).error("ignored")
        logger.disable("__main__")
        logger.error("disabled")
        def mask(_, method, event):
            if "drop" in event:
                raise structlog.DropEvent
            return event | {"card": "***", "text": "masked too"}
        structlog.configure([processors.EventRenamer("text"), mask, processors.JSONRenderer()])
        structlog.get_logger().error(name, card=name)
        structlog.get_logger().error("dropped", drop=True)
        structlog.get_logger().bind(logger="noisy").error("ignored")
    """
    run(app, server, calls, loguru={"ignore": ["noisy"]}, structlog={"ignore": ["noisy"]})
    assert [(r["message"], r["fields"]) for r in app.records] == [
        ("masked", {"card": "***"}),
        ("masked too", {"card": "***"}),
    ]


def test_a_handlers_own_error_is_an_event_of_its_own(app, server):
    calls = """
        class Mail(logging.Handler):
            def emit(self, record):
                logger.error("the mail server is down")
                try:
                    int(name)
                except ValueError:
                    logger.exception("could not mail {}", record.getMessage())
        logging.basicConfig(handlers=[Mail()])
        logging.error("disk is full")
    """
    run(app, server, calls)
    assert sent(server) == ["the mail server is down", "could not mail <*>", "disk is full"]


def test_the_hosts_own_output_is_unchanged(app, server):
    calls = """
        logger.remove()
        logger.error("too few {} {}", name)
        logger.add(sys.stdout, format="{name} {function} {line} {message} {extra}", diagnose=False)
        Place = processors.CallsiteParameter
        place = processors.CallsiteParameterAdder([Place.FUNC_NAME, Place.LINENO])
        structlog.configure([place, processors.StackInfoRenderer(), processors.JSONRenderer(sort_keys=True)])
        @logger.catch(message="caught in {record[function]}")
        def work():
            for level in ("info", "error"):
                getattr(logger, level)("plain {n}", n=1)
                getattr(logger.opt(depth=1), level)("deeper")
                getattr(structlog.get_logger(), level)("structured", stack_info=True)
            logging.error("routed")
            logger.error("too few {} {}", name)
        work()
    """
    with_plugins = run(app, server, INTERCEPTED, calls).stdout
    assert app.messages[:5] == ["too few {} {}", "plain 1", "deeper", "structured", "routed"]
    app.config = {}
    without = app.python("main.py", SECRET).stdout
    # The traceback of the error that loguru itself raises has our wrapper in it.
    assert with_plugins.partition("Traceback")[0] == without.partition("Traceback")[0]
    assert '"func_name": "work"' in without


def test_closing_undoes_the_plugins_and_a_second_pipeline_records_once(app, server):
    calls = """
        def both(text):
            logger.error(text)
            structlog.get_logger().error(text)
        def owners():
            methods = type(logger)._log, structlog.BoundLoggerBase._process_event
            print(*("telemetry_plugins" in each.__code__.co_filename for each in methods), file=sys.stderr)
        logger.remove()
        second = configure(CONFIG)
        both("second")
        owners()
        second.close()
        both("closed")
        owners()
        configure(CONFIG)
        both("third")
    """
    assert run(app, server, calls).stderr.split() == ["True", "True", "False", "False"]
    assert app.messages == ["second", "second", "third", "third"]


def test_a_routed_record_carries_the_id_of_the_one_event(app, server):
    calls = """
        logger.add(Propagate())
        logging.basicConfig(stream=sys.stdout, format="%(event_id)s")
        logger.error("no card")
        structlog.get_logger().error("no order")
    """
    done = run(
        app, server, INTO_LOGGING, STRUCTLOG_ROUTES["json"], calls, logging={"id_attribute": "event_id"}
    )
    assert done.stdout.split() == [event["event_id"] for event in server.events] != []


OWN_FORWARDING = """
    from telemetry_core.bridge import forward
    def sink(message):
        record = message.record
        error = record["exception"] and record["exception"].value
        level = record["level"].no
        forward(level, record["message"], error, record["extra"], via="loguru", logger=record["name"])
    logger.add(sink, level="ERROR", format=lambda record: "")
    def processor(logger, method, event):
        fields = dict(event)
        error = sys.exception() if fields.pop("exc_info", None) else None
        forward(40, fields.pop("event", ""), error, fields, via="structlog")
        return event
    structlog.configure(processors=[processor, *structlog.get_config()["processors"]])
"""


@pytest.mark.parametrize("enable", [(), BOTH], ids=["no plugins", "plugins"])
def test_an_app_that_forwards_by_itself(app, server, enable):
    calls = """
        logger.bind(who=name).error("no user {}", name)
        try:
            int(name)
        except ValueError:
            structlog.get_logger().exception("lost %s", name)
    """
    run(app, server, OWN_FORWARDING, calls, enable=enable)
    assert sent(server) == ["no user <*>", "lost <*>"]
    assert (len(app.records), app.records[0]["fields"]) == (2, {"who": SECRET})
    assert raised(server.events[1])[0][0] == "ValueError"
