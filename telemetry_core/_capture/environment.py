"""What the process's surroundings say."""

import os
import time

STARTED = time.time() - time.thread_time()
"""About when the program began, as `time.time()` gives it: no later than the import of this package."""

# Every log call asks, and `os.environ` takes a quarter of such a call to find a variable missing.
_VARIABLES = getattr(os.environ, "_data", os.environ)
_KEY = getattr(os.environ, "encodekey", str)("DO_NOT_TRACK")


def do_not_track() -> bool:
    return _KEY in _VARIABLES and os.environ.get("DO_NOT_TRACK", "").strip().lower() not in ("", "0", "false")
