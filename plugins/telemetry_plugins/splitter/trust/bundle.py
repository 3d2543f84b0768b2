"""Trust by origin in an app that PyInstaller has frozen.

All its modules share one directory, and the installer's records are gone. So our hook wrote down at build
time whose each module is. Nothing outside the build is trusted.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Container, Iterable, Iterator
from importlib.machinery import ModuleSpec
from typing import Any

from .files import EXTENSIONS, with_parents
from .libraries import PUBLIC, public_part, with_dependencies

INVENTORY = "telemetry-core.json"
STDLIB = "<stdlib>"


class Bundle:
    def __init__(self, home: str) -> None:
        with open(os.path.join(home, INVENTORY), encoding="utf-8") as file:
            inventory = json.load(file)
        self._modules: dict[str, str] = inventory["modules"]
        self._owners: dict[str, dict[str, Any]] = inventory["owners"]
        self.script: str = inventory["script"]
        """The name that the entry script had as a module, as in `shop.cli`."""
        forks = {name for name, owner in self._owners.items() if owner.get("is_fork")}
        self.public = self.with_dependencies(PUBLIC.seeds, without=forks)
        self._home = home
        self._base_library = os.path.join(home, "base_library.zip")
        python = "python{}.{}".format(*sys.version_info)
        self._stdlib_binaries = (os.path.join(home, python, "lib-dynload"), os.path.join(home, "lib-dynload"))

    def owner(self, spec: ModuleSpec, root: str) -> str | None:
        """Whose a module is that lies below the import root `root`. None if it is no part of the build."""
        is_stdlib = spec.name.partition(".")[0] in sys.stdlib_module_names
        if spec.origin in ("built-in", "frozen") or root in (self._base_library, *self._stdlib_binaries):
            return STDLIB if is_stdlib else None
        if root != self._home:
            return None
        if spec.name in self._modules:
            return self._modules[spec.name]
        # Another hook added it after ours had run. Anyone can add a file, but not to the archive.
        if not self.is_in_archive(spec):
            return None
        return self._owner_of_package(spec.name) or (STDLIB if is_stdlib else "")

    def is_in_archive(self, spec: ModuleSpec) -> bool:
        """Whether the module is loaded from inside the executable. Its path then names no file."""
        return type(spec.loader).__module__ == "pyimod02_importers"

    def is_stdlib_binary(self, path: str) -> bool:
        directory, file = os.path.split(path)
        is_listed = directory == self._home and self._modules.get(file.partition(".")[0]) == STDLIB
        return file.endswith(EXTENSIONS) and (is_listed or directory in self._stdlib_binaries)

    def binaries_with(self, module: str) -> Iterator[str]:
        """Those of its distribution and of one that is named after it, as far as they are public."""
        owner = self._owner_of_package(module) or ""
        declared = self._owners.get(owner, {}).get("declares", ())
        for name in self.public & {owner, *(name for name in declared if name.startswith(f"{owner}-"))}:
            for file in self._owners.get(name, {}).get("binaries", ()):
                yield os.path.realpath(os.path.join(self._home, file))

    def public_version(self, owner: str) -> str | None:
        return public_part(self._owners.get(owner, {}).get("version")) if owner in self.public else None

    def declared_by(self, package: str, *, is_app: bool) -> list[str]:
        members = (owner for name, owner in self._modules.items() if f"{name}.".startswith(f"{package}."))
        owner = self._modules.get(package) or next(members, "")
        return list(self._owners.get(owner, {}).get("declares" if is_app else "needs", ()))

    def with_dependencies(self, names: Iterable[str], without: Container[str] = ()) -> set[str]:
        def needs(name: str) -> list[str] | None:
            return None if name in without else self._owners.get(name, {}).get("needs", [])

        return with_dependencies(names, needs)

    def _owner_of_package(self, name: str) -> str | None:
        return next(filter(None, map(self._modules.get, with_parents(name))), None)


BUNDLE = Bundle(home) if (home := getattr(sys, "_MEIPASS", None)) else None
