import asyncio
import errno
import pickle
import subprocess
from typing import Literal

import jsonschema
import pydantic
import pytest

from telemetry_core import errors
from telemetry_core.errors import (
    PlatformRequestFailed,
    format_error,
    format_validation_error,
    messages,
    user_message,
)


def test_every_error_class_has_its_own_code_and_the_common_ones_can_be_pickled():
    classes = [getattr(errors, name) for name in errors.__all__]
    codes = [
        c.code
        for c in classes
        if isinstance(c, type) and issubclass(c, errors.TelemetryError) and "code" in vars(c)
    ]
    assert len(codes) == len(set(codes)) >= 9
    for error in (
        errors.ShellError(2, "o", "e"),
        PlatformRequestFailed("m", 503),
        errors.ApiError("gone", "m"),
    ):
        assert vars(pickle.loads(pickle.dumps(error))) == vars(error)


def test_aborts():
    class Foreign(Exception):
        pass

    assert not errors.is_abort(Foreign())
    errors.register_abort(Foreign)
    aborts = [Foreign(), errors.AbortError(), asyncio.CancelledError(), KeyboardInterrupt()]
    assert all(map(errors.is_abort, [*aborts, BaseExceptionGroup("g", aborts)]))
    assert not any(map(errors.is_abort, [TimeoutError(), SystemExit(), "AbortError", None]))


def test_any_value_gives_an_exception_and_a_message():
    class Hostile:
        def __str__(self):
            raise RuntimeError

    error = KeyError()
    assert errors.to_exception(error) is error
    assert str(errors.to_exception(42)) == "42"
    assert format_error(Hostile()) == "<Hostile: str() raised RuntimeError>"


def test_short_stack_keeps_the_innermost_frames():
    def descend(n):
        return descend(n - 1) if n else int("x")

    with pytest.raises(ValueError, match="x") as raised:
        descend(20)
    header, *frames = errors.short_stack(raised.value).splitlines()
    assert header.startswith("ValueError: invalid literal")
    assert [frame.rpartition(".")[2] for frame in frames] == ["descend"] * 5
    assert errors.short_stack(KeyError(), 0) == "KeyError"


def test_exactly_five_errnos_mean_inaccessible():
    found = {
        name for number, name in errno.errorcode.items() if errors.is_fs_inaccessible(OSError(number, ""))
    }
    assert found == {"ENOENT", "EACCES", "EPERM", "ENOTDIR", "ELOOP"}
    assert (errors.errno_of(OSError(5, "")), errors.errno_of(ValueError())) == (5, None)


def test_format_error():
    with pytest.raises(subprocess.CalledProcessError) as raised:
        subprocess.run(
            ["sh", "-c", "echo out; printf 'err\\377' >&2; exit 3"], capture_output=True, check=True
        )
    assert format_error(raised.value) == "Exit code 3\nerr\ufffd\nout"
    assert format_error(errors.ShellError(1, "out")) == "Exit code 1\nout"
    assert format_error(errors.AbortError("stopped by you")) == "stopped by you"
    assert format_error(asyncio.CancelledError()) == messages.INTERRUPTED.problem
    assert format_error(ValueError(" ")) == messages.NO_OUTPUT.problem
    assert format_error("x" * 10_000) == "x" * 10_000
    long = format_error("a" * 5000 + "b" * 123 + "c" * 5000)
    assert long == "a" * 5000 + "\n\n... [123 characters left out] ...\n\n" + "c" * 5000


class Edit(pydantic.BaseModel, extra="forbid"):
    line: int
    text: str


class Arguments(pydantic.BaseModel):
    path: str
    edits: list[Edit]


def test_pydantic_and_jsonschema_errors_read_alike():
    call = {"edits": [{"line": "top", "text": None, "colour": 1}, 7]}
    with pytest.raises(pydantic.ValidationError) as raised:
        Arguments(**call)
    from_schema = jsonschema.Draft202012Validator(Arguments.model_json_schema()).iter_errors(call)
    for error in (raised.value, from_schema):
        heading, *lines = format_validation_error("edit_file", error).split("\n- ")
        assert heading == "The call to edit_file has invalid arguments:"
        assert sorted(lines) == [
            "`edits[0].colour` is not a parameter of this tool",
            "`edits[0].line` should be integer, but is string",
            "`edits[0].text` should be string, but is null",
            "`edits[1]` should be object, but is integer",
            "`path` is required but missing",
        ]


def test_unions_and_formats_are_explained_in_terms_that_a_model_can_act_on():
    class Address(pydantic.BaseModel):
        city: str

    class Arguments(pydantic.BaseModel):
        size: int | str
        home: Address | None
        link: pydantic.AnyUrl

    arguments = {"size": [], "home": {}, "link": "nowhere"}
    expected = ["`size` should be integer or string, but is array", "`home.city` is required but missing"]
    with pytest.raises(pydantic.ValidationError) as raised:
        Arguments(**arguments)
    *lines, link = format_validation_error("f", raised.value).split("\n- ")[1:]
    assert (lines, link[:35]) == (expected, "`link`: Input should be a valid URL")
    found = jsonschema.Draft202012Validator(Arguments.model_json_schema()).iter_errors(arguments)
    assert format_validation_error("f", found).split("\n- ")[1:] == expected


def test_alternatives_stay_alternatives_and_odd_names_stay_names():
    fields = {"float": (int, ...), "ids[]": (list, ...), "size": (int | Literal["auto"], ...)}
    with pytest.raises(pydantic.ValidationError) as raised:
        pydantic.create_model("Arguments", **fields)(size=[])
    assert format_validation_error("f", raised.value).split("\n- ")[1:] == [
        "`float` is required but missing",
        "`ids[]` is required but missing",
        "`size` should be integer, but is array; or `size`: Input should be 'auto'",
    ]
    either = jsonschema.Draft202012Validator({"anyOf": [{"required": ["a"]}, {"required": ["b"]}]})
    text = format_validation_error("f", either.iter_errors({}))
    assert text.endswith("`a` is required but missing; or `b` is required but missing")


@pytest.mark.parametrize(
    ("value", "code"),
    [
        ({"error": {"code": "rate_limited"}}, "rate_limited"),
        ({"data": {"errorCode": "from_the_future"}}, "from_the_future"),
        ({"message": "insufficient_balance: top up"}, "insufficient_balance"),
        ("[some_new_code] no", "some_new_code"),
        ("forbidden", "forbidden"),
        ("note: nothing here", None),
        (type("Gateway", (Exception,), {"code": "session_archived"})(), "session_archived"),
    ],
)
def test_a_code_is_found_wherever_it_travels(value, code):
    assert errors.code_of(value) == code


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (PlatformRequestFailed("", 401), messages.NOT_LOGGED_IN),
        (PlatformRequestFailed("token revoked", 403), messages.TOKEN_REVOKED),
        (PlatformRequestFailed("", 529), messages.REPEATED_OVERLOAD),
        (PlatformRequestFailed("", 504), messages.TIMEOUT),
        (PlatformRequestFailed("Your credit balance is too low", 400), messages.LOW_CREDIT),
        (PlatformRequestFailed("image exceeds 5 MB maximum", 400), messages.IMAGE_TOO_LARGE),
        (PlatformRequestFailed("upgrade your plan", 403, "plan_required"), messages.UNAVAILABLE),
        (ConnectionRefusedError(), messages.NO_CONNECTION),
        (TypeError("jane"), messages.UNEXPECTED),
    ],
)
def test_end_users_get_a_named_message(error, expected):
    assert user_message(error, interactive=True) == expected.text(True)


def test_advice_differs_by_kind_of_run_and_the_app_can_reword_it():
    error = PlatformRequestFailed("image exceeds 5 MB maximum", 400)
    assert user_message(error, True) == "The image is too large. Go back and pick another."
    assert user_message(error, False) == "The image is too large. Resize it and run the job again."
    assert user_message(error, wording={"IMAGE_TOO_LARGE": "Zu gro\u00df."}) == "Zu gro\u00df."
    assert all(m.name == name for name, m in vars(messages).items() if isinstance(m, messages.Message))


def test_a_concurrency_cap_reports_its_wait_and_upgrade_link():
    error = PlatformRequestFailed("", 429, "plan_concurrency_exceeded")
    error.detail = {"retryAfterMs": 30_000, "upgradeUrl": "https://example.com/plans"}
    assert user_message(error).endswith("Wait 30 seconds. To raise it, see https://example.com/plans")
