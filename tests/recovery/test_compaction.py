import asyncio
import random

import pytest

from support import in_a_loop
from support.transcripts import answers, assistant, refusal, reply, result, user
from telemetry_core.errors import InvalidOptions, PlatformRequestFailed
from telemetry_core.recovery import Conversation, ConversationStore, ToolRunner, TurnView
from telemetry_core.recovery.errors import CapabilityDisabled, CheckpointsNotWired
from telemetry_core.retry import retrying

SYSTEM = {"role": "system", "content": "Never touch prod"}
SKILL = {"type": "attachment", "attachment": {"type": "skill_listing"}}


def work(shape="anthropic", rounds=10):
    steps = [[*reply(shape, f"c{n}"), result(shape, f"c{n}", f"step {n} " * 20)] for n in range(rounds)]
    return [SYSTEM, SKILL, user("old"), assistant(), user("the task"), *(e for step in steps for e in step)]


@in_a_loop
async def test_an_overflow_in_a_turn_is_compacted_after_a_checkpoint(tmp_path):
    store = ConversationStore(tmp_path)
    async with await store.create("c", work()) as conversation:
        before = conversation.messages
        async with conversation.turn() as turn:

            @retrying(compact=conversation.compact)
            async def ask():
                if len(request := conversation.for_request()) > 16:
                    raise PlatformRequestFailed("too long", 400, "context_window_exceeded")
                return request

            request = await ask()
        _, event = turn.events
        assert (event.type, event.removed) == (
            "conversation.compacted",
            len(before) + 1 - len(conversation.messages),
        )
        assert (request[0], request[1], refusal(request)) == (SYSTEM, user("the task"), None)
        assert "Earlier messages were removed" in request[2]["content"]
        async with await conversation.fork(checkpoint=event.checkpoint) as fork:
            assert fork.messages[: len(before)] == before
    async with await store.resume("c") as resumed:
        assert resumed.messages[: len(conversation.messages)] == conversation.messages
        assert resumed.recovery.suppress_skill_listing


@pytest.mark.parametrize("shape", ["anthropic", "openai", "responses"])
@in_a_loop
async def test_every_result_is_summarized_or_kept_and_no_call_is_parted_from_it(shape):
    chance, summarized = random.Random(3), []
    for _ in range(40):
        entries = work(shape, chance.randrange(1, 8))
        for extra in (user("and this"), assistant("so"), SYSTEM, *reply(shape, "x", "y")):
            entries.insert(chance.randrange(len(entries) + 1), extra)
        conversation = Conversation()
        await conversation.extend(entries)
        summarized[:] = []
        await conversation.compact(lambda older: summarized.extend(older) or "gist", keep=chance.random())
        request = conversation.for_request()
        assert (refusal(request), refusal(summarized), request.count(SYSTEM)) == (None, None, 2)
        assert answers(entries).items() <= (answers(summarized) | answers(request)).items()
        assert ("gist" in str(request)) == bool(summarized)


@in_a_loop
async def test_a_running_call_and_an_earlier_summary_stay():
    started = user([{"type": "tool_result", "tool_use_id": "job", "content": "started", "status": "running"}])
    conversation = Conversation()
    await conversation.extend([user(), *reply("anthropic", "job"), started, *work()])
    await conversation.compact(lambda older: "gist")
    for keep in (0.5, 0):
        assert await conversation.compact(keep=keep)
    assert await conversation.compact(keep=0) is None
    await conversation.append(result("anthropic", "job", "deployed"))
    sent = str(conversation.for_request())
    assert [sent.count(text) for text in ("gist", "were removed", "started", "deployed")] == [1] * 4


@in_a_loop
async def test_without_a_summary_one_note_of_limited_size_lists_the_last_calls_that_were_removed():
    conversation = Conversation()
    await conversation.extend(work(rounds=60))
    for keep in (0.3, 0):
        await conversation.compact(keep=keep)
    (note,) = [entry for entry in conversation.messages if entry.get("is_summary")]
    listed = note["content"].splitlines()[2:]
    assert [line.split()[:5] for line in listed] == [
        ["run", "{}", "->", "step", str(n)] for n in range(19, 59)
    ]
    assert max(map(len, listed)) < 100


@in_a_loop
async def test_what_is_appended_meanwhile_stays_and_a_tool_may_compact():
    conversation = Conversation()
    await conversation.extend(work())

    async def summarize(older):
        await conversation.append({"type": "progress", "data": "meanwhile"})
        return "gist"

    async def run():
        return [bool(done) for done in await asyncio.gather(*(conversation.compact(summarize) for _ in "ab"))]

    async with conversation.turn() as turn:
        await ToolRunner({"run": run}).run(turn, await conversation.extend(reply("anthropic", "now")))
    assert answers(conversation.for_request())["now"] == "[true, false]"
    assert str(conversation.messages).count("meanwhile") == 2


@pytest.mark.parametrize("trouble", ["raises", "blank", "no checkpoint"])
@in_a_loop
async def test_a_failed_compaction_changes_nothing_and_in_a_turn_is_a_notice(tmp_path, trouble):
    summarize = {"raises": lambda older: 1 / 0, "blank": lambda older: " "}.get(trouble)
    async with await ConversationStore(tmp_path).create("c", work()) as conversation:
        if trouble == "no checkpoint":
            (tmp_path / "c/checkpoints").write_text("in the way")
        before, view = (conversation.messages, (tmp_path / "c/conversation.jsonl").read_bytes()), TurnView()
        with pytest.raises(Exception, match=r"division|as text|cannot save"):
            await conversation.compact(summarize)
        async with conversation.turn(view.apply) as turn:
            assert await conversation.compact(summarize) is None
        assert (conversation.messages, (tmp_path / "c/conversation.jsonl").read_bytes()) == before
    assert (turn.events[-1].scope, view.last_error) == ("compaction", None)
    assert view.notices == ["The conversation could not be shortened. It is unchanged."]


@in_a_loop
async def test_misuse_is_raised_even_in_a_turn(tmp_path):
    async with await ConversationStore(tmp_path, checkpoints=False).create("c", work()) as plain:
        for conversation, options, error in [
            (Conversation(), {"checkpoint": True}, CheckpointsNotWired),
            (plain, {"checkpoint": True}, CapabilityDisabled),
            (plain, {"keep": 5}, InvalidOptions),
        ]:
            with pytest.raises(error):
                async with conversation.turn():
                    await conversation.compact(**options)
        assert (await plain.compact()).checkpoint is None


@pytest.mark.parametrize("keep", [0, 0.99])
@in_a_loop
async def test_a_system_message_from_mid_conversation_does_not_become_the_first(keep):
    conversation = Conversation()
    await conversation.extend([user("old " * 99), SYSTEM, assistant(), *work()[4:]])
    assert await conversation.compact(keep=keep)
    roles = " ".join(message["role"] for message in conversation.for_request())
    assert "user system assistant" in roles
