"""One list of the names of secrets guards the log, what leaves, and the variables."""

import asyncio
import json
from collections import namedtuple
from dataclasses import make_dataclass

import pytest
from django.views.decorators.debug import sensitive_variables

from telemetry_core._base import clean, conceal, secrets
from telemetry_core._capture import Safe, snapshot_fields, values
from telemetry_core._capture.exceptions import snapshot_exceptions
from telemetry_core._privacy.masks import mask_tokens
from telemetry_core._runtime.variables import VariableReader
from telemetry_plugins.splitter.statements.sources import is_secret_name as withholds

NAMES = [
    "password", "dbPassword", "PGPASSWORD", "private_key", "privateKey", "access-key", "AWSAccessKeyId",
    "X-Api-Key", "Authorization", "Set-Cookie", "jwt", "csrftoken", "client_secret", "stripe_key", "pwd",
    "sessionid",
]  # fmt: skip
FORMS = [
    "{}=hunter2", "{}: hunter2", "{} = hunter2", "{}='a hunter2'", '{{"{}": "a hunter2"}}',
    "{{b'{}': b'hunter2'}}", '{{\\"{}\\":\\"a hunter2\\"}}', "[('{}', 'hunter2')]", "run --{} hunter2",
    "['--{}', 'hunter2']", "{}=a&hunter2", "{}=Secret('a hunter2')", "{}=('a', 'hunter2')",
    "h['{}'] = 'hunter2'", "/?{}=hunter2", "{}=Bearer hunter2",
]  # fmt: skip


def stored(**fields):
    snapshot_fields(fields)
    return fields


@pytest.mark.parametrize("name", NAMES)
def test_every_place_knows_the_name(name):
    assert withholds(name)
    assert clean(f"/?{name}=hunter2") == f"/?{name}=***"
    assert stored(**{name: Safe(7)}) == {name: "***"}
    for form in FORMS:
        for masked in (mask("jane " + form.format(name)) for mask in (conceal, mask_tokens)):
            assert "jane" in masked and "hunter2" not in masked, form


def test_each_listed_word_has_a_stem():
    for word in (*secrets._ANYWHERE, *secrets._ENDINGS, *secrets._WORDS, *secrets._COMPOUNDS):
        assert conceal(f"{word}=x") == f"{word}=***"


def test_ordinary_fields_stay():
    names = (
        "author",
        "key",
        "sort_key",
        "cache_key",
        "s3_key",
        "tokenizer",
        "passenger",
        "prompt",
        "token_type",
    )
    fields = dict.fromkeys(names, "x") | {"max_tokens": 5, "password": None, "token": "", "secret": False}
    assert stored(**fields, nested=fields) == fields | {"nested": fields}
    assert conceal(repr(fields)) == repr(fields)


@pytest.mark.parametrize(
    "text",
    ["invalid token: <*>", "password is too short", "password: too short", "bad token: see the manual",
     "token = fetch(user)", "Authorization: <*> was refused", "def f(password: str):", "token == other",
     "max_tokens=4096", "http://auth:8080/x", "InvalidTokenError: 3 parts"],
)  # fmt: skip
def test_the_words_of_program_text_stay(text):
    assert mask_tokens(text) == text


def test_only_the_value_is_masked():
    assert conceal("f(token=a, n=1) pin=2;b=3 API key: abc.") == "f(token=***, n=1) pin=***;b=3 API key: ***"


@pytest.mark.parametrize(
    "value",
    [
        {"who": "jane", "deep": [{"Authorization": "hunter2"}]},
        [(b"from", b"jane"), (b"cookie", b"hunter2")],
        ["jane", "--password", "hunter2"],
        namedtuple("Login", "who password port")("jane", "hunter2", 1),
        make_dataclass("Login", ["who", "password"])("jane", "a hunter2"),
        ValueError("jane password=hunter2"),
    ],
)
def test_a_secret_inside_a_value_is_masked(value):
    text = json.dumps(stored(value=value))
    assert "jane" in text and "hunter2" not in text


def test_the_verdicts_are_bounded():
    for number in range(5_000):
        secrets.is_secret_name(f"name{number}")
    assert len(values._ordinary_keys) <= len(secrets._verdicts) <= 4_096


@pytest.mark.parametrize(
    "call",
    [
        'log.info("in", password=DATA)',
        'log.info("in", header=f"Cookie: {DATA}")',
        'log.info(f"password={DATA}")',
        'log.info(f"password: {DATA}")',
        'with log.context(token=DATA): log.info("in")',
        'log.error("out", exc=ValueError(f"password: {DATA}"))',
    ],
)
def test_no_way_into_the_log_passes_the_mask(app, call):
    app.run(f'DATA = "hunter2"\nconfigure(CONFIG)\nlog.info("first")\nfor _ in range(3):\n    {call}')
    text = json.dumps(app.records)
    assert text.count("***") >= 3 and "hunter2" not in text


def test_an_attested_secret_does_not_leave_and_a_masked_message_keeps_its_template(app):
    app.config |= {"safe_fields": ["api_key"], "packages": ["__main__"]}
    app.run("""
        DATA = "hunter" + str(2)
        configure(CONFIG)
        log.error(f"refused password={DATA} today", password=Safe(DATA), api_key=DATA, max_tokens=Safe(5))
    """)
    _, record = app.records
    assert record["message"] == "refused password=*** today"
    assert record["safe"]["message"] == "refused password=<*> today"
    assert record["safe"]["fields"] == {"max_tokens": 5}


def check(card, shop):
    raise ValueError(len(card), len(shop))


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("names", [(), ("card",)])
def test_djangos_sensitive_variables_are_masked_in_callees_too(names, is_async):
    @sensitive_variables(*names)
    def pay(card, shop):
        check(card, shop)

    @sensitive_variables(*names)
    async def pay_later(card, shop):
        check(card, shop)

    with pytest.raises(ValueError) as caught:
        asyncio.run(pay_later([4242], "acme")) if is_async else pay([4242], "acme")
    info = snapshot_exceptions(caught.value)[0]
    VariableReader((__name__,)).read(info)
    assert [v.value for v in info.variables if v.name == "card"] == ["***"] * 2
    assert {v.value for v in info.variables if v.name == "shop"} == {"'acme'" if names else "***"}
    assert "4242" not in str(info.variables)


def test_counts_and_the_cause_of_an_error_stay_in_the_log(app):
    kept = {"usage": {"prompt_tokens_details": {"cached": 1}}, "num_keys": 3, "issue_key": "AB-1"}
    messages = ["cannot read /etc/passwd: Permission denied", "cannot refresh the token: connection refused"]
    app.run(f"configure(CONFIG)\nfor message in {messages}: log.error(message, **{kept})")
    assert [(record["message"], record["fields"]) for record in app.records] == [(m, kept) for m in messages]


def test_a_safe_field_that_cannot_leave_is_told_of(app):
    app.config["safe_fields"] = ["plan", "api_key"]
    (notice,) = app.run("configure(CONFIG)").stderr.splitlines()
    assert "'api_key' is in safe_fields" in notice


def test_a_secret_is_not_taken_for_a_count(app, server):
    app.send_to(server.dsn, packages=["__main__"])
    app.run("""
        configure(CONFIG)
        log.error("failed", pin_num=Safe(918273645), rate_api_secret=Safe(918273645), num_secrets=Safe(3))
    """)
    assert b"num_secrets" in server.received
    assert b"918273645" not in server.received + b"".join(app.lines)


@pytest.mark.parametrize(
    "text", ["bad password: vexley for user bob", "passphrase: vexley rides again", "user/password: vexley9X"]
)
def test_a_password_is_not_taken_for_a_sentence_or_a_path(app, server, text):
    app.send_to(server.dsn, packages=["__main__"])
    app.run("configure(CONFIG)\nlog.error(Safe(sys.argv[1]), note=Safe(sys.argv[1]))", text)
    assert text.partition(":")[0].encode() in server.received
    assert b"vexley" not in server.received + b"".join(app.lines)
