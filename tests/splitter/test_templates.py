"""What leaves of a message, for code that nobody annotated. The raising code is in `samples/raising.py`."""

import sqlite3

import pytest

from samples import raising
from telemetry_core import log
from telemetry_core._privacy.masks import mask_tokens
from telemetry_core.testing import capture
from telemetry_plugins.splitter.statements import bytecode
from telemetry_plugins.splitter.template import Template

DATA = "/home/jane/zq81"


def sent(function, data=DATA):
    with capture("samples") as seen:
        try:
            function(data)
        except BaseException as error:
            log.error(error)
    return seen.safe_events[-1]


@pytest.mark.parametrize(("function", "expected"), raising.EXPECTED, ids=lambda v: getattr(v, "__name__", ""))
def test_the_message_leaves_as_its_template(function, expected):
    exception = sent(function).exception
    assert exception.message == expected
    assert exception.frames  # which a splitter that has failed leaves out


@pytest.mark.parametrize(("function", "expected"), raising.LOGGED, ids=lambda v: getattr(v, "__name__", ""))
def test_a_log_message_follows_the_same_rules(function, expected):
    with capture("samples") as seen:
        function(DATA)
    (event,) = seen.safe_events
    assert (event.message, event.fields) == expected


@pytest.mark.parametrize(
    ("function", "facts"),
    [
        (raising.missing_file, {"errno": "ENOENT"}),
        (raising.failed_process, {"exit_status": 3}),
        (raising.killed_process, {"signal": "SIGKILL"}),
        (raising.duplicate_row, {"sqlite_error": "SQLITE_CONSTRAINT_UNIQUE"}),
        (raising.unknown_errno, {}),
    ],
)
def test_facts_from_closed_sets_leave(function, facts):
    assert sent(function).exception.facts == facts


def test_linked_exceptions_that_were_never_raised_have_templates_too():
    group = sent(raising.unraised_links).exception
    assert (group.members[0].message, group.cause.message) == ("no user <*>", "no disk <*>")


def test_a_message_that_grows_in_hundreds_of_steps(app):
    steps = "".join(
        f"if len(sys.argv) == {n}: message += f', problem {n}: {{sys.argv}}'\n" for n in range(300)
    )
    done = app.run(f"configure(CONFIG)\nmessage = 'bad row'\n{steps}log.error(message)")
    assert app.records[0]["safe"]["message"] == "<message>"
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("raise ValueError(message)", "no row <*>"),
        ("print(message + name + name)\n            raise ValueError(message)", "<message>"),
        ("if not message.isupper(): raise ValueError(message)", "<message>"),
        ("raise ValueError(name.title.__self__.title.__self__)", "<title.__self__>"),
        ("raise ValueError(str(str(name)))", None),
        ("{'a': {'b': log.error}}['a']['b'](message, exc=KeyError())", None),
    ],
)
def test_the_rule_holds_where_python_keeps_no_columns(app, statement, message):
    source = f"""
        configure(CONFIG)
        def fail(name):
            message = f"no row {{name}}"
            {statement}
        try:
            fail("jane")
        except ValueError as error:
            log.error(error)
    """
    done = app.run(source, env={"PYTHONNODEBUGRANGES": "1", "PYTHONDONTWRITEBYTECODE": "1"})
    assert app.records[-1]["safe"]["exception"]["message"] == message
    assert done.stderr == ""


def test_a_copied_call_keeps_the_order_of_its_arguments_without_columns(app):
    source = """
        configure(CONFIG)
        class Refused(Exception):
            def __init__(self, expected, message): super().__init__(message)
        def fail(given):
            try:
                len(given)
            finally:
                log.error("plain words")
                raise Refused("hidden text", given)
        try:
            fail("hidden text")
        except Refused as error:
            log.error(error)
    """
    app.run(source, env={"PYTHONNODEBUGRANGES": "1", "PYTHONDONTWRITEBYTECODE": "1"})
    assert [record["safe"]["message"] for record in app.records] == ["plain words", "<given>"]


def test_classes_written_in_c_keep_their_names():
    assert sent(raising.duplicate_row).exception.type == "sqlite3.IntegrityError"
    assert sent(lambda data: sqlite3.connect(data)).exception.message == "unable to open database file"


@pytest.mark.parametrize("function", raising.SAME_FOR_ANY_DATA, ids=lambda function: function.__name__)
def test_data_that_reads_like_program_text_changes_nothing(function):
    data = ["walrus", "a b c", 'it\'s "Jo"\n', "my visa is not supported", "[Errno 13] Permission denied: a"]
    assert len({sent(function, text).exception.message for text in data}) == 1


def test_bytecode_that_is_not_understood_sends_the_type_alone(monkeypatch):
    monkeypatch.setattr(bytecode, "UNDERSTOOD", False)
    for function in (raising.f_string, raising.bad_integer, raising.wrapped_by_init):
        exception = sent(function).exception
        assert exception.message is None
        assert exception.frames[-1].function == function.__name__


def test_a_ten_megabyte_message_has_the_same_template():
    for function in (raising.f_string, raising.many_holes, raising.missing_attribute_by_name):
        assert sent(function, "a: b " * 2_000_000).exception.message == sent(function).exception.message


def test_matching_needs_the_whole_message():
    template = Template(("a ", " b ", " c"), ("", ""))
    assert template.match("a 1 b 2 b 3 c") == [(2, 3), (6, 11)]
    assert [template.match(text) for text in ("xa 1 b 2 c", "a 1 b 2 cx", "a b c", "a 1 c")] == [None] * 4


@pytest.mark.parametrize(
    "token",
    [
        "sk-ant-api03-abcdefgh",
        "ghp_abcdefghijklmnop",
        "AKIAIOSFODNN7EXAMPLE",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJ4In0.c2ln",
        "0123456789abcdef0123456789abcdef",
        "4111111111111111",
        "4111 1111 1111 1111",
        "4111-1111-1111-1111",
        "3782 822463 10005",
        "wJalrXUtnFEMI/K7MDENG/bPx9fiCYEX4MPLEKEY",
    ],
)
def test_tokens_are_masked(token):
    assert mask_tokens(f"key {token} refused") == "key <*> refused"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("host=db password=hunter2 token=<*>", "host=db password=<*> token=<*>"),
        ("password='two words' user=a", "password='<*>' user=a"),
        ('PASSWORD = "it\\" goes on" now', 'PASSWORD = "<*>" now'),
        ("{'password': 'two words', 'n': 'a b'}", "{'password': '<*>', 'n': 'a b'}"),
        ('secret="never closed', 'secret="<*>'),
        ("Authorization: Basic YWRtaW46aHVudGVy", "Authorization: Basic <*>"),
    ],
)
def test_a_password_is_masked_whole(text, masked):
    assert mask_tokens(text) == masked


def test_ordinary_words_are_not_taken_for_tokens():
    text = (
        "CERTIFICATE_VERIFY_FAILED in internationalization, sha256-with-rsa, utf-16-le, Bearer authentication"
    )
    assert mask_tokens(text) == text


def test_breadcrumbs_are_the_last_twenty_lower_events_of_the_same_thread_as_templates():
    with capture("samples") as seen:
        raising.leave_a_trail(DATA)
    first, second = seen.safe_events
    assert [(c.level, c.message, c.fields) for c in first.breadcrumbs] == [
        *(("info", "reading <*>", {"step": step}) for step in range(11, 30)),
        ("warning", "<data>", {}),
    ]
    assert second.breadcrumbs == first.breadcrumbs
    seen.assert_private("jane")
