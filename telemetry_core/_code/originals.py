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
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from stat import S_ISREG

from .._base import ignoring
from .._system.environment import beginning, digest_of
from .._system.files import exists, is_file

_INSTALLED = ("site-packages", "dist-packages")
_NO_PACKAGES = ("__pycache__", "node_modules")
_MAX_ENTRIES = 20_000
_MAX_BYTES = 16_000_000


def keep_originals(packages: Iterable[str], *, script: str = "", with_neighbours: bool = False) -> None:
    """Copy the modules of these packages, and perhaps of all that lie beside them. Nothing is imported."""
    places = []
    for package in packages:
        found = _places_of(package)
        if found is None:
            beginning.missing_packages.add(package.partition(".")[0])
        places += [place for place in found or () if set(place.split(os.sep)).isdisjoint(_INSTALLED)]
    if with_neighbours:
        places = [os.path.dirname(place) for place in places]
    room = _MAX_BYTES - sum(len(source) for _, source in beginning.sources.values())
    for path in islice(_paths_below([script, *places]), _MAX_ENTRIES):
        if path.endswith((".py", ".pyc")) and path not in beginning.sources:
            room -= _keep(path, room)
    for archive in filter(None, map(_archive_of, places)):
        with ignoring(OSError):
            beginning.sources.setdefault(archive, (_last_change(archive), _signature(archive)))


def original_of(path: str) -> bytes | None:
    """What the file held when the program began, if that was kept."""
    changed, source = beginning.sources.get(path, (0, None))
    return source if changed <= beginning.time else None


def holds_its_original(path: str) -> bool:
    """Whether the file, or the archive that it lies in, still has what it had when the program began."""
    with ignoring(OSError):
        archive = _archive_of(path)
        content = _signature(archive) if archive else Path(path).read_bytes()
        path = archive or path
        return content == original_of(path) or digest_of(path, content) in beginning.inherited
    return False


def is_untouched(path: str) -> bool:
    """Whether nothing has happened to the file since the program began. True if there never was one."""
    if _is_new(path):
        return False
    path = _archive_of(path) or path
    with ignoring(OSError):
        changed = _last_change(path)
        when_kept, _ = beginning.sources.get(path, (changed, None))
        return changed == when_kept <= beginning.time  # a link on its way may now lead to another old file
    return path not in beginning.sources  # it is built in, or part of an executable


def _is_new(path: str) -> bool:
    """Whether it has been linked or moved into a directory that we have listed. Its own times can be old."""
    directory, name = os.path.split(path)
    while name and directory not in beginning.listings:
        directory, name = os.path.split(directory)
    return bool(name) and name not in beginning.listings[directory]


def _last_change(path: str) -> float:
    """Of the file, or of the link that stands for it."""
    return max(_latest_time_of(os.stat(path)), _latest_time_of(os.lstat(path)))


def _latest_time_of(status: os.stat_result) -> float:
    """A copy keeps its time of modification, but not that of change. One in the future is a wrong clock."""
    latest = time.time() + 1
    return max((moment for moment in (status.st_mtime, status.st_ctime) if moment <= latest), default=0)


def _archive_of(path: str) -> str | None:
    if not os.path.isabs(path) and os.sep not in path:
        return None
    outer = path
    while outer != os.path.dirname(outer) and not exists(outer):
        outer = os.path.dirname(outer)
    return outer if outer != path and is_file(outer) else None


def _signature(archive: str) -> bytes:
    """Stands for the content of a file that is too large to keep."""
    status = os.stat(archive)
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}".encode()


def _places_of(package: str) -> list[str] | None:
    """The package's directories or file. None if it cannot be imported."""
    top, *below = package.split(".")
    module = sys.modules.get(top)
    spec = getattr(module, "__spec__", None) if module else find_spec(top)
    if spec is None:
        return [getattr(module, "__file__", None) or ""] if module else None
    if spec.submodule_search_locations is None:
        return [spec.origin or ""]
    stems = [os.path.join(place, *below) for place in spec.submodule_search_locations]
    return [stem if os.path.isdir(stem) else f"{stem}.py" for stem in stems]


def _paths_below(places: list[str]) -> Iterator[str]:
    """Breadth first. The walk ends at the second directory in a row that has no modules, as in `static`."""
    yield from places
    waiting = deque((place, True) for place in places if place)
    while waiting:
        directory, parent_has_modules = waiting.popleft()
        names = beginning.listings.get(directory)
        with ignoring(OSError):
            if names is None and os.path.islink(directory) and os.lstat(directory).st_mtime > beginning.time:
                beginning.listings[directory] = frozenset()
            elif names is None:
                names = beginning.listings[directory] = frozenset(os.listdir(directory))
        if not names:
            continue
        has_modules = any(name.endswith((".py", ".pyc")) for name in names)
        for name in sorted(names):
            path = f"{directory}{os.sep}{name}"
            if (has_modules or parent_has_modules) and name.isidentifier() and name not in _NO_PACKAGES:
                waiting.append((path, has_modules))
            yield path


def _keep(path: str, room: int) -> int:
    """Returns how many bytes that took."""
    with ignoring(OSError):
        status = os.lstat(path)
        if S_ISREG(status.st_mode) and status.st_size <= room:
            with open(path, "rb", buffering=0) as file:
                beginning.sources[path] = _latest_time_of(status), file.readall()
            return status.st_size
    return 0
