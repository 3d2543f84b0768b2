"""What the code that calls `configure()` tells about the app: its name, its package and its file.

A module's name is not always the author's. uWSGI makes one of the file's whole path, and `runpy` takes any.
So a name counts only if the import system would give it. Any other file is a script.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, json

MAIN = ("__main__", "__mp_main__")


class Program(NamedTuple):
    name: str
    """The default for `app`, which names what is stored on this machine."""
    package: str
    """The default for `packages`."""
    sent_name: str | None = None
    """What leaves in place of a `name` that holds a directory's."""
    module: str = ""
    """The `__name__` of the code that calls `configure()`."""
    file: str = ""

    @classmethod
    def of(cls, module_globals: Mapping[str, Any]) -> Program:
        module = str(module_globals.get("__name__", "__main__"))
        file = os.path.abspath(module_globals["__file__"]) if module_globals.get("__file__") else ""
        spec = module_globals.get("__spec__")
        package = (spec.name if spec else module).partition(".")[0]
        if package in (*MAIN, "<run_path>"):
            return cls._of_script(Path(file or "python"))._replace(module=module, file=file)
        if spec and _is_importable(spec.name, spec.origin or ""):
            return cls(package, package, None, spec.name, file)
        return cls(package, "__main__", Path(file or "python").stem, module, file)

    @classmethod
    def _of_script(cls, script: Path) -> Program:
        if inventory := read_inventory():  # the script may come from a package, whose directory is gone
            package, dot, _ = inventory.script.partition(".")
            if dot:
                return cls(package, package)
            if package == "__main__":
                return cls(Path(sys.executable).stem, "__main__")
        if script.stem != "__main__":
            return cls(script.stem.strip("<>"), "__main__")
        return cls(script.parent.stem, "__main__", "python" if script.parent.is_dir() else None)

    @property
    def script(self) -> str:
        """The file that calls `configure()`, if it is a script and no module of a package."""
        return self.file if self.package == "__main__" else ""


def _is_importable(name: str, origin: str) -> bool:
    path = Path(origin)
    stem = path.name.partition(".")[0]
    steps = path.parent.parts if stem == "__init__" else (*path.parent.parts, stem)
    if steps[-name.count(".") - 1 :] == tuple(name.split(".")):
        return True
    # An editable install may map a package to a directory of another name.
    finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
    return any(finder.find_spec(name.partition(".")[0], None) for finder in finders)


class _Owner(Struct):
    name: str
    version: str | None


class Inventory(Struct):
    """What our PyInstaller hook has noted about a frozen app."""

    script: str
    modules: dict[str, str]
    owners: dict[str, _Owner]


def read_inventory() -> Inventory | None:
    if home := getattr(sys, "_MEIPASS", None):
        with suppress(OSError, ValueError):
            return json.decode(Path(home, "telemetry-core.json").read_bytes(), type=Inventory)
    return None
