"""The program that stored the files in `0.1.0/`. It was run with that release, from commit 9122573.

A proxy on loopback answered every request with 503, so all that was to be sent still waits.
"""

import asyncio
import logging
import os
import signal
import time

from telemetry_core import Safe, boundary, configure, log
from telemetry_core.recovery import ConversationStore

CONFIG = {
    "app": "shop",
    "version": "1.4",
    "directory": "state",
    "packages": ["__main__"],
    "enable": ["sentry", "otel"],
    "plugins": {
        "sentry": {"dsn": "http://key@sentry.invalid/1"},
        "otel": {"endpoint": "http://otel.invalid:4318", "headers": {"tenant": "a"}},
    },
    "max_repeats_per_minute": 2,
}
CALL = {"type": "tool_use", "id": "t1", "name": "deploy", "input": {"to": "staging"}}
CHAT_CALL = {"id": "c1", "type": "function", "function": {"name": "deploy", "arguments": "{}"}}
CONVERSATIONS = {
    "messages": [
        {"type": "attachment", "attachment": {"type": "skill_listing"}},
        {"role": "user", "content": "Ship it"},
        {"type": "progress", "step": 1},
        {"type": "bookmark", "text": "an entry of the app's own"},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "hm", "signature": "s"}, CALL]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "déployé"}]},
        {"role": "assistant", "content": "Done."},
    ],
    "chat": [
        {"role": "system", "content": "Never touch prod"},
        {"role": "user", "content": "Ship it"},
        {"role": "assistant", "content": None, "tool_calls": [CHAT_CALL]},
    ],
}


async def converse():
    for name, entries in CONVERSATIONS.items():
        async with await ConversationStore("conversations").create(name) as conversation:
            for entry in entries:
                await conversation.append(entry)
            await conversation.checkpoints.create("at the end")


def bill(user):
    try:
        open(f"{user}.card").close()
    except OSError as error:
        raise RuntimeError(f"cannot bill {user}") from error


def fail_in_many_ways():
    log.info("started", port=Safe(80))
    with log.context(plan=Safe("pro"), user="jane"), boundary("billing"):
        bill("jane")
    log.error(ExceptionGroup("two things failed", [KeyError("jane"), ValueError("日本")]))
    logging.getLogger("shop").error("no stock of %s", "jane's tea")
    for order in range(5):
        log.error(f"order {order} is late")


if __name__ == "__main__":
    asyncio.run(converse())
    configure(CONFIG)
    fail_in_many_ways()
    time.sleep(2)
    log.info("left in the journal")
    os.kill(os.getpid(), signal.SIGKILL)
