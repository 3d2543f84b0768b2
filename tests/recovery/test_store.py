import asyncio
import json
import stat

import pytest

from support import in_a_loop
from support.transcripts import assistant, calls, refusal, user
from telemetry_core.errors import TelemetryError
from telemetry_core.recovery import Conversation, ConversationStore, ToolRunner, TurnView


@pytest.fixture
def store(tmp_path):
    return ConversationStore(tmp_path / "store")


async def code_of(awaitable):
    with pytest.raises(TelemetryError) as raised:
        await awaitable
    return raised.value.code


async def filled(store, name="c"):
    conversation = await store.create(name)
    for entry in (user("one \ud800"), assistant("two")):
        await conversation.append(entry)
    return conversation


def contents(conversation):
    return [entry["content"] for entry in conversation.messages]


@in_a_loop
async def test_append_list_resume_and_fork(store):
    async with await filled(store) as original, await original.fork("copy") as fork:
        await fork.append(user("three"))
        await fork.checkpoints.create()
    assert [stored.id for stored in await store.list()] in (["copy", "c"], ["c", "copy"])
    async with await store.resume("c") as resumed, await store.resume("copy") as resumed_fork:
        assert (resumed.messages, resumed.recovery.repairs) == (original.messages, [])
        assert resumed_fork.recovery.pending_prompt["content"] == "three"
    assert json.loads((store.directory / "c/conversation.jsonl").read_bytes().splitlines()[0])["v"] == 1
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in store.directory.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}


@in_a_loop
async def test_a_file_cut_at_any_byte_resumes_and_can_be_appended_to(store):
    async with await filled(store) as conversation:
        await conversation.append(calls("anthropic", "a"))
    path = store.directory / "c/conversation.jsonl"
    data = path.read_bytes()
    for cut in range(data.index(b"\n") + 1, len(data) + 1):
        path.write_bytes(data[:cut])
        async with await store.resume("c") as resumed:
            await resumed.append(assistant("next"))
        async with await store.resume("c") as again:
            assert (again.messages, again.recovery.repairs) == (resumed.messages, [])
            assert refusal(again.for_request()) is None


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda data: data.replace(b'"user"', b'"us'), "entry 1 of 2 is not JSON"),
        (lambda data: b"", "header"),
        (lambda data: data.replace(b'"v": 1', b'"v": 2'), "format version 2"),
    ],
)
@in_a_loop
async def test_damage_raises_and_leaves_the_file_as_it_was(store, damage, said):
    await (await filled(store)).close()
    path = store.directory / "c/conversation.jsonl"
    path.write_bytes(damaged := damage(path.read_bytes()))
    for _ in range(2):
        with pytest.raises(TelemetryError, match=said) as raised:
            await store.resume("c")
        assert raised.value.code == "session_store_corrupted"
    assert await code_of(store.create("c")) == "invalid_options"
    assert path.read_bytes() == damaged


@in_a_loop
async def test_a_file_that_windows_has_saved_resumes(store):
    await (conversation := await filled(store)).close()
    path = store.directory / "c/conversation.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    async with await store.resume("c") as resumed:
        assert resumed.messages == conversation.messages


def test_a_failed_save_raises_and_leaves_nothing_half_written(app):
    done = app.run("""
        import asyncio, resource
        from telemetry_core.recovery import ConversationStore
        async def main():
            store = ConversationStore("store")
            async with await store.create("c") as conversation:
                await conversation.append({"role": "user", "content": "x" * 2000})
                checkpoint = await conversation.checkpoints.create()
                for limit, save in [(3000, conversation.append({"role": "assistant", "content": "y" * 2000})),
                                    (1000, conversation.checkpoints.restore(checkpoint.id))]:
                    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
                    try:
                        await save
                    except Exception as error:
                        print(error.code)
                resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
                await conversation.append({"role": "assistant", "content": "z"})
            print(*(entry["content"][0] for entry in (await store.resume("c")).messages))
        asyncio.run(main())
    """)
    assert done.stdout.splitlines() == ["session_store_corrupted"] * 2 + ["x z"]


@pytest.mark.parametrize(
    "bad", ["../x", "/etc/passwd", "a/b", "a\\b", "..", ".", "", "a\0", "a\n", "x" * 200]
)
@in_a_loop
async def test_an_id_cannot_leave_the_directory(store, bad):
    async with await filled(store) as c:
        for attempt in (store.create, store.resume, c.fork, c.checkpoints.export, c.checkpoints.delete):
            assert await code_of(attempt(bad)) == "invalid_options"
    assert [path.name for path in store.directory.parent.glob("*") if path.name != "xdg"] == ["store"]


@in_a_loop
async def test_a_second_writer_is_refused_until_the_first_is_gone(store, app):
    await (await filled(store)).close()
    holder = app.start("""
        import asyncio
        from telemetry_core.recovery import ConversationStore
        conversation = asyncio.run(ConversationStore("store").resume("c"))
        print(flush=True)
        input()
    """)
    holder.stdout.readline()
    assert await code_of(store.resume("c")) == "session_locked"
    app.stop()
    async with await store.resume("c"):
        assert await code_of(store.resume("c")) == "session_locked"


@in_a_loop
async def test_a_cancelled_append_leaves_the_file_and_the_memory_in_agreement(store):
    async with await store.create("c") as conversation:
        tasks = [asyncio.create_task(conversation.append(assistant(str(n)))) for n in range(20)]
        await asyncio.sleep(0)
        [task.cancel() for task in tasks[::2]]
        await asyncio.wait(tasks)
    async with await store.resume("c") as resumed:
        assert contents(resumed) == contents(conversation) == [str(n) for n in range(20)]


@in_a_loop
async def test_checkpoints(store):
    async with await filled(store) as conversation, await store.create() as other:
        first = await conversation.checkpoints.create("before")
        await conversation.append(user("three"))
        second = await conversation.checkpoints.create("after")
        assert await conversation.checkpoints.list() == (first, second)
        assert (first.label, first.entries) == ("before", 2)
        await conversation.checkpoints.restore(first.id)
        imported = await other.checkpoints.import_(await conversation.checkpoints.export(first.id))
        await other.checkpoints.restore(imported.id)
        await conversation.checkpoints.delete(first.id)
        for use in (conversation.checkpoints.restore, conversation.checkpoints.delete):
            assert await code_of(use(first.id)) == "checkpoint_not_found"
    async with await store.resume("c") as resumed:
        assert contents(resumed) == contents(other) == ["one \ud800", "two"]


@in_a_loop
async def test_altered_or_foreign_bytes_are_not_imported_and_a_damaged_checkpoint_can_be_deleted(store):
    async with await filled(store) as conversation:
        checkpoints = conversation.checkpoints
        checkpoint = await checkpoints.create("label")
        data = await checkpoints.export(checkpoint.id)
        flipped = [data[:i] + bytes([data[i] ^ 1]) + data[i + 1 :] for i in range(len(data))]
        for bad in (
            *flipped,
            data[:-1],
            b"",
            b"PK\3\4",
            (store.directory / "c/conversation.jsonl").read_bytes(),
        ):
            assert await code_of(checkpoints.import_(bad)) == "checkpoint_import_invalid"
        (path,) = (store.directory / "c/checkpoints").iterdir()
        path.write_bytes(flipped[-5])
        assert await code_of(checkpoints.list()) == "checkpoint_store_corrupted"
        assert await code_of(checkpoints.restore(checkpoint.id)) == "checkpoint_store_corrupted"
        await checkpoints.delete(checkpoint.id)
        assert await checkpoints.list() == ()


@in_a_loop
async def test_set_up_and_misuse_errors(store, app):
    assert await code_of(store.resume("unknown")) == "session_not_found"
    assert await code_of(ConversationStore(app.write("a-file", "")).create()) == "assembly_failed"
    assert await code_of(Conversation().fork()) == "session_store_not_wired"
    assert await code_of(Conversation().checkpoints.create()) == "checkpoints_not_wired"
    async with await ConversationStore(store.directory, checkpoints=False).create() as plain:
        assert await code_of(plain.checkpoints.list()) == "capability_disabled"
        assert await code_of(plain.append({"content": "no role"})) == "invalid_options"
        assert await code_of(plain.append(user(object()))) == "invalid_options"
        assert await code_of(plain.append(await plain.append(user()))) == "invalid_options"
        assert await code_of(store.create("seeded", [{"role": "function"}])) == "invalid_options"
    assert await code_of(plain.append(user())) == "session_closed"
    async with await filled(store) as conversation:
        (store.directory / "c/conversation.jsonl").unlink()
        assert await code_of(conversation.append(user())) == "session_store_corrupted"


@in_a_loop
async def test_idle_only_calls_must_wait_for_the_turn(store):
    async with await filled(store) as conversation:
        async with conversation.turn():
            for call in (
                conversation.fork(),
                conversation.checkpoints.create(),
                conversation.turn().__aenter__(),
            ):
                assert await code_of(call) == "turn_running"
            waiting = asyncio.create_task(conversation.idle())
            await asyncio.sleep(0)
            assert not waiting.done()
        await waiting
        await conversation.checkpoints.create()


@in_a_loop
async def test_a_failed_teardown_is_reported_keeps_the_result_and_can_be_continued(store):
    conversation, ran, outcomes = await filled(store), [], []
    conversation.on_close("first", lambda: ran.append("first"))
    conversation.on_close("sandbox", outcomes.pop)
    async with conversation.turn() as turn:
        turn.result = "the answer"
    error = (await conversation.close()).error
    assert (error.code, error.failures, error.result) == (
        "lifecycle_failed",
        [("sandbox", "IndexError")],
        "the answer",
    )
    outcomes.append("stopped")
    assert (await error.retry()).ok
    assert ran == ["first"]


@in_a_loop
async def test_closing_twice_at_once_cleans_up_once():
    conversation, ran = Conversation(), []
    conversation.on_close("stage", lambda: ran.append(1) or asyncio.sleep(0))
    assert [report.ok for report in await asyncio.gather(conversation.close(), conversation.close())] == [
        True
    ] * 2
    assert ran == [1]


@pytest.mark.parametrize(("line", "left"), [(1, ["one \ud800", "two"]), (2, ["two"])])
@in_a_loop
async def test_salvage_skips_a_damaged_line_says_which_and_keeps_the_original(store, line, left):
    await (await filled(store)).close()
    path = store.directory / "c/conversation.jsonl"
    lines = path.read_bytes().splitlines(keepends=True)
    lines[line - 1] = b"\xff\0" + lines[line - 1][9:]
    path.write_bytes(damaged := b"".join(lines))
    assert await code_of(store.resume("c")) == "session_store_corrupted"
    async with await store.resume("c", salvage=True) as salvaged:
        report = salvaged.recovery.salvage
        assert (report.lines, report.original.read_bytes()) == ([line], damaged)
        assert stat.S_IMODE(report.original.stat().st_mode) == 0o600
        assert ("damaged_line", 1) in salvaged.recovery.repairs
    async with await store.resume("c") as resumed:
        assert (contents(resumed), resumed.recovery.salvage) == (left, None)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: b"\0" * 99 + b"\n", lambda data: data.replace(b'"v": 1', b'"v": 2')],
)
@in_a_loop
async def test_salvage_gives_no_empty_conversation_and_leaves_a_newer_format_alone(store, damage):
    await (await filled(store)).close()
    path = store.directory / "c/conversation.jsonl"
    path.write_bytes(damaged := damage(path.read_bytes()))
    assert await code_of(store.resume("c", salvage=True)) == "session_store_corrupted"
    assert path.read_bytes() == damaged


@in_a_loop
async def test_stored_entries_of_a_shape_that_is_refused_now_still_open_and_are_reported(store):
    await (await filled(store)).close()
    odd = [{"type": "note"}, {"type": "compaction", "at": 3}, {"role": "assistant", "parts": ["x"]}]
    with (store.directory / "c/conversation.jsonl").open("a") as file:
        file.writelines(json.dumps(entry) + "\n" for entry in odd)
    async with await store.resume("c") as resumed:
        assert (resumed.recovery.repairs, len(resumed.for_request())) == ([("unknown_entry", 3)], 2)
        await resumed.checkpoints.create("all")
        for checkpoint in (None, "all"):
            async with await resumed.fork(checkpoint=checkpoint) as fork:
                assert fork.messages[2:] == odd


@in_a_loop
async def test_a_fork_from_a_checkpoint(store):
    async with await filled(store) as conversation:
        first = await conversation.checkpoints.create("the plan")
        await conversation.append(assistant("three"))
        second = await conversation.checkpoints.create("the plan")
        await conversation.append(assistant("four"))
        for name, last in [(first.id, "two"), ("the plan", "three")]:
            async with await conversation.fork(checkpoint=name) as fork:
                assert contents(fork)[-1] == last
        assert await code_of(conversation.fork("x", checkpoint="../nothing")) == "checkpoint_not_found"
        (store.directory / f"c/checkpoints/{second.id}.jsonl").write_text("damaged")
        assert await code_of(conversation.fork("x", checkpoint=second.id)) == "checkpoint_store_corrupted"
        assert (contents(conversation)[-1], (store.directory / "x").exists()) == ("four", False)


@pytest.mark.parametrize("finish", ["append", "drain", "close"])
@in_a_loop
async def test_a_failed_save_in_a_turn_is_one_notice_and_loses_nothing(store, finish):
    conversation, view = await filled(store), TurnView()
    path = store.directory / "c/conversation.jsonl"
    away = path.rename(path.with_name("away"))
    async with conversation.turn(view.apply) as turn:
        for text in ("three", "four"):
            await conversation.append(assistant(text))
        turn.result = conversation.for_request()[-1]["content"]
    assert (turn.events[-1].scope, len(view.notices), view.last_error) == ("save", 1, None)
    error = (await (conversation.close() if finish == "close" else conversation.drain())).error
    assert (error.failures, error.result) == ([("save", "session_store_corrupted")], "four")
    away.rename(path)
    if finish == "append":
        await conversation.append({"type": "progress", "content": "five"})
    else:
        assert (await error.retry()).ok
    assert b"four" in path.read_bytes()
    await conversation.close()
    async with await store.resume("c") as resumed:
        assert contents(resumed)[2:] == ["three", "four", *["five"] * (finish == "append")]


@in_a_loop
async def test_drain_waits_for_the_turn_and_reports_one_that_does_not_end(store):
    go_on = asyncio.Event()

    async def work():
        async with conversation.turn():
            assert (await conversation.drain()).ok
            await go_on.wait()
            await conversation.append(assistant("three"))

    async with await filled(store) as conversation:
        task = asyncio.create_task(work())
        await asyncio.sleep(0)
        assert (await conversation.drain(timeout=0)).error.failures == [("turn", "turn_running")]
        go_on.set()
        assert (await conversation.drain()).ok
        assert b"three" in (store.directory / "c/conversation.jsonl").read_bytes()
        await task


@in_a_loop
async def test_appends_that_began_before_close_are_saved(store):
    async with await store.create("c") as conversation:
        tasks = [asyncio.create_task(conversation.append(assistant(text))) for text in "abc"]
        await asyncio.sleep(0)
    await asyncio.gather(*tasks)
    async with await store.resume("c") as resumed:
        assert contents(resumed) == list("abc")


@in_a_loop
async def test_a_tool_may_drain_its_own_conversation():
    conversation = Conversation()

    async def run():
        async with Conversation().turn():  # a subagent's
            return (await conversation.drain(timeout=0)).ok

    async with conversation.turn() as turn:
        await ToolRunner({"run": run}).run(turn, await conversation.append(calls("openai", "a")))
    assert conversation.messages[-1]["content"] == "true"


def test_a_conversation_serves_one_event_loop_after_another_and_a_cancelled_one_finishes_its_save(store):
    conversation = asyncio.run(store.create("c"))

    async def work():
        async with conversation.turn():
            idle = asyncio.create_task(conversation.idle())
            await asyncio.gather(*(conversation.append(assistant(text)) for text in "ab"))
        await idle
        asyncio.current_task().cancel()  # as Ctrl-C does
        await conversation.append(assistant("c"))

    for _ in range(2):
        with pytest.raises(asyncio.CancelledError):
            asyncio.run(work())
    assert asyncio.run(conversation.close()).ok
    resumed = asyncio.run(store.resume("c"))
    asyncio.run(resumed.close())
    assert contents(resumed) == list("abcabc")


@in_a_loop
async def test_what_an_earlier_release_kept_but_no_api_takes_stays_in_the_file_and_is_not_sent(store):
    await (conversation := await filled(store)).close()
    odd = [
        {"type": "function_call_output", "call_id": "held by the provider", "output": "deployed"},
        {"type": "reasoning", "summary": "a note of the app"},
        assistant(None, function_call={"name": "f", "arguments": "{}"}),
        {"type": "reasoning", "id": "rs_1", "summary": []},
    ]
    with (store.directory / "c/conversation.jsonl").open("a") as file:
        file.writelines(json.dumps(entry) + "\n" for entry in odd)
    for _ in range(2):
        async with await store.resume("c") as resumed:
            assert resumed.for_request() == conversation.for_request()
            assert all(old.items() <= new.items() for old, new in zip(odd, resumed.messages[2:], strict=True))
    assert resumed.recovery.repairs == [("unknown_entry", 2)]
