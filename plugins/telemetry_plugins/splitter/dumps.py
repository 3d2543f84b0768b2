"""Find the trusted code that a crash dump names.

A dump has only files, lines and function names, and `exec` can make each of them anything. So they only
select: what is handed on is the code that a trusted module's loader gives, and a line that it has.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath
from types import CodeType

from telemetry_core.config import Config
from telemetry_core.event import Frame
from telemetry_core.sinks import NativeCrash
from telemetry_plugins._support import likeliest_offset

from .trust import Module, Trust, is_as_installed, tolerating

_PYTHON = ".".join(map(str, sys.version_info[:3]))


def locate(trust: Trust, config: Config, crash: NativeCrash) -> list[Frame | None]:
    is_same_release = (crash.version, crash.python) == (config.version, _PYTHON)

    def find(path: str, line: int, function: str) -> Frame | None:
        for name in _names_for(path):
            if (module := trust.module(name)) is None:
                continue
            is_in_place = os.path.normpath(module.code.co_filename) == os.path.normpath(path)
            if not is_in_place and not _has_moved(module, path, crash):
                continue
            # `trust` has judged the files of this very run, whose workers' frames come this way too.
            changed = 0 if crash.session_id == config.session_id else _last_change(module)
            if crash.started < changed <= crash.ended and not _has_known_text(module):
                return None  # the crashed run may have made it from data
            codes = [c for c in module.codes() if c.co_name == function]
            if is_in_place and is_same_release and changed <= crash.started:
                return _at_line(codes, line, name)
            is_unambiguous = len({code.co_qualname for code in codes}) == 1
            return Frame(codes[0], -1, name, line=0) if is_unambiguous else None
        return None

    found = {frame: find(*frame) for frame in set(crash.frames)}
    return [found[frame] for frame in crash.frames]


def _names_for(path: str) -> Iterator[str]:
    """The modules that a file could be, the longest name first."""
    yield "__main__"
    if path.startswith("<frozen "):
        yield path.removeprefix("<frozen ").removesuffix(">")
    parts = PurePath(path.removesuffix(".py").removesuffix("__init__")).parts
    for start in range(len(parts)):
        if all(part.isidentifier() for part in parts[start:]):
            yield ".".join(parts[start:])


def _has_moved(module: Module, path: str, crash: NativeCrash) -> bool:
    """Whether the crashed run would have imported this module from `path`, as after a new installation."""
    file = PurePath(module.code.co_filename)
    depth = module.name.count(".") + 1 + (file.name == "__init__.py")
    return any(PurePath(root, *file.parts[-depth:]) == PurePath(path) for root in crash.import_roots)


def _last_change(module: Module) -> float:
    """When its file, the archive that holds it, or a link on the way to it was last changed."""
    is_built_in = getattr(sys, "frozen", False) or not module.spec.has_location
    file = Path(sys.executable if is_built_in else module.spec.origin or "").absolute()
    with tolerating(OSError, StopIteration):
        status = next(path for path in (file, *file.parents) if path.exists()).stat()
        links = [path.lstat().st_ctime for path in (file, *file.parents) if path.is_symlink()]
        # A copy can keep its original's time of modification. On Windows, `st_ctime` is that of creation.
        return max(status.st_ctime, status.st_mtime if sys.platform == "win32" else 0, *links)
    return float("inf")


def _has_known_text(module: Module) -> bool:
    return module.is_public or getattr(sys, "frozen", False) or is_as_installed(module.spec)


def _at_line(codes: list[CodeType], line: int, module: str) -> Frame | None:
    for code in reversed(codes):  # an inner function before the one that defines it
        offset = likeliest_offset(code, line)
        if line and offset is not None:
            return Frame(code, offset, module)
    return None
