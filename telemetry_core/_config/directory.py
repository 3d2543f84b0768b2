"""Choose the app's directory when the config names none.

It is the user's state directory, but a container's arbitrary user has no home, or one that cannot be
written. A temporary folder then stands in. Anybody can make a name there, and whoever owns the directory
can read the log and plant events or a consent. So it counts only if it is this user's and closed to others.
"""

from __future__ import annotations

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from .._base import ignoring
from .._system.notices import notice

_SYSTEM_TEMPORARY_FOLDERS = ("/tmp", "/var/tmp")


def default_directory(app: str, *, quiet: bool) -> Path:
    """Where the app keeps its files. With no place at all, a path at which every write fails."""
    usual = _state_directory(app)
    if usual is not None and _can_write(usual):
        return usual
    for stand_in in _stand_ins():
        with ignoring(OSError):
            stand_in.mkdir(mode=0o700)
        if _is_private(stand_in) and _can_write(stand_in / app):
            directory = stand_in / app
            outcome = f"the log and unsent events are kept in {directory}"
            break
    else:
        directory = usual or Path(os.devnull, app)
        outcome = "no log is kept, and unsent events wait in memory"
    if not quiet:
        text = f"no home directory can be written, so {outcome}. Set 'directory' to choose a place"
        notice(text, text)
    return directory


def default_directories(app: str) -> list[Path]:
    """Every place where the app's runs, with a home or without, may have kept their files."""
    places = [stand_in / app for stand_in in _stand_ins() if _is_private(stand_in)]
    if usual := _state_directory(app):
        places.insert(0, usual)
    return places


def _state_directory(app: str) -> Path | None:
    import platformdirs

    with suppress(RuntimeError, OSError, ValueError):
        path = platformdirs.user_state_path(app, appauthor=False)
        if path.is_absolute():  # older releases of platformdirs leave an unknown home as "~"
            return path
    return None


def _can_write(directory: Path) -> bool:
    """Whether files can be made in it, once it has been made itself."""
    for path in (directory, *directory.parents):
        if os.path.lexists(path):
            effective = os.access in os.supports_effective_ids
            return os.path.isdir(path) and os.access(path, os.W_OK | os.X_OK, effective_ids=effective)
    return False


def _stand_ins() -> list[Path]:
    """This user's name in each temporary folder where others cannot replace it. Windows tells no owners."""
    found: list[Path] = []
    if sys.platform != "win32":
        for folder in filter(os.path.isabs, (os.environ.get("TMPDIR", ""), *_SYSTEM_TEMPORARY_FOLDERS)):
            with ignoring(OSError):
                mode = os.stat(folder).st_mode
                if mode & stat.S_ISVTX or not mode & (stat.S_IWGRP | stat.S_IWOTH):
                    found.append(Path(os.path.abspath(folder), f"telemetry-core-{os.geteuid()}"))
    return list(dict.fromkeys(found))


def _is_private(directory: Path) -> bool:
    """Whether it is a real directory, not a link, that only this user can enter."""
    if sys.platform != "win32":
        with ignoring(OSError):
            status = os.lstat(directory)
            is_closed = not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
            return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and is_closed
    return False
