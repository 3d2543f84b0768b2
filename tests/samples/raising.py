# ruff: noqa: B018, B904, F821, UP031, UP032
import json
import os
import sqlite3
import subprocess
import threading
import tomllib
import warnings
from contextlib import closing
from gettext import gettext as _

from telemetry_core import Safe, log
from telemetry_core import TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS as Attested

EXPECTED, LOGGED = [], []
NOT_FOUND = "no record for {}"
CLOSED = "the store is closed"


def leaves(message):
    return lambda function: EXPECTED.append((function, message)) or function


def logs(message, **fields):
    return lambda function: LOGGED.append((function, (message, fields))) or function


@leaves("cannot open <*>")
def f_string(data):
    raise ValueError(f"cannot open {data}")


@leaves("<*>: <*>: <*> failed")
def many_holes(data):
    raise ValueError(f"{data!r}: {data:>5}: {data}{len(data)} failed")


@leaves("bad <*> at <*>, 100% sure")
def percent(data):
    raise ValueError("bad %r at %05d, 100%% sure" % (data, 3))


@leaves("bad <*> in {<*>}")
def braces(data):
    raise ValueError("bad {0!r} in {{{where}}}".format(data, where=data))


@leaves("bad <*> given")
def plus(data):
    raise ValueError("bad " + data + " given")


@leaves("no record for <*>")
def module_format(data):
    raise LookupError(NOT_FOUND.format(data))


@leaves("the store is closed")
def module_constant(data):
    raise RuntimeError(CLOSED)


@leaves("upload failed for <*> (twice)")
def accumulated(data):
    message = "upload failed"
    if not data:
        message += " without a name"
    if data:
        message += f" for {data}"
    message = message + " (twice)"
    raise RuntimeError(message)


@leaves("bad rows: <*>")
def accumulated_in_a_loop(data):
    message = "bad rows: "
    for character in data:
        message += character
    raise ValueError(message)


@leaves("long name <*>")
def conditional(data):
    raise ValueError(f"long name {data}" if len(data) > 3 else "short name")


@leaves("unknown keys: <*>")
def comprehension(data):
    raise ValueError(f"unknown keys: {', '.join([c.upper() for c in data if c])}")


@leaves("first line\nabout <*>")
def joined(data):
    raise ValueError("\n".join(["first line", f"about {data}"]))


@leaves("no such user <*>")
def translated(data):
    raise ValueError(_("no such user %s") % data)


@leaves("expected a number, got <*>")
def asserted(data):
    assert data.isdigit(), f"expected a number, got {data}"


@leaves("expected bytes, got str")
def type_name(data):
    raise TypeError(f"expected bytes, got {type(data).__name__}")


@leaves("retry of <*> failed")
def assigned_before_a_handler(data):
    try:
        message = f"retry of {data} failed"
        int(data)
    except ValueError:
        raise RuntimeError(message)


def _describe(name):
    return f"nothing is called {name}"


@leaves("nothing is called <*>")
def text_from_a_helper(data):
    raise ValueError(_describe(data))


def _require(condition, text):
    if not condition:
        raise ValueError(text)


@leaves("<*> is not a number")
def text_from_the_caller(data):
    _require(data.isdigit(), f"{data} is not a number")


class Parser:
    UNEXPECTED = "unexpected token %r"

    def error(self, message):
        raise SyntaxError(f"line {id(self)}: {message}")

    def make_error(self, token):
        return ValueError(self.UNEXPECTED % token)

    def parse(self, token):
        raise self.make_error(token)


@leaves("line <*>: missing bracket after <*>")
def raising_helper(data):
    Parser().error(f"missing bracket after {data}")


@leaves("unexpected token <*>")
def factory_with_a_class_constant(data):
    Parser().parse(data)


class StoreError(Exception):
    def __init__(self, path, reason="the store is damaged"):
        super().__init__(f"{path}: {reason}")


class QuotaError(Exception):
    def __init__(self, user):
        self.user = user

    def __str__(self):
        return f"{self.user} is over quota"


@leaves("<*>: header of <*> is torn")
def wrapped_by_init(data):
    raise StoreError(data, f"header of {data} is torn")


@leaves("<*>: the store is damaged")
def default_of_init(data):
    raise StoreError(data)


@leaves("<*> is over quota")
def own_str(data):
    raise QuotaError(data)


@leaves("('Connection aborted.', <*>)")
def several_arguments(data):
    raise RuntimeError("Connection aborted.", data)


@leaves("'no handler for <*>'")
def key_error_with_text(data):
    raise KeyError(f"no handler for {data}")


@leaves("imports failed")
def group(data):
    raise ExceptionGroup("imports failed", [ValueError(data)] * len(data))


@leaves("<*> is deprecated")
def warning_as_error(data):
    with warnings.catch_warnings(action="error"):
        warnings.warn(f"{data} is deprecated", stacklevel=1)


@leaves("cannot open <*> in <*>")
def wrapper_without_words(data):
    try:
        f_string(data)
    except ValueError as error:
        raise RuntimeError(f"{error} in {data}") from None


@leaves("upload failed with <*>")
def attested_with_a_token(data):
    raise Attested(data, "upload failed with sk-live-0123456789")


@leaves("'NoneType' object has no attribute 'strip'")
def missing_attribute(data):
    {}.get(data).strip()


@leaves("'str' object has no attribute '<*>'")
def missing_attribute_by_name(data):
    getattr(data, data)


@leaves("name 'undefined' is not defined")
def missing_name(data):
    undefined


@leaves("unsupported operand type(s) for -: 'str' and 'int'")
def bad_operands(data):
    data - 1


@leaves("invalid literal for int() with base <*>: <*>")
def bad_integer(data):
    int(data)


@leaves("_describe() missing <*> required positional argument: <*>")
def missing_argument(data):
    _describe()


@leaves("_describe() got an unexpected keyword argument '<*>'")
def unexpected_keyword(data):
    _describe(**{data: 1})


@leaves("list index out of range")
def bad_index(data):
    [][len(data)]


@leaves("'model'")
def literal_key(data):
    {data: 1}["model"]


@leaves("'NO_SUCH_VARIABLE'")
def literal_key_of_a_python_mapping(data):
    os.environ["NO_SUCH_VARIABLE"]


@leaves(None)
def key_from_data(data):
    {}[data]


@leaves("[Errno 2] No such file or directory: <*>")
def missing_file(data):
    os.stat(data)


@leaves("[Errno <*>] the account is locked")
def unknown_errno(data):
    raise OSError(4111_1111, "the account is locked")


@leaves("Expecting ',' delimiter: line <*> column <*> (char <*>)")
def bad_json(data):
    json.loads(f'["{data}" 1]')


@leaves("Command '<*>' returned non-zero exit status <*>.")
def failed_process(data):
    subprocess.run(["sh", "-c", "exit 3", data], check=True)


def killed_process(data):
    subprocess.run(["sh", "-c", "kill -9 $$", data], check=True)


@leaves("UNIQUE constraint failed: <*>")
def duplicate_row(data):
    db = sqlite3.connect(":memory:")
    try:
        db.execute(f'CREATE TABLE "{data}" (a UNIQUE)')
        db.execute(f'INSERT INTO "{data}" VALUES (1), (1)')
    finally:
        db.close()


@leaves("no such column: <*>")
def data_that_reads_like_another_error(data):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"SELECT [{data} is not defined]")


@leaves("Unclosed array (at <*>)")
def deep_in_a_parser(data):
    tomllib.loads(f"a = [1, 2 {data}")


@leaves("\u7528\u6237\u4e0d\u5b58\u5728")
def prose_without_spaces(data):
    message = "\u7528\u6237\u4e0d\u5b58\u5728"
    raise ValueError(message)


class LazyError(Exception):
    @property
    def message(self):
        return f"no seat for {self.args[0]}"

    def __str__(self):
        return self.message


@leaves("no seat for <*>")
def text_from_a_property(data):
    raise LazyError(data)


def unraised_links(data):
    raise ExceptionGroup("all failed", [ValueError(f"no user {data}")]) from OSError(f"no disk {data}")


@logs("no user <*>", attempt=2)
def log_f_string(data):
    log.error(f"no user {data}", attempt=Safe(2), path=data)


@logs(None)
def log_data(data):
    log.error(data, **{data: Safe(1)})


@logs("spread", first=1, second=2, outer=3)
def log_with_spread_fields(data):
    extra = {"second": Safe(2), data: Safe(0)}
    with log.context(outer=Safe(3), other=data):
        log.error("spread", first=Safe(1), **extra)


@logs("sync failed", n=1)
def log_with_attested_object(data):
    log.error("sync failed", n=Safe(1), items=Safe([data]), error=Safe(ValueError(data)))


def _report(text, **fields):
    log.error(text, **fields)


@logs("gave up on <*>", tries=3)
def log_through_a_wrapper(data):
    _report(f"gave up on {data}", tries=Safe(3))


@logs("never raised for <*>")
def log_a_new_exception(data):
    log.error(ValueError(f"never raised for {data}"))


def leave_a_trail(data):
    for step in range(30):
        log.info(f"reading {data}", step=Safe(step), path=data)
        log.debug("below the level")
    log.warning(data)
    other = threading.Thread(target=log.warning, args=("another thread",))
    other.start()
    other.join()
    log.error("first")
    log.error("second")
