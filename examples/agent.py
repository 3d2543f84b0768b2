"""A small agent that survives being killed at any moment. Run it again with the same id, and it goes on.

    python examples/agent.py --id demo --model FIRST --model FALLBACK "What do my notes say?"

It uses the anthropic SDK, and so ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL.
"""

import argparse
import asyncio
from pathlib import Path

import anthropic
import pydantic

from telemetry_core import configure, log
from telemetry_core.event import printable
from telemetry_core.recovery import Conversation, ConversationStore, ToolRunner, Turn, TurnView
from telemetry_core.recovery.errors import SessionNotFound
from telemetry_core.retry import current_attempt, retrying


class ReadNote(pydantic.BaseModel, extra="forbid"):
    name: str = pydantic.Field(pattern=r"^\w+$")


class Wait(pydantic.BaseModel, extra="forbid", strict=True):
    seconds: float


def read_note(name: str) -> str:
    """Read one of the user's notes."""
    return Path("notes", f"{name}.txt").read_text()


async def wait(seconds: float) -> str:
    """Let some time pass."""
    await asyncio.sleep(seconds)
    return "done"


TOOLS = {read_note: ReadNote, wait: Wait}
RUNNER = ToolRunner(
    {tool.__name__: tool for tool in TOOLS},
    validators={tool.__name__: model.model_validate for tool, model in TOOLS.items()},
    timeout=30,
)
SCHEMAS = [
    {"name": tool.__name__, "description": tool.__doc__, "input_schema": model.model_json_schema()}
    for tool, model in TOOLS.items()
]


async def answer(turn: Turn, client: anthropic.AsyncAnthropic, models: list[str]) -> str:
    @retrying(targets=models, notify=turn.notice, compact=turn.conversation.compact)
    async def ask() -> anthropic.types.Message:
        attempt = current_attempt()
        return await client.messages.create(
            model=attempt.target,
            max_tokens=attempt.max_tokens or 4096,
            tools=SCHEMAS,
            messages=turn.conversation.for_request(),
        )

    while True:
        turn.step()
        reply = await ask()
        # Saved before any tool runs, so that a crash leaves a record of what may have happened.
        saved = await turn.conversation.append(reply)
        if not await RUNNER.run(turn, saved):
            return "".join(block.text for block in reply.content if block.type == "text")


async def open_conversation(store: ConversationStore, conversation_id: str) -> Conversation:
    try:
        return await store.resume(conversation_id)
    except SessionNotFound:  # any other error must not lead to an empty conversation
        return await store.create(conversation_id)


async def main(options: argparse.Namespace) -> int:
    configure(options.config)
    store, view = ConversationStore(options.store), TurnView()
    async with (
        await open_conversation(store, options.id) as conversation,
        anthropic.AsyncAnthropic(max_retries=0) as client,
    ):
        log.info("conversation opened", entries=len(conversation.messages))
        if options.prompt:
            await conversation.append({"role": "user", "content": options.prompt})
        elif conversation.recovery.pending_prompt is None:
            return 0
        async with conversation.turn(view.apply, max_turns=20) as turn:
            print(printable(await answer(turn, client, options.models)))
    for line in (*view.notices, view.last_error and view.last_error.message, view.aborted):
        if line:
            print(printable(f"! {line}"))
    return 1 if view.last_error else 0


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("prompt", nargs="?", help="leave it out to finish an interrupted turn")
    parser.add_argument("--id", required=True)
    parser.add_argument("--store", default="conversations")
    parser.add_argument("--config", help="the telemetry config")
    parser.add_argument("--model", dest="models", action="append", required=True, help="again for a fallback")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    raise SystemExit(asyncio.run(main(parse())))
