"""Streams that fail after their 200, through the real SDKs."""

import json
import re
import signal

import anthropic
import openai
import pytest

from support import ROOT
from support.app import finish
from support.clients import ASK, call, llm
from support.server import Reply
from telemetry_core.errors import Action, PlatformRequestFailed, classify, raise_if_failed, user_message
from telemetry_core.retry import retrying

RESPONSE = {"id": "r", "object": "response", "status": "in_progress", "output": []}
CREATED = {"type": "response.created", "response": RESPONSE}
COMPLETED = {"type": "response.completed", "response": RESPONSE | {"status": "completed"}}


def stream(*events, **headers):
    body = "".join(f"event: {event.get('type', '')}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Reply(200, {"Content-Type": "text/event-stream"} | headers, body)


def failed(code):
    error = {"code": code, "message": "jane"}
    return {"type": "response.failed", "response": RESPONSE | {"status": "failed", "error": error}}


def flat(code):
    return {"type": "error", "code": code, "message": "jane"}


def nested(code):
    return {"type": "error", "error": {"code": code, "message": "jane"}}


def raw_events(url):
    with llm(openai.OpenAI, url) as client:
        for event in client.responses.create(model="m", input="hi", stream=True):
            raise_if_failed(event)


def helper(url):
    with llm(openai.OpenAI, url) as client, client.responses.stream(model="m", input="hi") as events:
        for event in events:
            raise_if_failed(event)


async def helper_async(url):
    async with (
        llm(openai.AsyncOpenAI, url) as client,
        client.responses.stream(model="m", input="hi") as events,
    ):
        async for event in events:
            raise_if_failed(event)


@pytest.mark.parametrize("consume", [raw_events, helper, helper_async])
@pytest.mark.parametrize("before", [[], [CREATED]], ids=["at once", "later"])
@pytest.mark.parametrize("shape", [failed, flat, nested])
def test_a_responses_stream_is_retried_if_its_failure_passes(server, consume, before, shape):
    server.script = [stream(*before, shape(code)) for code in ("server_is_overloaded", "server_error")]
    server.answer = stream(*before, shape("invalid_prompt"))
    notices = []
    with pytest.raises((PlatformRequestFailed, RuntimeError, openai.APIError)) as raised:
        call(retrying(attempts=9, notify=notices.append)(consume), server.url)
    assert [notice.failure.action for notice in notices] == [Action.OVERLOADED, Action.BACK_OFF]
    assert (len(server.requests), classify(raised.value).code) == (3, "invalid_prompt")


def test_a_streams_message_stays_on_the_machine(server, seen):
    server.answer = stream(CREATED, failed("server_error"))
    with pytest.raises(PlatformRequestFailed, match="jane"):
        retrying()(raw_events)(server.url)
    assert [event.fields["code"] for event in seen.safe_events] == ["server_error"]
    seen.assert_private("jane")


def test_dicts_and_whole_responses_are_understood_and_other_things_pass():
    for value in (failed("rate_limit_exceeded"), failed("rate_limit_exceeded")["response"]):
        with pytest.raises(PlatformRequestFailed) as raised:
            raise_if_failed(value)
        assert user_message(raised.value).startswith("Too many requests")
    with pytest.raises(PlatformRequestFailed, match="the response failed"):
        raise_if_failed({"type": "response.failed"})
    failed_tool = {"type": "mcp_call", "status": "failed", "error": "no"}
    assert [raise_if_failed(value) for value in (COMPLETED, failed_tool, None, "error")] == [None] * 4


def test_a_rate_limit_in_a_chat_stream_is_outlasted_like_a_429(server):
    errors = [{"code": "rate_limit_exceeded"}, {"type": "service_unavailable_error"}]
    server.script = [stream({"error": {"message": "no", **error}}) for error in errors] + [stream()]
    with llm(openai.OpenAI, server.url) as client:
        outlast = retrying(attempts=1, unattended=True)
        outlast(lambda: list(client.chat.completions.create(stream=True, **ASK)))()
    assert len(server.requests) == 3


@pytest.mark.parametrize("sdk", [anthropic.Anthropic, openai.OpenAI])
def test_a_stream_that_breaks_off_is_retried(server, sdk):
    server.script = [stream(**{"Content-Length": 99, "Connection": "close"}), stream()]
    with llm(sdk, server.url) as client:
        api = client.chat.completions if sdk is openai.OpenAI else client.messages
        retrying()(lambda: list(api.create(stream=True, max_tokens=1, **ASK)))()
    assert len(server.requests) == 2


def example_with(word):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/retries.md").read_text(), re.M | re.S)
    return next(block for block in blocks if word in block)


def saying(text, *end, **headers):
    message = {
        "id": "m",
        "role": "assistant",
        "content": [],
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }
    return stream(
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        *end,
        **headers,
    )


def test_the_manuals_chat_retries_a_stream_and_stops_an_answer_at_ctrl_c(app, server):
    def ask(question, until):
        print(question, file=chat.stdin, flush=True)
        return read(until)

    def read(until):
        lines = []
        for line in chat.stdout:
            lines.append(line.strip())
            if until in line:
                return [line for line in lines if line]
        pytest.fail(chat.stderr.read())

    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    server.script = [
        saying("Hel", overloaded),
        saying("Hello.", {"type": "message_stop"}),
        saying("Endless\n", **{"Content-Length": 9999}),
        Reply(429, {"Retry-After": "100"}),
        Reply(401),
    ]
    env = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "k", "NO_PROXY": "127.0.0.1"}
    chat = app.spawn("-u", app.write("chat.py", example_with("KeyboardInterrupt")), env=env)

    partial, notice, whole = ask("one", until="Hello")
    assert (partial, whole) == ("Hel", "Hello.")
    assert re.fullmatch(
        r"\[The service is overloaded. Trying again in 0.[56] s \(attempt 2 of 3\).\]", notice
    )
    for busy in ("Endless", "Trying again in 100 s"):
        ask("more", until=busy)
        chat.send_signal(signal.SIGINT)
        assert read(until="Stopped") == ["[Stopped.]"]
    assert "You are not logged in." in ask("last", until="]")[0]
    assert (finish(chat).stderr, len(server.requests)) == ("", 5)
    assert [record["message"] for record in app_errors(app)] == ["giving up"]


def app_errors(app):
    lines = (line for file in app.root.rglob("*.jsonl") for line in file.read_text().splitlines())
    return [record for record in map(json.loads, lines) if record.get("level") == "error"]


def test_the_manuals_responses_example(server):
    text = {"type": "response.output_text.delta", "delta": "Hello."}
    server.script = [stream(CREATED, text, failed("server_error")), stream(CREATED, text, COMPLETED)]
    exec(example_with("raise_if_failed"), example := {})
    assert call(example["ask"], llm(openai.AsyncOpenAI, server.url), "hi") == "Hello."
