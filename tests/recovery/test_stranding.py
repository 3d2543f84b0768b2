"""Nothing leaves a conversation unable to go on: not its lock, a refusal, blank text or a large image."""

import gc
import json
import os

import anthropic
import openai
import pytest

from support import in_a_loop
from support.clients import llm
from support.server import DISCONNECT, Reply
from support.transcripts import assistant, user
from telemetry_core.errors import PlatformRequestFailed
from telemetry_core.recovery import Conversation, ConversationStore, ToolRunner, recover
from telemetry_core.recovery.errors import SessionLocked
from telemetry_core.retry import retrying
from telemetry_core.testing import FakeClock

USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "look", "input": {}}]}
CALL = {"type": "function_call", "call_id": "a", "name": "look", "arguments": "{}"}
CHAT_CALL = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "look"}}]}
BLANK, SEEN = {"type": "text", "text": " \n"}, {"type": "text", "text": "seen"}


def result(*content, **more):
    block = {"type": "tool_result", "tool_use_id": "a", "content": list(content), **more}
    return {"role": "user", "content": [block]}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_forked_worker_neither_holds_the_lock_nor_writes_without_it(app):
    done = app.run("""
        import asyncio, os
        from telemetry_core.recovery import ConversationStore
        from telemetry_core.recovery.errors import SessionLocked
        configure(CONFIG)
        (tried, has_tried), (ended, end) = os.pipe(), os.pipe()
        if (agent := os.fork()) == 0:
            conversation = asyncio.run(ConversationStore("c").create("one"))
            if os.fork() == 0:
                os.close(end)
                try:
                    asyncio.run(conversation.append({"role": "user", "content": "hi"}))
                except SessionLocked:
                    print("locked", flush=True)
                os.write(has_tried, b"x")
                os.read(ended, 1)
            else:
                os.read(tried, 1)
            os._exit(9)
        os.waitpid(agent, 0)
        print(asyncio.run(ConversationStore("c").resume("one")).messages)
    """)
    assert done.stdout.split() == ["locked", "[]"]


@pytest.mark.parametrize("in_a_cycle", [False, True])
@in_a_loop
async def test_a_dropped_conversation_frees_its_lock(tmp_path, in_a_cycle, monkeypatch):
    async def use():
        conversation = await store.create("c")
        async with conversation.turn() as turn:
            await ToolRunner({"look": lambda: "seen"}).run(turn, await conversation.append(USE))
        with pytest.raises(SessionLocked):
            await store.resume("c")
        if in_a_cycle:
            turn.result = turn
        else:
            monkeypatch.setattr(gc, "collect", lambda: None)  # another process could not ask for that

    store = ConversationStore(tmp_path)
    gc.disable()
    try:
        await use()
        async with await store.resume("c") as conversation:
            assert "seen" in str(conversation.messages)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("call", "answer", "expected"),
    [
        (USE, result(BLANK, SEEN), [SEEN]),
        (USE, result(BLANK), ""),
        (USE, result({"type": "search_result", "content": [BLANK]}, SEEN), [SEEN]),
        (USE, result(BLANK, is_error=True), "The command failed with no output."),
        (USE, result(is_error=True), "The command failed with no output."),
        (CHAT_CALL, {"role": "tool", "tool_call_id": "a", "content": [BLANK]}, ""),
        (
            CALL,
            {"type": "function_call_output", "call_id": "a", "output": [BLANK | {"type": "input_text"}]},
            "",
        ),
    ],
)
def test_blank_text_in_a_result_is_repaired(call, answer, expected):
    recovery = recover([user(), call, answer])
    sent = recovery.for_request()[2]
    sent = sent["content"][0] if call is USE else sent
    assert sent.get("content", sent.get("output")) == expected
    assert (dict(recovery.repairs)["blank_text"], recover(recovery.messages).repairs) == (1, [])


def image(data):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


WIDE, HEAVY, SMALL = "WIDE", "HEAVY" * 400, "SMALL"
PATHS = {"error_code": "image_dimensions_too_large", "paths": ["messages.4.content.0.content.0"]}


@pytest.mark.parametrize(
    ("status", "error", "refused"),
    [
        (400, {"message": "no", "details": PATHS}, WIDE),
        (400, {"message": "messages.4.content.0.tool_result.content.0.image.source: image exceeds"}, WIDE),
        (400, {"message": "image exceeds 5 MB maximum"}, HEAVY),
        (413, {"type": "request_too_large", "message": "no"}, HEAVY),
        (400, {"message": "something else"}, None),
    ],
)
@in_a_loop
async def test_a_refused_image_is_replaced_in_requests_and_kept_in_the_store(
    tmp_path, server, status, error, refused
):
    async def ask(conversation):
        async with conversation, conversation.turn():
            with llm(anthropic.Anthropic, server.url) as client:
                messages = [user(), assistant(), *conversation.for_request()]
                client.messages.create(model="m", max_tokens=1, messages=messages)

    store = ConversationStore(tmp_path)
    server.script = [Reply(status, {}, {"error": error})]
    await ask(await store.create("c", [user([image(HEAVY), image(SMALL)]), USE, result(image(WIDE))]))
    resumed = await store.resume("c")
    await ask(resumed)
    sent = server.requests[1].body.decode()
    assert [data for data in (WIDE, HEAVY, SMALL) if data not in sent] == [refused] * bool(refused)
    assert sent.count("too large to send") == bool(refused)
    assert all(data in json.dumps(resumed.messages) for data in (WIDE, HEAVY, SMALL))


URL = f"data:image/png;base64,{HEAVY}"
SCREENSHOT = {"type": "computer_screenshot", "image_url": URL}


@pytest.mark.parametrize(
    "entries",
    [
        [user([{"type": "image_url", "image_url": {"url": URL}}])],
        [user([{"type": "input_image", "image_url": URL}])],
        [
            {"type": "computer_call", "call_id": "a"},
            {"type": "computer_call_output", "call_id": "a", "output": SCREENSHOT},
        ],
    ],
)
@pytest.mark.parametrize("keeper", [recover, lambda entries: Conversation(entries=entries)])
def test_a_retried_call_tells_of_a_refused_image_in_every_shape(entries, keeper):
    kept = keeper(entries)

    @retrying()
    def ask():
        if HEAVY in (sent := json.dumps(kept.for_request())):
            raise PlatformRequestFailed("no", 200, "image_file_too_large")
        return sent

    with pytest.raises(PlatformRequestFailed):
        ask()
    assert ("too large to send" in ask(), HEAVY in json.dumps(kept.messages)) == (True, True)


ASKED = {"type": "mcp_approval_request", "id": "c", "name": "pay", "server_label": "bank", "arguments": "{}"}
APPROVED = {"type": "mcp_approval_response", "approval_request_id": "c", "approve": True}


@pytest.mark.parametrize("how", ["retry", "same turn", "next turn", "built outside"])
@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ([Reply(429), Reply(529)], [True, True, True]),
        ([Reply(429), DISCONNECT], [True, True, False]),
        ([Reply(500), Reply(429)], [True, False, False]),
    ],
)
@in_a_loop
async def test_only_a_refused_request_keeps_its_approval(server, how, replies, expected):
    conversation, server.script = Conversation(), replies.copy()
    await conversation.extend([user(), ASKED, APPROVED])

    def ask(request=None):
        with llm(openai.OpenAI, server.url) as client:
            client.responses.create(model="m", input=request or conversation.for_request())

    with FakeClock():
        while len(server.requests) < 3:
            async with conversation.turn():
                if how == "next turn":
                    ask()
                elif how == "built outside":
                    retrying()(ask)(conversation.for_request())
                elif how == "retry":
                    retrying()(ask)()
                else:
                    for _ in replies:
                        with pytest.raises(openai.APIError):
                            retrying(attempts=1)(ask)()
                    ask()
    sent = [json.loads(request.body)["input"][-1]["approve"] for request in server.requests]
    assert sent == expected
