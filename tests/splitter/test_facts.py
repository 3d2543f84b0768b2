"""Facts that need no library, and how they get into a title."""

import errno
import os
import subprocess
import sys
from concurrent.futures import Future

import pytest

from samples.declared import codes, imports
from support.facts import DATA, sent, throw
from telemetry_core.errors import ShellError


@pytest.mark.parametrize(
    ("function", "module", "title"),
    [
        (imports.missing, "no_such_package", "No module named 'no_such_package'"),
        (
            imports.missing_sibling,
            "samples.declared.no_such_sibling",
            "No module named 'samples.declared.no_such_sibling'",
        ),
        (imports.missing_name, "json", "cannot import name "),
    ],
)
def test_the_module_of_an_import_statement_leaves(function, module, title):
    message, facts = sent(function)
    assert facts == {"module": module}
    assert message.startswith(title) and module in message


@pytest.mark.parametrize("function", [imports.by_name, imports.by_builtin, imports.by_exec, imports.by_raise])
def test_a_module_that_data_names_does_not(function):
    assert sent(function, DATA)[1] == {}


def raise_in_a_library(error):
    future = Future()
    future.set_exception(error)
    future.result()


class WindowsError(PermissionError):
    """As Windows makes it, on any system."""

    winerror = None

    def __str__(self):
        return f"[WinError {self.winerror}] {self.strerror}: {self.filename!r}"


@pytest.mark.parametrize(
    ("number", "title", "facts"),
    [
        (32, "[WinError 32] File is in use by another process", {"winerror": 32}),
        (48151623, "[Errno 13] Permission denied", {}),
    ],
)
def test_a_windows_error(number, title, facts):
    error = WindowsError(errno.EACCES, DATA, DATA)
    error.winerror = number
    assert sent(raise_in_a_library, error) == (title, {"errno": "EACCES"} | facts)


@pytest.mark.parametrize("fail", codes.OF_THE_APP)
def test_a_number_of_the_app_is_no_code(fail):
    title, facts = sent(fail, 21)
    assert facts == {}
    assert "21" not in (title or "")


def test_nor_is_the_first_of_two_arguments_an_errno():
    assert sent(codes.two_arguments, 39)[1] == {}


def test_nor_is_it_when_a_pool_raises_it_again():
    assert sent(raise_in_a_library, OSError(errno.ENOSPC, DATA))[1] == {}


def test_an_error_code_that_an_instance_of_the_app_holds_is_data():
    assert sent(codes.declined, "rate_limited")[1] == {}


@pytest.mark.parametrize(
    ("action", "facts"),
    [
        (codes.disk_is_full, {"errno": "ENOSPC"}),
        (lambda: throw(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))), {"errno": "ENOSPC"}),
        (lambda: throw(OSError(errno.ENOENT, DATA)), {"errno": "ENOENT"}),
        (lambda: throw(ShellError(3, DATA)), {"exit_status": 3}),
        (lambda: throw(subprocess.CalledProcessError(3, DATA)), {"exit_status": 3}),
    ],
)
def test_a_code_that_is_known_to_be_one_leaves(action, facts):
    assert sent(action)[1] == facts


def test_a_hole_of_the_app_shows_no_fact():
    assert sent(codes.job_failed, 3)[0] == "the job failed for <*> patients (exit status 3)"


def test_nor_does_a_hole_whose_data_equals_the_fact():
    title, _ = sent(subprocess.CompletedProcess("3", 3).check_returncode)
    assert title.replace("'", "") == "Command <*> returned non-zero exit status <*>. (exit status 3)"


def test_a_hole_shows_a_fact():
    command = [sys.executable, "-c", "raise SystemExit(3)", DATA]
    title, _ = sent(subprocess.check_call, command)
    assert title.replace("'", "") == "Command <*> returned non-zero exit status 3."


def test_a_hole_that_only_contains_a_fact_stays_a_hole():
    title, _ = sent(subprocess.CompletedProcess(f"3 {DATA}", 3).check_returncode)
    assert title.replace("'", "") == "Command <*> returned non-zero exit status 3."


def test_a_fact_that_fits_no_hole_follows_the_template():
    title, _ = sent(subprocess.CompletedProcess(DATA, -15).check_returncode)
    assert title.replace("'", "") == "Command <*> died with <*>. (killed by SIGTERM)"


def test_no_property_of_the_app_is_run():
    asked = []

    class Stored(OSError):
        code, returncode = "rate_limited", 3

    class Computed(OSError):
        code = errno = winerror = returncode = property(asked.append)

    assert sent(throw, Stored())[1] == {"error_code": "rate_limited"}
    assert sent(throw, Computed())[1] == {}
    assert not asked


@pytest.mark.parametrize("method", ["__getattr__", "__getattribute__"])
def test_nor_is_an_exception_asked_that_answers_for_any_attribute(method):
    asked = []

    def answer(error, name):
        asked.append(name)
        return "rate_limited" if name == "code" else object.__getattribute__(error, name)

    assert sent(throw, type("Stored", (OSError,), {"code": "rate_limited"})())[1] == {
        "error_code": "rate_limited"
    }
    assert sent(throw, type("Proxy", (OSError,), {method: answer})())[1] == {}
    assert "code" not in asked


def test_no_library_is_imported(app):
    libraries = "asyncpg botocore django grpc jsonschema marshmallow psycopg pydantic redis sqlalchemy"
    result = app.run(f"""
        import sqlite3
        from telemetry_core.testing import capture
        with capture("__main__") as seen, boundary("job"):
            sqlite3.connect(":memory:").execute("SELECT * FROM users")
        print(*seen.safe_events[0].exception.facts, *sys.modules.keys() & {libraries!r}.split())
    """)
    assert result.stdout.split() == ["sqlite_error"]
