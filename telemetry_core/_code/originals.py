"""Keep the app's source files as they were when the program began.

A file that has changed since then may have been written by the program, from data. Its times cannot settle
that: `chmod` and a hard link change the same one as a copy that keeps its original's time of modification.
Only the content can. An installer records a hash of it. For a checkout there is no record, so we keep a copy,
which also lets a report show the running code after a deploy has replaced the file.
"""

from __future__ import annotations

import os
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from itertools import islice
from stat import S_ISREG

from .._capture import ignoring
from .._capture.environment import beginning, digest_of

_INSTALLED = ("site-packages", "dist-packages")
_MAX_ENTRIES = 20_000
_MAX_BYTES = 16_000_000


def keep_originals(packages: Iterable[str], *, script: str = "", with_neighbours: bool = False) -> None:
    """Copy the modules of these packages, and perhaps of all that lie beside them. Nothing is imported."""
    places = [place for package in packages for place in _places_of(package)]
    if with_neighbours:
        places = [os.path.dirname(place) for place in places]
    room = _MAX_BYTES - sum(len(source) for _, source in beginning.sources.values())
    for path in islice(_paths_below([script, *places]), _MAX_ENTRIES):
        if path.endswith((".py", ".pyc")) and path not in beginning.sources:
            room -= _keep(path, room)


def original_of(path: str) -> bytes | None:
    """What the file held when the program began, if that was kept."""
    changed, source = beginning.sources.get(path, (0, None))
    return source if changed <= beginning.time else None


def holds_the_original(path: str, content: bytes) -> bool:
    """Whether this is what the file held when the program began."""
    return content == original_of(path) or digest_of(path, content) in beginning.inherited


def is_untouched(path: str) -> bool:
    """Whether nothing has happened to the file since the program began. True if there never was one."""
    with ignoring(OSError):
        changed = _last_change(os.stat(path))
        when_kept, _ = beginning.sources.get(path, (changed, None))
        return changed == when_kept <= beginning.time  # a link on its way may now lead to another old file
    return path not in beginning.sources  # it is in an archive, or built in


def _last_change(status: os.stat_result) -> float:
    """A copy keeps its time of modification, but not that of change. One in the future is a wrong clock."""
    latest = time.time() + 1
    return max((moment for moment in (status.st_mtime, status.st_ctime) if moment <= latest), default=0)


def _places_of(package: str) -> list[str]:
    """The package's directories or file, unless an installer has put it there."""
    top, *below = package.split(".")
    module = sys.modules.get(top)
    spec = getattr(module, "__spec__", None) if module else PathFinder.find_spec(top)
    if spec is not None and spec.submodule_search_locations is not None:
        stems = [os.path.join(place, *below) for place in spec.submodule_search_locations]
        places = [stem if os.path.isdir(stem) else f"{stem}.py" for stem in stems]
    else:
        places = [(spec.origin if spec else getattr(module, "__file__", None)) or ""]
    return [place for place in places if place and set(place.split(os.sep)).isdisjoint(_INSTALLED)]


def _paths_below(places: list[str]) -> Iterator[str]:
    """Breadth first. The walk ends at a directory without modules, such as `static` or `node_modules`."""
    yield from places
    waiting = deque(places)
    while waiting:
        directory, inner = waiting.popleft(), []
        has_modules = directory in places
        with ignoring(OSError), os.scandir(directory) as entries:
            for entry in entries:
                has_modules = has_modules or entry.name.endswith((".py", ".pyc"))
                if entry.name.isidentifier() and entry.name != "__pycache__":
                    inner.append(entry.path)
                yield entry.path
        if has_modules:
            waiting += inner


def _keep(path: str, room: int) -> int:
    """Returns how many bytes that took."""
    with ignoring(OSError):
        status = os.stat(path)
        if S_ISREG(status.st_mode) and status.st_size <= room:
            with open(path, "rb", buffering=0) as file:
                beginning.sources[path] = _last_change(status), file.readall()
            return status.st_size
    return 0
