"""The program that stored the files in `0.2.1/`. It was run with that release, from commit 51a03c9.

It is the program for 0.1.0, with the settings that were new since, and without an entry that 0.2.1 refuses.
"""

import asyncio
import os
import signal
import time

from formats import made_with_0_1_0 as earlier
from telemetry_core import configure, log

CONFIG = earlier.CONFIG | {"packages": ["__main__", "formats"], "variables": "types", "user_field": "user"}
CONVERSATIONS = {
    name: [entry for entry in entries if entry.get("type") != "bookmark"]
    for name, entries in earlier.CONVERSATIONS.items()
}

if __name__ == "__main__":
    earlier.CONVERSATIONS = CONVERSATIONS
    asyncio.run(earlier.converse())
    configure(CONFIG)
    earlier.fail_in_many_ways()
    time.sleep(2)
    log.info("left in the journal")
    os.kill(os.getpid(), signal.SIGKILL)
