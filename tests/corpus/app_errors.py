"""The many ways in which application code builds a message and raises it."""

# ruff: noqa: B904, UP031, UP032

import asyncio
import contextlib
import errno
import functools
import gettext
import json
import string
import textwrap

from . import app_support
from .app_support import QUOTA_EXCEEDED, AppError, describe_missing, fail, require
from .registry import case

_ = gettext.NullTranslations().gettext
UNKNOWN_USER = "Unknown user %r"
PREFIX = "Sync failed: "


class Importer:
    BAD_ROW = "Row {number} could not be imported: {row}"

    def __init__(self, source):
        self.source = source

    def load(self):
        raise AppError(self.BAD_ROW.format(number=len(self.source), row=self.source))

    def parse(self):
        raise self._error("unexpected end of input")

    def close(self):
        raise RuntimeError(f"{type(self).__name__} for {self.source} is already closed")

    def _error(self, reason):
        return AppError(f"While reading {self.source}: {reason}")


@contextlib.contextmanager
def translating(action):
    try:
        yield
    except LookupError as error:
        raise AppError(f"Could not {action}") from error


def retrying(function):
    @functools.wraps(function)
    def wrapper(*args):
        for _attempt in range(3):
            try:
                return function(*args)
            except OSError as error:
                last = error
        raise AppError(f"{function.__name__} gave up after 3 attempts: {last}")

    return wrapper


async def deliver(recipient):
    await asyncio.sleep(0)
    raise ConnectionError(f"Mailbox of {recipient} is unavailable")


@case
def plain_literal(data, env):
    raise RuntimeError("The index has not been built yet")


@case(constant=False)
def only_data(data, env):
    raise ValueError(data)


@case(constant=False)
def one_word(data, env):
    raise ValueError(f"invalid: {data}")


@case
def f_string(data, env):
    raise ValueError(f"cannot open {data}")


@case
def f_string_conversions(data, env):
    raise ValueError(f"Expected a list, got {type(data).__name__} {data!r:.60} ({len(data) / 1024:.1f} KiB)")


@case
def f_string_self_documenting(data, env):
    raise ValueError(f"Unexpected state, {data=}")


@case
def percent_tuple(data, env):
    raise ValueError("User %s is at %d%% of the limit" % (data, len(data)))


@case
def percent_mapping(data, env):
    raise ValueError("%(user)s may not edit %(page)r" % {"user": data, "page": data})


@case
def format_numbered(data, env):
    raise ValueError("Cannot merge {0} into {1!r}: {0} is newer".format(data, data.upper()))


@case
def concatenation(data, env):
    raise ValueError("No handler for '" + data + "' after " + str(len(data)) + " tries")


@case
def joined_parts(data, env):
    raise ValueError(" ".join(["Cannot resolve", data, "in this workspace"]))


@case
def joined_data(data, env):
    raise ValueError(f"Unknown columns: {', '.join(sorted(data.split()))}")


@case
def string_template(data, env):
    raise ValueError(string.Template("Recipient $who was rejected").substitute(who=data))


@case
def several_arguments(data, env):
    raise ValueError("Unsupported locale %s", data)


@case
def os_error_arguments(data, env):
    raise FileNotFoundError(errno.ENOENT, "Model weights are missing", data)


@case
def key_error_with_sentence(data, env):
    raise KeyError(f"No profile named {data}")


@case
def multi_line(data, env):
    raise RuntimeError(
        f"The workspace {data!r} was created by a newer version.\n"
        "Upgrade the application, or restore a backup "
        f"from {env.directory}."
    )


@case
def dedented(data, env):
    raise RuntimeError(
        textwrap.dedent(f"""
            Could not find credentials for {data!r}.
            Run the login command and try again.
        """).strip()
    )


@case
def message_variable(data, env):
    msg = f"Invalid project name: {data!r}"
    raise ValueError(msg)


@case(same_for_all=False)
def message_by_branch(data, env):
    if data.isascii():
        size = len(data)
        message = f"Name {data} is too long by {size} characters"
    else:
        message = f"Name {data} has unsupported characters"
    raise ValueError(message)


@case
def conditional_suffix(data, env):
    hint = " (did you forget to log in?)" if data else ""
    raise PermissionError(f"Access to {data} was denied{hint}")


@case
def accumulated_message(data, env):
    message = "Validation failed"
    if data:
        message += f" for {data}"
    message += "; nothing was saved"
    raise ValueError(message)


@case
def accumulated_list(data, env):
    problems = []
    for field in ("sender", "recipient"):
        problems.append(f"{field} {data!r} is not verified")
    raise ValueError("; ".join(problems))


@case
def module_constant(data, env):
    raise LookupError(UNKNOWN_USER % data)


@case
def constant_prefix(data, env):
    raise AppError(PREFIX + data)


@case
def class_constant(data, env):
    Importer(data).load()


@case
def imported_constant(data, env):
    raise AppError(QUOTA_EXCEEDED.format(account=data))


@case
def constant_of_other_module(data, env):
    raise PermissionError(app_support.LOGIN_REQUIRED)


@case
def table_of_messages(data, env):
    raise AppError(app_support.MESSAGES["locked"] % data)


@case
def enum_of_messages(data, env):
    raise AppError(app_support.Problem.DUPLICATE.value.format(data))


@case
def translated(data, env):
    raise ValueError(_("The file %(name)s is not an image") % {"name": data})


@case
def helper_builds_message(data, env):
    raise AppError(describe_missing(data))


@case
def helper_builds_error(data, env):
    Importer(data).parse()


@case
def helper_checks(data, env):
    require(not data, f"Channel {data} is archived")


@case
def helper_formats(data, env):
    fail("Cannot schedule %s before %s", data, len(data))


@case
def own_class_name(data, env):
    Importer(data).close()


@case
def custom_init(data, env):
    raise app_support.NotFoundError("customer", data)


@case
def custom_str(data, env):
    raise app_support.UploadError(data, reason="checksum mismatch")


@case
def wrapping_str(data, env):
    raise app_support.BillingError(f"Card of {data} was declined")


@case
def subclass_template(data, env):
    raise app_support.VolumeBusyError(volume=data, host=data.lower())


@case
def default_message(data, env):
    raise app_support.ForbiddenError(user=data)


@case
def factory_method(data, env):
    raise app_support.ToolError.unknown(data)


@case
def dataclass_with_str(data, env):
    raise app_support.FieldError("nickname", data)


@case(constant=False)
def dataclass_without_str(data, env):
    raise app_support.ConflictError(data, 7)


@case(constant=False)
def bare_class(data, env):
    raise NotImplementedError


@case
def assert_with_message(data, env):
    assert not data, f"Leftover input: {data}"


@case(constant=False)
def assert_without_message(data, env):
    assert data == "ready"


@case
def raise_from(data, env):
    try:
        json.loads("?" + data)
    except ValueError as error:
        raise AppError(f"The reply {data!r} is not valid JSON: {error}") from error


@case
def raise_from_none(data, env):
    try:
        return {}[data]
    except KeyError:
        raise AppError(f"Unknown model alias {data}") from None


@case
def rewrapped_text(data, env):
    try:
        require(False, f"Seat {data} is taken")
    except AppError as error:
        raise RuntimeError(str(error))


@case
def note_and_reraise(data, env):
    try:
        raise TimeoutError("The export took too long")
    except TimeoutError as error:
        error.add_note(f"requested by {data}")
        raise


@case
def stored_then_raised(data, env):
    errors = [ValueError(f"Skipped entry {line}") for line in data.splitlines()]
    raise errors[0]


@case
def exception_group(data, env):
    raise ExceptionGroup(f"Batch {data} partly failed", [ValueError(f"Bad item {data}"), KeyError(data)])


@case
def coroutine(data, env):
    asyncio.run(deliver(data))


@case
def task_group(data, env):
    async def broadcast():
        async with asyncio.TaskGroup() as group:
            group.create_task(deliver(data))

    asyncio.run(broadcast())


@case
def closure(data, env):
    message = f"Session of {data} was revoked"

    def on_request():
        raise PermissionError(message)

    on_request()


@case
def context_manager(data, env):
    with translating(f"load the settings of {data}"):
        return {}[data]


@case
def decorator(data, env):
    @retrying
    def download(name):
        raise OSError(f"Mirror does not have {name}")

    download(data)
