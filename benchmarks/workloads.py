"""One measurement, in a process of its own. It imports nothing before the clock starts."""

import sys
import time

WORK, TOOL, COUNT, DIRECTORY, DSN = sys.argv[1:]
COUNT = int(COUNT)


def parse(text):
    return int(text)  # raises in C, so no statement spells the message


def bill(order):
    try:
        parse(f"x{order}")
    except ValueError as error:
        raise RuntimeError(f"cannot bill order {order}") from error


# A line each: in place of a recursion's frames, the peers would write "Previous line repeated".
LAYERS = [
    lambda order: LAYERS[1](order),
    lambda order: LAYERS[2](order),
    lambda order: LAYERS[3](order),
    lambda order: LAYERS[4](order),
    lambda order: LAYERS[5](order),
    lambda order: LAYERS[6](order),
    lambda order: LAYERS[7](order),
    lambda order: bill(order),
]


def failure(order):
    try:
        LAYERS[0](order)
    except RuntimeError as error:
        return error


def failure_at_a_new_site(order):
    """Each copy of the code is a site of its own, as in a program that generates code."""
    try:
        type(bill)(bill.__code__.replace(), globals())(order)
    except RuntimeError as error:
        return error


def ours(sentry=False):
    from telemetry_core import configure, log

    remote = {"enable": ["sentry"], "plugins": {"sentry": {"dsn": DSN}}, "max_repeats_per_minute": 0}
    telemetry = configure({"directory": DIRECTORY} | (remote if sentry else {}))
    return {
        "message": lambda n: log.info("order failed", user="jane", order=n, total=9.5),
        "exception": lambda error: log.error("order failed", exc=error, user="jane", order=7, total=9.5),
        "capture": lambda error: log.error("order failed", exc=error),
        "disabled": lambda n: log.debug("order failed"),
        "flush": lambda: telemetry.flush(60),
    }


def standard(name):
    logging = __import__(name)
    logger, handler = logging.getLogger("app"), logging.FileHandler(f"{DIRECTORY}/app.log")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(process)d %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    template = "order failed user=%s order=%s total=%s"
    return {
        "message": lambda n: logger.info(template, "jane", n, 9.5),
        "exception": lambda error: logger.error(
            template, "jane", 7, 9.5, exc_info=(RuntimeError, error, error.__traceback__)
        ),
        "disabled": lambda n: logger.debug("order failed"),
        "flush": handler.flush,
    }


def loguru():
    from loguru import logger

    logger.remove()
    logger.add(
        f"{DIRECTORY}/app.log", format="{time} {level} {message} {extra}", backtrace=False, diagnose=False
    )
    return {
        "message": lambda n: logger.info("order failed", user="jane", order=n, total=9.5),
        "exception": lambda error: logger.opt(exception=error).error(
            "order failed", user="jane", order=7, total=9.5
        ),
        "flush": logger.complete,
    }


def structlog():
    import orjson
    import structlog
    from structlog import processors, tracebacks

    file = open(f"{DIRECTORY}/app.log", "ab")  # noqa: SIM115
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            processors.add_log_level,
            processors.TimeStamper(fmt="iso", utc=True),
            processors.ExceptionRenderer(tracebacks.ExceptionDictTransformer(show_locals=False)),
            processors.JSONRenderer(serializer=orjson.dumps),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(20),
        logger_factory=structlog.BytesLoggerFactory(file),
        cache_logger_on_first_use=True,
    )
    logger = structlog.get_logger().bind()
    return {
        "message": lambda n: logger.info("order failed", user="jane", order=n, total=9.5),
        "exception": lambda error: logger.error(
            "order failed", exc_info=error, user="jane", order=7, total=9.5
        ),
        "flush": file.flush,
    }


def sentry():
    import sentry_sdk

    sentry_sdk.init(DSN, auto_enabling_integrations=False, release="1")
    return {"capture": sentry_sdk.capture_exception, "flush": lambda: sentry_sdk.flush(60)}


def set_up():
    if TOOL == "telemetry-core":
        return ours(sentry=WORK in ("capture", "start-sentry"))
    peers = {"loguru": loguru, "structlog": structlog, "sentry-sdk": sentry}
    return peers[TOOL]() if TOOL in peers else standard(TOOL)


def run():
    start = time.process_time()
    if WORK == "import":
        __import__(TOOL.replace("-", "_"))
        return time.process_time() - start
    tool = set_up()
    if WORK.startswith("start"):
        return time.process_time() - start
    if WORK == "mixed":
        for n in range(COUNT):
            tool["message"](n) if n % 100 else tool["exception"](failure(n))
        return time.process_time() - start
    if WORK == "sites":
        for n in range(COUNT):
            tool["exception"](failure_at_a_new_site(n))
        return time.process_time() - start
    for n in range(20 if WORK == "breadcrumbs" else 0):
        tool["message"](n)
    call = tool["exception" if WORK == "breadcrumbs" else WORK]
    first, *rest = map(int if WORK in ("message", "disabled") else failure, range(COUNT + 1))
    call(first)
    tool["flush"]()
    clock = time.thread_time if WORK == "capture" else time.process_time
    start = clock()
    for item in rest:
        call(item)
    if WORK == "capture":
        seconds = clock() - start
        tool["flush"]()
        return seconds
    tool["flush"]()
    return clock() - start


if __name__ == "__main__":
    seconds = run()
    with open("/proc/self/status") as status:
        peak = next(line.split()[1] for line in status if line.startswith("VmHWM"))
    print(f'{{"seconds": {seconds}, "peak_kb": {peak}}}')
