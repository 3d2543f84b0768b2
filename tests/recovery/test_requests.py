"""Transcripts that an API would refuse, or from which content could go missing."""

import typing

import pytest
from anthropic.types import CitationCharLocation, TextBlock
from anthropic.types.beta import BetaContentBlock, BetaFallbackBlock, BetaServerToolUseBlock
from pydantic import TypeAdapter

from support import in_a_loop
from support.transcripts import answers, assistant, calls, refusal, reply, result, user
from telemetry_core.errors import InvalidOptions
from telemetry_core.recovery import Conversation, recover
from telemetry_core.recovery.errors import SessionStoreCorrupted
from telemetry_core.testing import capture

every_shape = pytest.mark.parametrize("shape", ["anthropic", "openai", "responses"])
SYSTEM = {"role": "system", "content": "Never touch prod"}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
USE = {"type": "tool_use", "id": "a", "name": "run", "input": {}}


def settled(entries):
    recovery = recover(entries)
    again = recover(recovery.messages)
    assert (again, again.repairs) == (recovery, [])
    return recovery


def running(text):
    return user([{"type": "tool_result", "tool_use_id": "a", "content": text, "status": "running"}])


@every_shape
def test_system_messages_are_sent_beside_tools(shape):
    entries = [SYSTEM, user(), SYSTEM, *reply(shape, "a"), result(shape, "a"), assistant()]
    assert settled(entries).for_request() == entries


def test_among_blocks_a_system_message_follows_all_that_the_user_said_and_keeps_its_options():
    effort = {"role": "system", "output_config": {"effort": "low"}}
    brief = SYSTEM | {"clear_at": "next_user_message"}
    request = settled([user(), assistant([USE]), brief, effort]).for_request()
    assert [block["type"] for block in request[2]["content"]] == ["tool_result", "text"]
    assert request[3:] == [brief, effort]


def test_a_final_result_after_a_running_one_stays_in_its_place():
    entries = [user(), assistant([USE]), running("started"), assistant("I will wait")]
    assert settled(entries).running_calls == ["a"]
    entries += [running("half"), assistant("still"), result("anthropic", "a", "deployed"), assistant()]
    recovery = settled(entries)
    assert (recovery.for_request(), recovery.running_calls, recovery.repairs) == (entries, [], [])


def test_results_of_one_call_in_one_message_become_one_and_lead_it():
    entries = [user(), assistant([USE]), running("started"), assistant(), user("well?"), running("half")]
    last = settled([*entries, result("anthropic", "a", "deployed"), assistant()]).for_request()[-2]
    said = [{"type": "text", "text": text} for text in ("half", "deployed", "well?")]
    assert last == user([{"type": "tool_result", "tool_use_id": "a", "content": said[:2]}, said[2]])


@every_shape
def test_a_real_result_replaces_our_outcome_unknown(shape):
    stored = recover([user(), *reply(shape, "a")]).messages
    request = settled([*stored, result(shape, "a", "deployed")]).for_request()
    assert (answers(request), refusal(request)) == ({"a": "deployed"}, None)


@every_shape
def test_a_call_saved_twice_is_sent_once(shape):
    asking = [entry | {"content": "On it"} if shape == "openai" else entry for entry in reply(shape, "a")]
    rest = [result(shape, "a"), assistant()]
    recovery = settled([user(), *asking, *asking, *rest])
    assert (recovery.messages, recovery.repairs) == ([user(), *asking, *rest], [("repeated_call", 1)])


def test_thinking_goes_with_the_only_call_that_it_led_to():
    thinking = assistant([{"type": "thinking", "thinking": "hm"}], id="m")
    recovery = settled([user(), thinking, assistant([USE], id="m"), assistant([USE])])
    assert recovery.messages[:2] == [user(), assistant([USE])]


def test_a_block_that_a_message_has_twice_is_sent_once():
    assert settled([user(), assistant([USE, USE])]).for_request()[1] == assistant([USE])


@every_shape
def test_different_calls_that_share_an_id_keep_their_own_results(shape):
    entries = [user()]
    for call_id, text in [("a", "first"), ("a_2", "second"), ("a", "third"), ("a", "fourth")]:
        entries += [*reply(shape, call_id), result(shape, call_id, text)]
    request = settled(entries).for_request()
    assert answers(request) == {"a": "first", "a_2": "second", "a_3": "third", "a_4": "fourth"}
    assert refusal(request) is None


@pytest.mark.parametrize("saved", [[], [result("anthropic", "a")]])
def test_a_result_repeats_its_calls_toolset(saved):
    request = settled([user(), assistant([USE | {"toolset_name": "browser"}]), *saved]).for_request()
    assert request[2]["content"][0]["toolset_name"] == "browser"


def test_blocks_are_spelled_as_the_api_spells_them():
    hop = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}
    block = BetaFallbackBlock.construct(**hop)
    for given in (block, block.model_dump(exclude_none=True)):
        assert recover([user(), assistant([given])]).for_request()[1] == assistant([hop])
    cited = TextBlock(type="text", text="so", citations=[CitationCharLocation.construct(document_title=None)])
    (sent,) = recover([user(), assistant([cited])]).for_request()[1]["content"]
    assert sent["citations"] == [{"document_title": None}]


def test_while_a_server_tool_is_open_the_request_ends_with_results_alone():
    recovery = settled([user(), assistant([SEARCH, USE])])
    request = recovery.for_request()
    assert recovery.pending_prompt is not None
    assert [block["type"] for block in request[-1]["content"]] == ["tool_result"]
    found = assistant([{"type": "web_search_tool_result", "tool_use_id": "s", "content": []}])
    assert settled([*recovery.messages, found, user()]).for_request() == [*request, found, user()]


def test_a_paused_turn_is_pending_and_is_sent_back_as_it_is():
    recovery = settled([user(), assistant([SEARCH], stop_reason="pause_turn")])
    assert recovery.pending_prompt is not None
    assert recovery.for_request() == [user(), assistant([SEARCH])]


@pytest.mark.parametrize(
    "name", [*typing.get_args(BetaServerToolUseBlock.model_fields["name"].annotation), None]
)
def test_a_server_tool_is_closed_if_the_user_has_said_something_since(name):
    use = SEARCH | ({"name": name} if name else {"type": "mcp_tool_use", "server_name": "x"})
    entries = [user(), assistant([use, USE]), result("anthropic", "a"), user("never mind")]
    _, asking, last = settled(entries).for_request()
    assert TypeAdapter(BetaContentBlock).validate_python(asking["content"][1]).tool_use_id == "s"
    assert last["content"][-1]["text"] == "never mind"


@pytest.mark.parametrize(
    "entry",
    [
        {"type": "teleport_call", "call_id": "a"},
        {"type": "function_call", "name": "no id"},
        {"type": "human", "content": "hi"},
        {"role": "user", "parts": [{"text": "hi"}]},
        {"role": "assistant", "content": [{"toolUse": {"name": "deploy"}}]},
        {"role": "assistant", "content": None, "function_call": {"name": "deploy"}},
    ],
)
@in_a_loop
async def test_an_unknown_shape_is_refused(entry):
    with pytest.raises(SessionStoreCorrupted, match="entry 2 of 2"):
        recover([user(), entry])
    with pytest.raises(InvalidOptions):
        await Conversation().append(entry)


@in_a_loop
async def test_what_a_live_conversation_leaves_out_of_a_request_is_logged_once():
    conversation = Conversation()
    await conversation.extend([user(), result("anthropic", "nobody")])
    with capture("app") as seen:
        assert conversation.for_request() == conversation.for_request() == [user()]
    assert [event.fields for event in seen.events] == [{"repair": "result_without_call", "times": 1}]


def test_a_reply_after_an_unanswered_one_is_not_taken_for_its_second_half():
    asking = calls("anthropic", "a", id="m1", stop_reason="tool_use")
    recovery = settled([user(), asking, assistant(id="m2", stop_reason="end_turn")])
    assert (recovery.pending_prompt, refusal(recovery.for_request())) == (None, None)
