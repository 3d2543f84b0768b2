"""What the process's surroundings say."""

import os
import sys
import time

_MAX_INHERITED = 2_000  # more would fill the pipe to a spawned worker, and make its parent wait


def _start_of_the_program() -> float:
    """A zipapp such as a shiv, and a pex, first unpack the app. Its code begins only after that."""
    loader = getattr(sys.modules.get("__main__"), "__loader__", None)
    if type(loader).__name__ == "zipimporter" or "PEX" in os.environ:
        return time.time()
    return time.time() - time.thread_time()


STARTED = _start_of_the_program()
"""About when the program began, as `time.time()` gives it: no later than the import of this package."""


class Beginning:
    """When the program began, and what its files held then. Code that is newer may be made from data."""

    def __init__(self, time: float = STARTED, inherited: frozenset[int] = frozenset()) -> None:
        self.time = time
        self.inherited = inherited
        """The digests of the files that a parent process has kept."""
        self.sources: dict[str, tuple[float, bytes]] = {}
        """By path: when the file had last changed at the moment that it was read, and its content."""
        self.listings: dict[str, frozenset[str]] = {}
        """What the app's directories held."""
        self.missing_packages: set[str] = set()
        """Those that the config lists, and that were nowhere to be found."""

    def inherit(self, parent: "Beginning") -> None:
        """For a spawned worker, whose program began with its parent."""
        self.time, self.inherited = parent.time, parent.inherited
        self.listings |= parent.listings
        self.missing_packages |= parent.missing_packages

    def __reduce__(self) -> tuple[object, ...]:
        originals = [(path, source) for path, (at, source) in self.sources.copy().items() if at <= self.time]
        digests = [*self.inherited, *(digest_of(*original) for original in originals[:_MAX_INHERITED])]
        listings, room = {}, _MAX_INHERITED // 2
        for directory, names in self.listings.copy().items():
            room -= len(names) + len(directory) // 8
            if room >= 0:
                listings[directory] = names
        known = {"listings": listings, "missing_packages": self.missing_packages}
        return Beginning, (self.time, frozenset(digests[:_MAX_INHERITED])), known


def digest_of(path: str, content: bytes) -> int:
    from _blake2 import blake2b  # `configure()` has loaded it

    return int.from_bytes(blake2b(os.fsencode(path) + b"\0" + content, digest_size=8).digest())


beginning = Beginning()

# Every log call asks, and `os.environ` takes a quarter of such a call to find a variable missing.
_VARIABLES = getattr(os.environ, "_data", os.environ)
_KEY = getattr(os.environ, "encodekey", str)("DO_NOT_TRACK")


def do_not_track() -> bool:
    return _KEY in _VARIABLES and os.environ.get("DO_NOT_TRACK", "").strip().lower() not in ("", "0", "false")
