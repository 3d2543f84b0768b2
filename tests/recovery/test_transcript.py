import copy
import json
import random

import pytest
from anthropic.types import ToolUseBlock

from support.transcripts import answers, assistant, calls, refusal, reply, result, user
from telemetry_core.recovery import recover
from telemetry_core.recovery._transcript import Skill
from telemetry_core.recovery.errors import SessionStoreCorrupted
from telemetry_core.testing import capture

both_shapes = pytest.mark.parametrize("shape", ["anthropic", "openai"])
PROGRESS, API_ERROR = {"type": "progress", "data": 1}, assistant("API error", is_api_error=True)
THINKING = {"type": "thinking", "thinking": "hm", "signature": "s"}


@both_shapes
def test_a_finished_conversation_is_left_as_it_is(shape):
    messages = [
        user(),
        calls(shape, "a"),
        PROGRESS,
        result(shape, "a"),
        assistant(),
        {"type": "system"},
        API_ERROR,
    ]
    recovery = recover(messages)
    assert (recovery.messages, recovery.pending_prompt, recovery.repairs) == (messages, None, [])
    assert recovery.for_request() == [messages[i] for i in (0, 1, 3, 4)]


def test_an_interrupted_prompt_is_pending_and_gets_a_sentinel_that_is_never_sent():
    recovery = recover([user("question", entry_id="1"), PROGRESS, API_ERROR])
    assert recovery.pending_prompt["content"] == "question"
    assert recovery.messages[-1] == assistant("No response requested.", is_sentinel=True)
    assert recovery.for_request() == [user("question")]


@both_shapes
def test_parallel_calls_keep_their_finished_results_and_the_turn_is_asked_to_continue(shape):
    messages = [user("hunter2"), calls(shape, "a", "b", "c"), result(shape, "b", "hunter2")]
    assert refusal(messages)
    with capture("app") as seen:
        recovery = recover(messages)
    request = recovery.for_request()
    assert refusal(request) is None
    assert answers(request)["b"] == "hunter2"
    assert all("interrupted; outcome unknown" in answers(request)[call] for call in "ac")
    assert recovery.pending_prompt == user("Continue from where you left off.", is_meta=True)
    expected = [("call_without_result", 2), ("interrupted_turn", 1), ("sentinel_added", 1)]
    assert recovery.repairs == [(e.fields["repair"], e.fields["times"]) for e in seen.events] == expected
    assert "hunter2" not in repr([(event.message, event.fields) for event in seen.events])


@both_shapes
def test_a_tool_that_ends_the_turn_needs_no_answer_unless_it_never_finished(shape):
    messages = [user(), calls(shape, "a", name="reply"), result(shape, "a")]
    assert recover(messages, turn_ending_tools=["reply"]).pending_prompt is None
    assert recover(messages[:2], turn_ending_tools=["reply"]).pending_prompt["is_meta"]


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_tool_ends_the_turn_in_whichever_order_parallel_calls_finish(order):
    asking = assistant(calls("anthropic", "a", name="reply")["content"] + calls("anthropic", "b")["content"])
    messages = [user(), asking, *(result("anthropic", call_id) for call_id in order)]
    assert recover(messages, turn_ending_tools=["reply"]).pending_prompt is None
    assert recover(messages[:-1], turn_ending_tools=["reply"]).pending_prompt["is_meta"]


def test_a_history_may_hold_the_sdks_own_blocks():
    plain = calls("anthropic", "a")
    with_objects = assistant([ToolUseBlock(**plain["content"][0])])
    assert recover([user(), with_objects]) == recover([user(), plain])
    assert isinstance(with_objects["content"][0], ToolUseBlock)


@both_shapes
def test_orphans_blanks_and_repeats_are_dropped_and_a_late_result_is_moved(shape):
    call = calls(shape, "a", entry_id="2")
    messages = [result(shape, "nobody"), user(), assistant(" \n"), assistant([THINKING]), call, call]
    recovery = recover([*messages, user("impatient"), result(shape, "a", "late"), assistant()])
    assert recovery.messages == [user(), call, result(shape, "a", "late"), user("impatient"), assistant()]
    assert dict(recovery.repairs) == {
        "empty_message": 2,
        "repeated_entry": 1,
        "result_without_call": 1,
        "late_result": 1,
    }


def test_entries_that_share_a_providers_message_id_are_one_message():
    parts = [
        assistant([THINKING], id="msg_1"),
        calls("anthropic", "a", id="msg_1"),
        calls("anthropic", "b", id="msg_1"),
    ]
    request = recover(
        [user(), *parts, result("anthropic", "b"), result("anthropic", "a"), assistant()]
    ).for_request()
    assert [block["type"] for block in request[1]["content"]] == ["thinking", "tool_use", "tool_use"]
    assert refusal(request) is None


def test_the_form_to_send_has_nothing_that_an_sdk_or_the_api_would_choke_on():
    only_an_orphan = user([*result("anthropic", "nobody")["content"], {"type": "text", "text": ""}])
    text = {"type": "text", "text": "so"}
    recovery = recover([user("caf\udce9.txt"), assistant([text, THINKING]), only_an_orphan])
    assert recovery.for_request() == [user("caf\\udce9.txt"), assistant([text])]
    assert recover(recovery.messages) == recovery


def test_skills_are_restored():
    def invoked(content):
        skills = [{"name": "pdf", "path": "/s/pdf", "content": content}, {"name": "incomplete"}]
        return {"type": "attachment", "attachment": {"type": "invoked_skills", "skills": skills}}

    recovery = recover([invoked("old"), invoked("new"), user()])
    assert (recovery.skills, recovery.suppress_skill_listing) == (
        {"pdf": Skill("pdf", "/s/pdf", "new")},
        False,
    )
    assert recover([{"role": "attachment", "content": {"type": "skill_listing"}}]).suppress_skill_listing


@pytest.mark.parametrize(
    "damage", ['{"role": "us\n', "[]\n", '{"role": "robot"}\n', '{"role": "tool"}\n', "\0\0\n"]
)
def test_damage_other_than_a_torn_last_line_raises(damage):
    good = json.dumps(user()) + "\n"
    for lines in ([good, damage, good], [good, damage]):
        with pytest.raises(SessionStoreCorrupted, match="entry 2 of"):
            recover(lines)


def random_transcript(chance, shape):
    entries, ids = [user()], map(str, range(10**6))
    for _ in range(chance.randrange(6)):
        called = [next(ids) for _ in range(chance.randrange(1, 4))]
        entries += reply(shape, *called)
        chance.shuffle(called)
        entries += [result(shape, call, f"r\u00e9sultat {call}") for call in called]
        entries += chance.choice([[], [assistant()], [assistant(), user()], [user()]])
    for extra in (
        PROGRESS,
        API_ERROR,
        assistant(""),
        assistant([THINKING]),
        result(shape, "nobody"),
        user("late"),
        {"role": "system", "content": "be brief"},
        *reply(shape, "0", name="another"),
        *reply(shape, "1"),
        *[{"type": "reasoning", "id": "rs", "summary": []}] * (shape == "responses"),
    ):
        if chance.random() < 0.4:
            entries.insert(chance.randrange(len(entries) + 1), extra)
    entries = [entry | {"entry_id": next(ids)} for entry in entries]
    return entries + [chance.choice(entries)] * chance.randrange(2)


@pytest.mark.parametrize("shape", ["anthropic", "openai", "responses"])
def test_a_transcript_cut_at_any_byte_becomes_valid_and_stays_as_it_is(shape):
    chance = random.Random(7)
    with capture(config={"packages": ["app"], "level": "error"}):
        for number in range(100):
            entries = random_transcript(chance, shape)
            data = "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries).encode()
            cuts = range(len(data) + 1) if number < 1 else chance.sample(range(len(data)), 5)
            for cut in cuts:
                once = recover(data[:cut].splitlines(keepends=True))
                assert refusal(once.for_request()) is None
                whole = entries[: data[:cut].count(b"\n")]
                finished = set(answers(whole).values()) - {"ok"}
                assert finished <= set(answers(once.for_request()).values())
                assert ("be brief" in str(whole)) <= ("be brief" in str(once.for_request()))
                stored = copy.deepcopy(once.messages)
                twice = recover(once.messages)
                twice.for_request()
                assert (twice, twice.repairs, once.messages) == (once, [], stored)


def test_a_result_that_a_message_holds_twice_is_kept_once():
    answer = result("anthropic", "a")
    messages = [user(), calls("anthropic", "a"), user(answer["content"] * 2), assistant()]
    recovery = recover(messages)
    assert recovery.for_request() == [user(), calls("anthropic", "a"), answer, assistant()]
    assert len(messages[2]["content"]) == 2
