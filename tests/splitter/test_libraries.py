"""The errors of common libraries tell a maintainer what went wrong."""

import anthropic
import attrs
import httpx
import openai
import pydantic
import pytest
import requests
from pydantic_core import PydanticCustomError

from support.server import Reply, free_port
from telemetry_core import log
from telemetry_core.testing import capture

DATA = "zq81walrus"
ASK = {"model": DATA, "messages": [{"role": "user", "content": DATA}]}


def sent(action):
    with pytest.raises(Exception) as raised:
        action()
    with capture("app") as seen:
        log.error(raised.value)
    seen.assert_private(DATA)
    exception = seen.safe_events[0].exception
    return exception.type, exception.message, exception.all_facts()


def test_httpx(server):
    server.answer = Reply(404, body=DATA)
    name, message, facts = sent(lambda: httpx.get(f"{server.url}/{DATA}").raise_for_status())
    assert (name, facts) == ("httpx.HTTPStatusError", {"http_status": 404})
    assert "for url '<*>'" in message
    name, message, _ = sent(lambda: httpx.get(f"http://127.0.0.1:{free_port()}/{DATA}"))
    assert (name, message) == ("httpx.ConnectError", "[Errno 111] Connection refused")


def test_requests(server):
    server.answer = Reply(503, body=DATA)
    assert sent(lambda: requests.get(f"{server.url}/{DATA}").raise_for_status()) == (
        "requests.exceptions.HTTPError",
        "503 Server Error: <*> for url: <*>",
        {"http_status": 503},
    )
    assert sent(lambda: requests.get(f"http://127.0.0.1:{free_port()}/{DATA}")) == (
        "requests.exceptions.ConnectionError",
        "<*>: Max retries exceeded with url: <*> "
        "(Caused by <*>: Failed to establish a new connection: [Errno 111] Connection refused)",
        {"errno": "ECONNREFUSED"},
    )


def test_pydantic():
    class User(pydantic.BaseModel):
        age: int
        name: str
        note: str

        @pydantic.field_validator("note")
        def refuse(cls, value):
            raise PydanticCustomError(value, "no")

    assert sent(lambda: User(age=DATA, note=DATA))[1:] == (
        "invalid input: custom, int_parsing, missing",
        {"validation_errors": "custom, int_parsing, missing"},
    )


def test_attrs():
    point = attrs.make_class("Point", {"x": attrs.field(validator=attrs.validators.instance_of(int))})
    assert sent(lambda: point(DATA))[1] == "(''<*>' must be <*> (got <*> that is a <*>).', <*>)"


@pytest.mark.parametrize(("code", "known"), [("insufficient_quota", "insufficient_quota"), (DATA, None)])
def test_openai(server, code, known):
    server.answer = Reply(429, body={"error": {"message": DATA, "type": code, "code": code}})
    client = openai.OpenAI(api_key=DATA, base_url=server.url, max_retries=0)
    name, message, facts = sent(lambda: client.chat.completions.create(**ASK))
    told = "429 Too Many Requests" + (f", {known}" if known else "")
    assert (name, message) == ("openai.RateLimitError", f"Error code: <*> ({told})")
    assert (facts["http_status"], facts.get("error_code")) == (429, known)


def test_anthropic(server):
    server.answer = Reply(529, body={"type": "error", "error": {"type": "overloaded_error", "message": DATA}})
    client = anthropic.Anthropic(api_key=DATA, base_url=server.url, max_retries=0)
    name, _, facts = sent(lambda: client.messages.create(max_tokens=1, **ASK))
    assert (name, facts) == (
        "anthropic.OverloadedError",
        {"http_status": 529, "error_code": "overloaded_error"},
    )
