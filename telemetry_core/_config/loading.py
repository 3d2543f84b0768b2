"""Read a config from its argument alone, and fill in the defaults: the app's name, version and directory."""

from __future__ import annotations

import os
import re
import stat
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from .._base import InvalidOptions, clean, ignoring
from .._system.notices import notice
from .program import Program, read_inventory
from .schema import Config, Settings
from .validation import build

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None


def load_config(source: ConfigSource, program: Program, *, quiet: bool = False) -> Config:
    """With `quiet`, nothing is said if the default directory cannot be used."""
    if source is None or isinstance(source, Mapping):
        table, name, base = source or {}, "config", ""
    elif isinstance(source, str | os.PathLike):
        name = os.path.expanduser(source)
        table, base = _read(name), os.path.dirname(name)
    else:
        raise InvalidOptions(f"the config must be a path or a mapping, not {type(source).__name__}")

    settings = build(Settings, table, name, app=program.name, packages=(program.package,), directory=None)
    if settings.directory and settings.directory.parts[:1] != ("~",):  # a "~" remains if there is no home
        directory = Path(base, settings.directory)
    else:
        directory = default_directory(settings.app, quiet=quiet)
    if table.get("app") == settings.app or settings.app != program.name:
        program = program._replace(sent_name=None)
    values = asdict(settings)
    values["directory"] = Path(os.path.abspath(directory))
    values["version"] = clean(settings.version) if settings.version else _version(settings)
    return Config(**values, source=name, program=program)


def _read(path: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        problem = f"{path}: cannot read the config file: {error.strerror}"
        if isinstance(error, FileNotFoundError) and not os.path.isabs(path):
            problem += ". A relative path starts at the working directory"
            with suppress(OSError):  # which may have been deleted
                problem += f", {os.getcwd()}"
        raise InvalidOptions(problem) from error
    except UnicodeDecodeError as error:
        raise InvalidOptions(f"{path}: the file is not UTF-8; save it with that encoding") from error
    except tomllib.TOMLDecodeError as error:
        hint = ". Write a Windows path in single quotes" if "\\" in str(error) or "hex" in str(error) else ""
        raise InvalidOptions(f"{path}: not valid TOML: {error}{hint}") from error


def _version(settings: Settings) -> str | None:
    """Read from the name of the app's metadata folder: `importlib.metadata` is slow to import."""
    name = "[-_.]+".join(map(re.escape, re.split(r"[-_.]+", settings.app)))
    # A script that shares its name with a library is not that library.
    is_script = settings.packages == ("__main__",)
    if inventory := read_inventory():
        for key, owner in inventory.owners.items():
            is_eligible = not is_script or key == inventory.modules["__main__"]
            if is_eligible and owner.version and re.fullmatch(name, owner.name, re.IGNORECASE):
                return owner.version
    if is_script:
        return None
    folder = re.compile(rf"(?i){name}(?:-(\d[^-]*)(?:-py[\d.]+)?)?\.(?:dist|egg)-info")
    for root in sys.path:
        with suppress(OSError, TypeError):
            for found in filter(None, map(folder.fullmatch, os.listdir(root or "."))):
                if found[1]:
                    return found[1]
                header = Path(root, found[0], "PKG-INFO").read_text(encoding="utf-8")  # of a checkout
                return header.partition("\nVersion: ")[2].partition("\n")[0] or None
    return None


_SYSTEM_TEMPORARY_FOLDERS = ("/tmp", "/var/tmp")


def default_directory(app: str, *, quiet: bool) -> Path:
    """Where the app keeps its files if the config names no place. With none at all, every write there fails.

    It is the user's state directory, but a container's arbitrary user has no home, or one that cannot be
    written. A temporary folder then stands in. Anybody can make a name there, and whoever owns the directory
    can read the log and plant events or a consent. So it counts only if this user alone can enter it.
    """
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
