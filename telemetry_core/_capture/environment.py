"""What the process's surroundings say."""

import os
import time

STARTED = time.time() - time.thread_time()
"""About when the program began, as `time.time()` gives it: no later than the import of this package."""


class Beginning:
    """When the program began, and what its files held then. Code that is newer may be made from data."""

    def __init__(self) -> None:
        self.time = STARTED
        self.digests: dict[str, bytes] = {}
        """By path, of the app's modules that no installer has a record of."""

    def inherit(self, parent: "Beginning") -> None:
        """For a spawned worker, whose program began with its parent."""
        self.time, self.digests = parent.time, parent.digests


beginning = Beginning()

# Every log call asks, and `os.environ` takes a quarter of such a call to find a variable missing.
_VARIABLES = getattr(os.environ, "_data", os.environ)
_KEY = getattr(os.environ, "encodekey", str)("DO_NOT_TRACK")


def do_not_track() -> bool:
    return _KEY in _VARIABLES and os.environ.get("DO_NOT_TRACK", "").strip().lower() not in ("", "0", "false")
