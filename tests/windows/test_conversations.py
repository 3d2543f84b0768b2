"""One writer at a time, and a lock that ends with its process."""

from support.app import finish

WRITE = """
    import asyncio
    from telemetry_core.recovery import ConversationStore
    async def main():
        conversation = await ConversationStore("conversations").create("first")
        await conversation.append({"role": "user", "content": "李\\nhello"})
        await conversation.checkpoints.create()
        print("open", flush=True); input()
        os.kill(os.getpid(), 9)
    asyncio.run(main())
"""
RESUME = """
    import asyncio
    from telemetry_core.recovery import ConversationStore
    async def main():
        for _ in range(2):
            async with await ConversationStore("conversations").resume("first") as conversation:
                assert "李\\\\nhello" in repr(conversation.messages[0])
                assert len(await conversation.checkpoints.list()) == 1
    asyncio.run(main())
"""


def test_a_conversation_is_locked_until_its_writer_is_killed_and_is_then_repaired(app):
    writer = app.start(WRITE, name="writer.py")
    assert writer.stdout.readline() == "open\n"
    assert "SessionLocked" in app.run(RESUME, status=1).stderr
    print(file=writer.stdin, flush=True)
    finish(writer, status=9)
    file = app.root / "conversations/first/conversation.jsonl"
    file.write_bytes(file.read_bytes() + b'{"role": "torn')
    app.run(RESUME)
    assert b"torn" not in file.read_bytes()
