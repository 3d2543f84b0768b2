# ruff: noqa: B018, B904, F405, E731, UP031, UP032
import dataclasses
import enum
import errno
import json
import logging
import os
import sqlite3
import subprocess
import sys
import textwrap
import threading
import tomllib
import warnings
from contextlib import closing
from gettext import gettext as _

from telemetry_core import Safe, log
from telemetry_core import TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS as Attested
from telemetry_core.bridge import forward_record

from .wording import *  # noqa: F403

EXPECTED, LOGGED, SAME_FOR_ANY_DATA = [], [], []
NOT_FOUND = "no record for {}"
CLOSED = "the store is closed"


def leaves(message):
    return lambda function: EXPECTED.append((function, message)) or function


def same_for_any_data(function):
    SAME_FOR_ANY_DATA.append(function)
    return function


def logs(message, **fields):
    return lambda function: LOGGED.append((function, (message, fields))) or function


@leaves("cannot open <*>")
def f_string(data):
    raise ValueError(f"cannot open {data}")


@leaves("<*>: <*>: <*> failed")
def many_holes(data):
    raise ValueError(f"{data!r}: {data:>5}: {data}{len(data)} failed")


class PickedDefault(Exception):
    def __init__(self, message="is a minor" if os.sep else "is an adult"):
        super().__init__(message)


@leaves(None)
def default_that_a_condition_picks(data):
    raise PickedDefault()


@leaves("no row <*>")
def computed_width(data):
    raise ValueError(f"no row {data:>{len(data)}}")


@leaves("<message>")
def shown_beside_a_computed_width(data):
    message = f"no row {data}"
    len(f"{data:>{len(data)}}{message}")
    raise ValueError(message)


@leaves("bad <*> at <*>, 100% sure")
def percent(data):
    raise ValueError("bad %r at %05d, 100%% sure" % (data, 3))


@leaves("bad <*> in {<*>}")
def braces(data):
    raise ValueError("bad {0!r} in {{{where}}}".format(data, where=data))


@leaves("bad <*> given")
def plus(data):
    raise ValueError("bad " + data + " given")


@leaves("<NOT_FOUND>")
def module_format(data):
    raise LookupError(NOT_FOUND.format(data))


@leaves("<CLOSED>")
def module_constant(data):
    raise RuntimeError(CLOSED)


@leaves("<*> (twice)")
def accumulated(data):
    message = "upload failed"
    if not data:
        message += " without a name"
    if data:
        message += f" for {data}"
    message = message + " (twice)"
    raise RuntimeError(message)


@leaves("<message>")
def accumulated_in_a_loop(data):
    message = "bad rows: "
    for character in data:
        message += character
    raise ValueError(message)


@leaves(None)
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


@leaves("expected bytes, got <*>")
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


@leaves("<_describe()>")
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


@leaves("line <*>: <*>")
def raising_helper(data):
    Parser().error(f"missing bracket after {data}")


@leaves("<self.make_error()>")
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


@leaves("<data>")
def wrapped_by_init(data):
    raise StoreError(data, f"header of {data} is torn")


@leaves("<data>")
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


@leaves("Command {0}<*>{0} returned non-zero exit status 3.".format("'" * (sys.version_info < (3, 15))))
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


@leaves("Unclosed array (at line <*>, column <*>)")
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


@leaves("<data>")
def text_from_a_property(data):
    raise LazyError(data)


@leaves("<TEXTS>")
def literal_key_of_a_table(data):
    raise LookupError(TEXTS["shelf"].format(data))


@leaves("<text>")
def imported_in_the_function(data):
    from .wording import SHUT as text

    raise LookupError(text % data)


class Complaint(enum.Enum):
    EMPTY = "the basket is empty"


@leaves("<Complaint.EMPTY.value>")
def enum_member(data):
    raise ValueError(Complaint.EMPTY.value)


@leaves("<describe()>")
def text_from_a_lambda(data):
    describe = lambda item: f"{item} is sold out"
    raise ValueError(describe(data))


@leaves("<join()>")
def joined_generator(data):
    raise ValueError("\n".join(f"no price for {item}" for item in (data, data)))


@leaves("<join()>")
def joined_list_comprehension(data):
    raise ValueError("; ".join([f"no weight for {item}{data}" for item in "ab"]))


class Form:
    def __init__(self):
        self.found = []
        self.wording = "field {} is read-only"

    def check(self, name):
        self.found.append(f"field {name} is empty")
        return self

    def submit(self):
        raise ValueError(", ".join(self.found))

    def set(self, name):
        raise ValueError(self.wording.format(name))


@leaves("<join()>")
def list_kept_on_self(data):
    Form().check(data).submit()


@leaves("<self.wording>")
def format_kept_on_self(data):
    Form().set(data)


@leaves("<*>cannot find <*>.<*>Install it.")
def dedented_format(data):
    text = """\
        cannot find {}.
        Install it."""
    raise ValueError(textwrap.dedent(text).format(data))


@leaves("<data>: <reason>")
def reason_in_a_wrapper_without_words(data):
    reason = "the file is too large" if data else "the file is empty"
    raise ValueError(f"{data}: {reason}")


@leaves("<json.dumps()>")
def dict_as_the_message(data):
    raise ValueError(json.dumps({"error": "the address is unknown", "value": data}))


class HintedError(Exception):
    def __str__(self):
        return "\n".join(map(str, self.args))


@leaves(None)
def class_that_cannot_be_read(data):
    raise HintedError(f"{data} is locked now", "close all of the other windows first")


@dataclasses.dataclass
class SuspendedError(Exception):
    who: str

    def __post_init__(self):
        super().__init__(f"{self.who} is suspended")


@leaves("<*> is suspended")
def text_from_post_init(data):
    raise SuspendedError(data)


def _abort(status, *args, **kwargs):
    raise ApiError(404, *args, **kwargs)


@leaves("no recipe for <*>")
def arguments_passed_on(data):
    _abort(404, f"no recipe for {data}")


@leaves("no cook for <*>")
def keywords_passed_on(data):
    _abort(404, text=f"no cook for {data}")


@same_for_any_data
@leaves("cannot open <*>")
def repr_of_the_cause(data):
    try:
        f_string(data)
    except ValueError as error:
        raise RuntimeError(repr(error)) from error


class SpacedError(Exception):
    def __init__(self, message, code=None):
        super().__init__(message if code is None else "%s %s" % (message, code))


@same_for_any_data
def class_that_may_add_a_word(data):
    raise SpacedError(f"cannot run {data}")


@same_for_any_data
def data_as_the_whole_message(data):
    raise RuntimeError(data)


@same_for_any_data
def data_at_the_end_of_a_message_from_c(data):
    with closing(sqlite3.connect(":memory:")) as db:
        text = data.replace("'", "''")
        db.execute("CREATE TABLE t (a)")
        db.execute(f"CREATE TRIGGER g BEFORE INSERT ON t BEGIN SELECT RAISE(ABORT, 'as for {text}'); END")
        db.execute("INSERT INTO t VALUES (1)")


@same_for_any_data
@leaves("<*> is not in list" if sys.version_info < (3, 14) else "list.index(x): x not in list")
def repr_at_the_start_of_a_message_from_c(data):
    [].index(data)


@leaves("invalid literal for int() with base <*>: <*>")
def dict_that_seems_to_hold_itself(data):
    node = {"sub": {"sub": {"name": data}}}
    for _step in range(2):
        node = node["sub"]
    int(node["name"])


@leaves("<head>")
def tuple_that_seems_to_hold_itself(data):
    rest = (data, (data, ()))
    while rest:
        head, rest = rest
    raise ValueError(head)


@leaves("[Errno 2] <*>")
def constant_after_a_number(data):
    raise OSError(errno.ENOENT, CLOSED)


@leaves(" no room for <*> here")
def stripped_at_the_end(data):
    raise ValueError(f" no room for {data} here\n".rstrip())


class ClosedError(Exception):
    def __init__(self, message="the shop is closed"):
        self.message = message
        super().__init__(self.message)


class CodedError(Exception):
    def __str__(self):
        return f"error {len(self.args)}: {super().__str__()}"


class ApiError(Exception):
    def __init__(self, status, text):
        self.status, self.text = status, text

    def __str__(self):
        return f"{self.status}: {self.text}"


@leaves("no basket for <*>")
def only_text_in_a_frame_without_words(data):
    raise ApiError(404, f"no basket for {data}")


@leaves("the shop is closed")
def default_as_the_whole_message(data):
    raise ClosedError()


@leaves("closed for <*>")
def argument_kept_on_self(data):
    raise ClosedError(f"closed for {data}")


@leaves("<CLOSED>")
def constant_through_a_class(data):
    raise ClosedError(CLOSED)


@leaves("error <*>: no till for <*>")
def message_inside_that_of_a_subclass(data):
    raise CodedError(f"no till for {data}")


@leaves("no receipt for <*>")
def logged_and_then_raised(data):
    message = f"no receipt for {data}"
    logging.getLogger("samples").debug(message)
    raise ValueError(message)


@leaves("<CLOSED>")
def constant_through_a_helper(data):
    _require(False, CLOSED)


async def _refuse(text):
    raise ValueError(text)


async def _awaiting(data):
    await _refuse(f"no slot for {data}")


@leaves("no slot for <*>")
def awaited_helper(data):
    _awaiting(data).send(None)


@leaves("cannot go on with <*>")
def exit_with_a_message(data):
    sys.exit(f"cannot go on with {data}")


@leaves(None)
def literal_key_that_is_no_identifier(data):
    {}["two words"]


def unraised_links(data):
    raise ExceptionGroup("all failed", [ValueError(f"no user {data}")]) from OSError(f"no disk {data}")


@logs("no user <*>", attempt=2)
def log_f_string(data):
    log.error(f"no user {data}", attempt=Safe(2), path=data)


@logs("<data>")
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


@logs("Error: <*>")
def log_the_text_of_the_handled_exception(data):
    try:
        f_string(data)
    except ValueError as error:
        log.error(f"Error: {error}")


class Prefixing(logging.LoggerAdapter):
    def process(self, msg, kwargs):
        return f"[{self.extra['user']}] {msg}", kwargs


class Forwarding(logging.Handler):
    def emit(self, record):
        forward_record(record)


def _logger():
    logger = logging.Logger("samples")
    logger.addHandler(Forwarding())
    return logger


@logs("no token for <*>")
def log_through_an_adapter(data):
    Prefixing(_logger(), {"user": data}).error("no token for %s", data)


def _complain(name, message):
    _logger().error("%s: %s", name, message)


@logs("<name>: <message>")
def log_the_message_as_an_argument(data):
    _complain(data, "the line went dead")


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
