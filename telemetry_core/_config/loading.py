"""Read a config from its argument alone, and fill in what follows from the calling program."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from .._base import InvalidOptions, clean
from .directory import default_directory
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
    derived: dict[str, Any] = {
        "directory": Path(os.path.abspath(directory)),
        "version": clean(settings.version) if settings.version else _version(settings),
    }
    return Config(**asdict(settings) | derived, source=name, program=program)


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
