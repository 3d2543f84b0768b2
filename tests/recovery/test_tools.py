"""What a tool's result becomes, and when and where a tool runs."""

import asyncio
import functools
import json
import threading

import pydantic
import pytest

from support import in_a_loop
from support.transcripts import answers, assistant, refusal, reply
from telemetry_core import Safe
from telemetry_core.errors import InvalidOptions
from telemetry_core.recovery import Conversation, ConversationStore, ErrorResult, ToolRunner
from telemetry_core.testing import capture

every_shape = pytest.mark.parametrize("shape", ["anthropic", "openai", "responses"])
URL = "data:image/png;base64," + "A" * 20_000
IMAGES = {
    "anthropic": {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "A" * 20_000},
    },
    "openai": {"type": "image_url", "image_url": {"url": URL}},
    "responses": {"type": "input_image", "image_url": URL},
    "mcp": {"type": "image", "mimeType": "image/png", "data": "A" * 20_000},
}


async def request_after(entries, tools, **options):
    conversation = Conversation()
    async with conversation.turn() as turn:
        await ToolRunner(tools, **options).run(turn, await conversation.extend(entries))
    assert [event for event in turn.events if event.type == "turn.error"] == []
    return conversation.for_request()


def uses(*inputs, **more):
    return [{"type": "tool_use", "id": f"t{n}", "name": "run", "input": {"n": n}, **more} for n in inputs]


@every_shape
@pytest.mark.parametrize("given", IMAGES)
@in_a_loop
async def test_an_image_reaches_the_model_whole_in_the_shape_of_the_call(shape, given):
    request = await request_after(reply(shape, "a", "b"), {"run": lambda: ["the page", IMAGES[given]]})
    assert refusal(request) is None
    if shape == "openai":  # a tool message holds only text
        assert (answers(request)["a"], request[-1]["content"]) == ("the page", [IMAGES[shape]] * 2)
    else:
        text, image = answers(request)["a"]
        assert (text["text"], image) == ("the page", IMAGES[shape])


@pytest.mark.parametrize(
    "data",
    [
        [],
        ["a"],
        [{"type": "image", "source": "cat.png"}],
        {"type": "text"},
        {"type": "text", "text": {"content": "hi"}},
        [{"type": "text", "text": "hi", "author": "jane"}],
        {"type": "document", "source": "wiki"},
        {"type": "search_result", "source": "wiki", "title": "t"},
    ],
)
@in_a_loop
async def test_data_that_only_looks_like_blocks_becomes_json(data):
    assert (
        json.loads(answers(await request_after(reply("anthropic", "a"), {"run": lambda: data}))["a"]) == data
    )


@pytest.mark.parametrize("wrap", [str, ErrorResult, lambda text: [{"type": "text", "text": text}]])
@in_a_loop
async def test_a_long_result_is_cut_in_the_middle_unless_that_is_switched_off(wrap):
    tools = {"run": lambda: wrap("<" + "x" * 30_000 + ">")}
    cut = str(answers(await request_after(reply("anthropic", "a"), tools))["a"])
    assert ("<x" in cut, "[20002 characters left out]" in cut, "x>" in cut, len(cut) < 10_200) == (True,) * 4
    assert "x" * 30_000 in str(await request_after(reply("anthropic", "a"), tools, shorten=None))


@pytest.mark.parametrize(
    ("more", "options", "order"),
    [
        ({}, {}, "1 2 /1 /2"),
        ({}, {"parallel": False}, "1 /1 2 /2"),
        ({"toolset_name": "browser"}, {}, "1 /1 2 /2"),
        ({"id": "shared"}, {}, "1 /1 2 /2"),
    ],
)
@in_a_loop
async def test_calls_run_at_once_unless_their_order_matters(more, options, order):
    steps = []

    async def run(n):
        steps.append(str(n))
        await asyncio.sleep(0)
        steps.append(f"/{n}")
        return n

    request = await request_after([assistant(uses(1, 2, **more))], {"run": run}, **options)
    assert " ".join(steps) == order
    assert [answers(request)[use["id"]] for use in request[0]["content"]] == ["1", "2"]


@in_a_loop
async def test_a_call_that_a_reply_has_twice_runs_once_and_a_member_is_found_by_its_family():
    ran = []
    tools = {"run": lambda n: ran.append("plain"), "browser.run": lambda n: ran.append("member")}
    await request_after([assistant(uses(1, toolset_name="browser") * 2)], tools)
    assert ran == ["member"]


@pytest.mark.parametrize(("stop", "expected"), [("max_tokens", [1]), ("schema_enforcement_failed", [])])
@in_a_loop
async def test_a_call_that_was_cut_off_is_not_run(stop, expected):
    ran = []
    request = await request_after([assistant(uses(1, 2), stop_reason=stop)], {"run": lambda n: ran.append(n)})
    assert (ran, "it was not run" in answers(request)["t2"]) == (expected, True)


@in_a_loop
async def test_a_streamed_chat_call_goes_back_without_what_the_sdk_added():
    (plain,) = reply("openai", "a")
    (call,) = plain["tool_calls"]
    streamed = call | {"index": 0, "function": call["function"] | {"parsed_arguments": None}}
    assert (await request_after([assistant(None, tool_calls=[streamed])], {"run": lambda: "ok"}))[0] == plain


@in_a_loop
async def test_a_custom_tool_of_the_chat_shape_gets_its_text():
    call = {"id": "a", "type": "custom", "custom": {"name": "run", "input": "SELECT 1"}}
    request = await request_after([assistant(None, tool_calls=[call])], {"run": lambda input: input})
    assert answers(request) == {"a": "SELECT 1"}


def test_hung_sync_tools_block_neither_saves_nor_other_tools_nor_exit(app):
    done = app.run("""
        import asyncio, contextvars, threading
        from telemetry_core.recovery import ConversationStore, ToolRunner
        who, hung = contextvars.ContextVar("who"), threading.Semaphore(0)
        def hang(): hung.release(); threading.Event().wait()
        def other(): return all(hung.acquire() for _ in range(40)) and who.get()
        async def main():
            who.set("me")
            async with await ConversationStore("store").create() as conversation:
                async with conversation.turn() as turn:
                    names = ["hang"] * 40 + ["other"]
                    uses = [{"type": "tool_use", "id": str(n), "name": name} for n, name in enumerate(names)]
                    reply = await conversation.append({"role": "assistant", "content": uses})
                    work = asyncio.create_task(ToolRunner({"hang": hang, "other": other}).run(turn, reply))
                    while not turn.events[1:]:
                        await asyncio.sleep(0.01)
                    work.cancel()
            print(conversation.messages[-1]["content"][0]["content"])
        asyncio.run(main())
    """)
    assert done.stdout == "me\n"


@pytest.mark.parametrize(
    "entry",
    [
        assistant(uses(1), type="message", stop_reason=None),
        reply("responses", "t1")[0] | {"arguments": "", "status": "in_progress"},
    ],
)
@in_a_loop
async def test_a_call_whose_stream_just_ended_is_not_run(entry):
    assert "it was not run" in answers(await request_after([entry], {"run": lambda n=0: "ran"}))["t1"]


@pytest.mark.parametrize("failure", [lambda: 1 / 0, lambda: ErrorResult("no")])
@pytest.mark.parametrize(
    ("calls", "options", "expected"),
    [
        (uses(1, 2, 3), {}, [1, 2, 3]),
        (uses(1, 2, 3), {"parallel": False}, [1, 2]),
        (uses(1, 2, 3, toolset_name="browser") + uses(4), {}, [1, 2, 4]),
        (uses(1, 2, 3, id="shared"), {}, [1, 2, 3]),
    ],
)
@in_a_loop
async def test_calls_that_build_on_a_failed_one_are_not_run(calls, options, expected, failure):
    ran = []

    async def run(n):
        ran.append(n)
        return failure() if n == 2 else "ok"

    request = await request_after([assistant(calls)], {"run": run}, **options)
    assert (ran, str(request).count("skipped"), refusal(request)) == (expected, len(calls) - len(ran), None)


@every_shape
@in_a_loop
async def test_no_tool_runs_without_a_record_on_disk(shape, tmp_path):
    ran, path = [], tmp_path / "c/conversation.jsonl"
    runner = ToolRunner({"run": lambda: ran.append(path.read_text())})
    async with await ConversationStore(tmp_path).create("c") as conversation, conversation.turn() as turn:
        away = path.rename(tmp_path / "away")
        await runner.run(turn, await conversation.extend(reply(shape, "refused")))
        saved_late = await conversation.extend(reply(shape, "saved_late"))
        away.rename(path)
        await runner.run(turn, saved_late)
    assert [event.type for event in turn.events[1:]] == ["turn.error", "tool.failed", "tool.completed"]
    assert (turn.events[2].error_type, ["saved_late" in on_disk for on_disk in ran]) == ("not_saved", [True])


@every_shape
@in_a_loop
async def test_a_call_runs_only_if_it_is_in_the_conversation_and_has_no_result(shape):
    ran, conversation = [], Conversation()
    runner = ToolRunner({"run": lambda: ran.append(1)})
    with pytest.raises(InvalidOptions, match="save the reply"):
        async with conversation.turn() as turn:
            await runner.run(turn, reply(shape, "a"))
    async with conversation.turn() as turn:
        for _ in range(2):  # some servers give every call the same id
            saved = await conversation.extend(reply(shape, "a"))
            turn.result = [await runner.run(turn, saved) for _ in range(2)]
    assert (turn.result, ran) == ([1, 1], [1, 1])


@in_a_loop
async def test_a_tool_that_changes_its_arguments_does_not_change_the_transcript():
    use = uses(1)[0] | {"input": {"n": [1, 2]}}
    assert (await request_after([assistant([use])], {"run": lambda n: n.pop()}))[0]["content"] == [use]


@in_a_loop
async def test_an_open_question_holds_up_no_other_conversation():
    asked = asyncio.Barrier(2)

    async def ask(name, arguments):
        await asked.wait()
        return True

    runner = ToolRunner({"run": lambda: "ran"}, needs_permission=["run"], ask=ask)

    async def chat():
        async with (conversation := Conversation()).turn() as turn:
            await runner.run(turn, await conversation.extend(reply("anthropic", "a")))
        return answers(conversation.for_request())["a"]

    assert await asyncio.wait_for(asyncio.gather(chat(), chat()), 20) == ["ran", "ran"]


@every_shape
@in_a_loop
async def test_blocks_keep_only_what_the_api_takes_and_an_image_survives_odd_company(shape):
    link, drawing = {"type": "resource_link", "uri": "x"}, IMAGES["mcp"] | {"mimeType": "image/svg+xml"}
    said = {"type": "text", "text": "hi", "annotations": {"priority": 1}, "_meta": None}
    blocks = ["", {"type": "text", "text": " "}, said, link, drawing, IMAGES["mcp"]]
    request = await request_after(reply(shape, "a"), {"run": lambda: blocks}, shorten=None)
    texts, answer = ["hi", json.dumps(link), json.dumps(drawing)], answers(request)["a"]
    if shape == "openai":
        assert (answer, request[-1]["content"]) == ("\n".join(texts), [IMAGES[shape]])
    else:
        kind = "text" if shape == "anthropic" else "input_text"
        assert answer == [*({"type": kind, "text": text} for text in texts), IMAGES[shape]]


@in_a_loop
async def test_a_model_that_a_tool_returns_is_sent_as_json():
    row = pydantic.create_model("Row", n=(int, 0))(n=1)
    request = await request_after(reply("anthropic", "a"), {"run": lambda: {"rows": [row]}})
    assert json.loads(answers(request)["a"]) == {"rows": [{"n": 1}]}


def call_of(name):
    return [{"type": "function_call", "call_id": "c1", "name": name, "arguments": "{}"}]


@in_a_loop
async def test_a_tools_name_leaves_only_if_it_is_attested():
    tools = {"query_jane": lambda: 1 / 0, Safe("divide"): lambda: 1 / 0}
    with capture(__name__) as seen:
        for name in ("query_jane", "divide"):
            await request_after(call_of(name), tools)
    assert [event.fields for event in seen.safe_events] == [
        {"error_type": "exception"},
        {"tool": "divide", "error_type": "exception"},
    ]
    assert [event.fields["tool"] for event in seen.events] == ["query_jane", "divide"]
    seen.assert_private("jane")


@pytest.mark.parametrize("guarded", ["delete", Safe("delete")])
@in_a_loop
async def test_an_attested_tool_is_still_guarded(guarded):
    tools = {Safe("delete"): lambda: "gone"}
    request = await request_after(call_of("delete"), tools, needs_permission=[guarded])
    assert "permission_denied" in answers(request)["c1"]


@in_a_loop
async def test_tools_that_hang_are_one_bug_for_each_function():
    done = threading.Event()

    def search(index=None):
        done.wait()

    class Fetch:
        def __call__(self):
            done.wait()

    tools = {"jane_a": search, "jane_b": functools.partial(search, "b"), "jane_c": Fetch()}
    with capture(__name__) as seen:
        for name in tools:
            await request_after(call_of(name), tools, timeout=0.01)
    done.set()
    first, same, other = (event.safe for event in seen.events)
    assert first.fingerprint == same.fingerprint != other.fingerprint
    assert first.site.function.endswith("search")
    assert first.fields == {"error_type": "timeout"}
    seen.assert_private("jane")
