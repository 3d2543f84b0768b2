"""The Responses shape, checked against the openai SDK's own types."""

import typing

import pytest
from openai.types.responses import ResponseInputItem, ResponseOutputItem
from pydantic import TypeAdapter

from support import in_a_loop
from support.transcripts import answers, assistant, reply, result, user
from telemetry_core.errors import PlatformRequestFailed
from telemetry_core.recovery import Conversation, ConversationStore, ToolRunner, recover
from telemetry_core.recovery._shapes import _KINDS
from telemetry_core.retry import retrying

INPUT, OUTPUT = TypeAdapter(ResponseInputItem), TypeAdapter(ResponseOutputItem)
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"}
TEXT = {"type": "output_text", "text": "Done.", "annotations": []}
MESSAGE = assistant([TEXT], type="message", id="msg_1", status="completed", phase="final_answer")
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}


def item(kind, **fields):
    return {"type": kind, "id": "i", "call_id": "c", **fields}


DONE = {"status": "completed"}
COMPUTER = item("computer_call", action={"type": "screenshot"}, pending_safety_checks=[], **DONE)
SHELL = item("shell_call", action={"commands": ["ls"]}, **DONE)
APPROVAL = {
    "type": "mcp_approval_request",
    "id": "c",
    "name": "pay",
    "arguments": "{}",
    "server_label": "bank",
}
VIDEO = {"execution": "client", "start_seconds": 0.0, "end_seconds": 1.0, "modalities": ["frames"], **DONE}
CALLS = [
    ("run", item("function_call", name="run", arguments='{"n": 1}', caller={"type": "direct"}), ["n"]),
    ("run", item("custom_tool_call", name="run", input="free text"), ["input"]),
    ("computer", COMPUTER, ["action"]),
    ("shell", SHELL, ["action"]),
    (
        "local_shell",
        item("local_shell_call", action={"type": "exec", "command": [], "env": {}}, **DONE),
        ["action"],
    ),
    (
        "apply_patch",
        item("apply_patch_call", operation={"type": "delete_file", "path": "x"}, **DONE),
        ["operation"],
    ),
    ("tool_search", item("tool_search_call", arguments={}, execution="client", **DONE), ["arguments"]),
    ("video_metadata", item("video_metadata_call", execution="client", video_id="v"), ["video_id"]),
    ("video_read", item("video_read_call", **VIDEO), ["end_seconds", "modalities", "start_seconds"]),
]


async def run(items, tools, **options):
    conversation = Conversation()
    async with conversation.turn() as turn:
        turn.result = await ToolRunner(tools, **options).run(turn, await conversation.extend(items))
    request = conversation.for_request()
    for sent in request:
        INPUT.validate_python(sent)
    return turn, request[len(items) :]


def test_every_item_type_of_the_sdk_is_known_by_a_key_that_it_has():
    models = [
        m
        for union in (ResponseInputItem, ResponseOutputItem)
        for m in typing.get_args(typing.get_args(union)[0])
    ]
    found = set()
    for model in models:
        (kind, *_) = typing.get_args(model.model_fields["type"].annotation)
        kind = kind if isinstance(kind, str) else typing.get_args(kind)[0]
        found.add(kind)
        assert kind == "message" or model.model_fields[_KINDS[kind].mark].is_required()
    assert found == {*_KINDS, "message"}


def test_a_finished_conversation_is_sent_back_whole():
    hosted = SHELL | {"environment": {"type": "container_reference", "container_id": "k"}}
    output = [
        REASONING,
        item("function_call", name="run", arguments="{}", **{"async": False}),
        hosted | {"id": "sh", "call_id": "h"},
        {"type": "shell_call_output", "id": "sho", "call_id": "h", "output": [], **DONE},
        {"type": "image_generation_call", "id": "ig", "result": None, "status": "failed"},
        {"type": "current_time_reminder", "id": "t", "current_time": "2027-01-01T00:00:00Z"},
        {"type": "additional_tools", "id": "at", "role": "developer", "tools": []},
    ]
    rest = [result("responses", "c", "deployed"), MESSAGE]
    objects = list(map(OUTPUT.validate_python, output))
    for given in (output, objects, [one.model_dump() for one in objects[:2]] + output[2:]):
        recovery = recover([user(), *given, *rest])
        assert recovery.for_request() == [user(), *output, *rest]
        assert (recovery.pending_prompt, recovery.repairs) == (None, [])


@pytest.mark.parametrize("call", [call for _, call, _ in CALLS] + [APPROVAL], ids=lambda call: call["type"])
def test_an_interrupted_call_is_answered_in_its_own_type(call):
    recovery = recover([user(), REASONING, OUTPUT.validate_python(call)])
    request = recovery.for_request()
    assert request[:3] == [user(), REASONING, call]
    assert INPUT.validate_python(request[3]).type == _KINDS[call["type"]].answer
    assert "outcome unknown" in str(request[3:])
    assert recover(recovery.messages).repairs == []


@pytest.mark.parametrize(("name", "call", "keywords"), CALLS, ids=[call["type"] for _, call, _ in CALLS])
@in_a_loop
async def test_the_runner_answers_every_kind_of_call(name, call, keywords):
    _, answer = await run([call], {name: lambda **given: [f"got {sorted(given)}", IMAGE]})
    assert answer[0]["type"] == _KINDS[call["type"]].answer
    assert answer[0].get("caller") == call.get("caller")
    assert f"got {keywords}" in str(answer)
    assert str(answer).count(IMAGE["image_url"]) == 1
    assert "unknown_tool" in str((await run([call], {}))[1])


@in_a_loop
async def test_a_tool_may_return_the_whole_answering_item():
    loaded = {"type": "tool_search_output", "tools": [{"type": "local_shell"}]}
    _, answer = await run([CALLS[6][1]], {"tool_search": lambda arguments: loaded})
    assert answer == [loaded | {"call_id": "c", "execution": "client"}]


@pytest.mark.parametrize("allow", [True, False])
@in_a_loop
async def test_approvals_and_safety_checks_need_permission(allow):
    asked, checks = [], [{"id": "sure?"}]
    options = {"ask": lambda name, arguments: asked.append(name) or True} if allow else {}
    _, (answer,) = await run([APPROVAL], {}, **options)
    assert (answer["approval_request_id"], answer["approve"]) == ("c", allow)
    careful = COMPUTER | {"pending_safety_checks": checks}
    _, (answer, *_) = await run([careful], {"computer": lambda action: IMAGE}, **options)
    assert answer.get("acknowledged_safety_checks") == (checks if allow else None)
    assert asked == ["bank.pay", "computer"] * allow


@in_a_loop
async def test_a_call_that_the_provider_runs_is_not_run_here():
    hosted = SHELL | {"environment": {"type": "container_reference", "container_id": "k"}}
    turn, _ = await run([hosted], {"shell": lambda action: "ran"})
    assert (turn.result, turn.events[1:]) == (0, [])


def test_reasoning_without_its_output_is_dropped_and_a_reply_cut_off_in_mid_work_is_pending():
    assert recover([user(), REASONING]).for_request() == [user()]
    search = {"type": "web_search_call", "id": "ws", "action": {"type": "search"}, **DONE}
    for last in (search, MESSAGE | {"phase": "commentary"}):
        assert recover([user(), REASONING, last]).pending_prompt["is_meta"]


def test_items_saved_while_streaming_and_again_at_the_end_are_sent_once():
    call = item("function_call", name="run", arguments='{"n": 1}', **DONE)
    announced = call | {"arguments": "", "status": "in_progress"}
    rest = [result("responses", "c"), MESSAGE]
    entries = [user(), REASONING, announced, call, REASONING, call, *rest, MESSAGE]
    assert recover(entries).for_request() == [user(), REASONING, call, *rest]


def test_a_result_is_kept_if_its_call_may_be_behind_a_reference():
    entries = [{"type": "item_reference", "id": "fc_1"}, result("responses", "c"), MESSAGE]
    assert recover(entries).for_request() == entries


@in_a_loop
async def test_an_async_call_stays_open_until_its_process_is_gone():
    conversation, entries = Conversation(), [user(), reply("responses", "a")[0] | {"async": True}, MESSAGE]
    await conversation.extend(entries)
    assert conversation.for_request() == entries
    assert "outcome unknown" in answers(recover(entries).for_request())["a"]
    await conversation.append(result("responses", "a"))
    assert conversation.for_request() == [*entries, result("responses", "a")]


PAID = {**APPROVAL, "type": "mcp_call", "id": "m", "approval_request_id": "c"}
APPROVED = {"type": "mcp_approval_response", "approval_request_id": "c", "approve": True}


def approvals(request):
    return [INPUT.validate_python(sent).approve for sent in request if "approve" in sent]


def test_an_approval_that_may_have_been_used_before_a_kill_is_not_sent_again():
    recovery = recover([user(), APPROVAL, APPROVED])
    assert (approvals(recovery.for_request()), "outcome unknown" in str(recovery.messages)) == ([False], True)
    assert recover(recovery.messages).repairs == []
    assert approvals(recover([user(), APPROVAL, APPROVED, PAID, MESSAGE]).for_request()) == [True]


@pytest.mark.parametrize("then", ["retry", "next turn", "reply"])
@in_a_loop
async def test_an_approval_goes_into_one_request_unless_its_call_is_on_record(then):
    conversation, sent = Conversation(), []
    await conversation.extend([user(), APPROVAL, APPROVED])
    conversation.for_request()  # as to count its tokens

    @retrying(attempts=2 if then == "retry" else 1, max_delay=0)
    def ask():
        sent.extend(approvals(conversation.for_request()))
        if len(sent) == 1 and then != "reply":
            raise PlatformRequestFailed("", 502)

    async with conversation.turn():
        ask()
        if then == "reply":
            await conversation.append(MESSAGE)
            ask()
    if then == "next turn":
        ask()
    assert (sent, approvals(conversation.for_request())) == ([True, False], [False])
    await conversation.append(PAID)
    assert approvals(conversation.for_request()) == [True]


@in_a_loop
async def test_compaction_does_not_part_an_approval_from_its_call():
    conversation = Conversation()
    await conversation.extend([user("old"), assistant(), user(), APPROVAL, APPROVED, PAID, MESSAGE])
    assert await conversation.compact(keep=0)
    assert conversation.for_request()[-4:] == [APPROVAL, APPROVED, PAID, MESSAGE]


@in_a_loop
async def test_a_fork_does_not_use_an_approval_a_second_time(tmp_path):
    async with await ConversationStore(tmp_path).create() as original:
        await original.extend([user(), APPROVAL, APPROVED])
        async with await original.fork() as fork:
            assert [approvals(each.for_request()) for each in (original, fork)] == [[True], [False]]
