"""One measurement, in a process of its own: `workloads.py WORK TOOL COUNT DSN`.

It writes its logs into the working directory, and prints one number. It imports nothing before the clock
starts. Each line that it logs says TEXT, so that `speed.py` can count those that arrived.
"""

import sys
import time

WORK, TOOL, COUNT, DSN = sys.argv[1:]
COUNT = int(COUNT)
TEXT = "loan changed"


class TelemetryCore:
    def __init__(self):
        from telemetry_core import configure, log

        config = {"app": "library", "directory": "state", "packages": ["library", "branches", "__main__"]}
        if DSN:
            config |= {"enable": ["sentry"], "plugins": {"sentry": {"dsn": DSN}}}
        if WORK == "logging":
            config["plugins"] = {"logging": {"level": "info"}}
        self.telemetry = configure(config)
        self.log = log

    def report(self, error):
        self.log.error(TEXT, exc=error)

    def flush(self):
        self.telemetry.flush(60)


class SentrySdk:
    def __init__(self):
        import sentry_sdk

        sentry_sdk.init(DSN, auto_enabling_integrations=False, release="1")
        self.sdk = sentry_sdk

    def report(self, error):
        self.sdk.capture_exception(error)

    def flush(self):
        self.sdk.flush(60)


class Structlog:
    """In its fastest set-up that keeps every frame."""

    def __init__(self):
        import orjson
        import structlog
        from structlog import processors, tracebacks

        file = open("peer.log", "ab")  # noqa: SIM115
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
        self.log = structlog.get_logger().bind()
        self.flush = file.flush

    def report(self, error):
        self.log.error(TEXT, exc_info=error)


class FileHandler:
    def __init__(self):
        import logging

        handler = logging.FileHandler("peer.log")
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(process)d %(message)s"))
        logging.getLogger().addHandler(handler)
        self.flush = handler.flush


set_up = {
    "telemetry-core": TelemetryCore,
    "sentry-sdk": SentrySdk,
    "structlog": Structlog,
    "logging": FileHandler,
}[TOOL]


def raised_by(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return error
    raise AssertionError("it did not fail")


def seconds_each(tool, call, items):
    """The first item only warms up. With Sentry the caller's thread counts, and else the whole process."""
    call(items[0])
    tool.flush()
    clock = time.thread_time if DSN else time.process_time
    start = clock()
    for item in items[1:]:
        call(item)
    tool.flush()
    return (clock() - start) / len(items[1:])


def first_error(framework):
    program = __import__(f"library.on_{framework}", fromlist=["fail"])
    tool = set_up()
    error = raised_by(program.fail)
    start = time.thread_time()
    tool.report(error)
    seconds = time.thread_time() - start
    tool.flush()
    return seconds


def crash():
    from library.on_click import locate

    set_up()
    locate(["--shelf", "atlases"])


def new_sites():
    import branches  # speed.py has written it, with a function for each site

    tool = set_up()
    errors = [raised_by(getattr(branches, f"lend_{number}"), "jane") for number in range(COUNT)]
    return seconds_each(tool, tool.report, errors)


def repeated_error(name):
    from library import loans

    tool = set_up()
    errors = [loans.failure(getattr(loans, name), number) for number in range(COUNT)]
    return seconds_each(tool, tool.report, errors)


def message(**fields):
    tool = set_up()
    return seconds_each(tool, lambda number: tool.log.info(TEXT, loan=number, **fields), range(COUNT))


def through_logging():
    import logging

    tool = set_up()
    logger = logging.getLogger("library")
    logger.setLevel(logging.INFO)
    return seconds_each(tool, lambda number: logger.info("loan changed to %s", number), range(COUNT))


def start_up():
    start = time.process_time()
    tool = set_up()
    seconds = time.process_time() - start
    tool.report(raised_by(int, "x"))  # to show that what was started works
    tool.flush()
    return seconds


def peak_megabytes():
    with open("/proc/self/status") as status:
        line = next(line for line in status if line.startswith("VmHWM"))
    return int(line.split()[1]) / 1000


def memory_for_events():
    from library import loans

    tool = set_up()
    for number in range(COUNT):
        if number % 100:
            tool.log.info(TEXT, loan=number)
        else:
            tool.report(loans.failure(loans.refuse, number))
    return peak_megabytes()


def memory_for_sites():
    """Each copy of the code is a site of its own, as in a program that generates code."""
    from library.loans import refuse

    tool = set_up()
    for _ in range(COUNT):
        copy = type(refuse)(refuse.__code__.replace(), refuse.__globals__)
        tool.report(raised_by(copy, "jane"))
    return peak_megabytes()


WORKLOADS = {
    "django": lambda: first_error("django"),
    "fastapi": lambda: first_error("fastapi"),
    "requests": lambda: first_error("requests"),
    "crash": crash,
    "site": new_sites,
    "facts": lambda: repeated_error("read_card"),
    "bare": lambda: repeated_error("refuse"),
    "nested": lambda: message(reader={"name": "jane", "books": [{"isbn": "978-0", "days": 14}, {"days": 3}]}),
    "plain": lambda: message(reader="jane", fine=1.5),
    "logging": through_logging,
    "start": start_up,
    "memory-events": memory_for_events,
    "memory-sites": memory_for_sites,
}

print(WORKLOADS[WORK]())
