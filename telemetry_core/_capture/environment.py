"""What the process's surroundings say."""

import os
import time

STARTED = time.time() - time.thread_time()
"""About when the program began: no later than the import of this package."""


def do_not_track() -> bool:
    return os.environ.get("DO_NOT_TRACK", "").strip().lower() not in ("", "0", "false")
