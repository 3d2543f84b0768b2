"""Note where each module of a build comes from, while the installer's records are still at hand.

The inventory holds names and versions. It holds no source, and no path of the machine that builds.
"""

from __future__ import annotations

import json
import os
import sys
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from ..splitter.trust.bundle import STDLIB
from ..splitter.trust.files import EXTENSIONS
from ..splitter.trust.libraries import (
    Distribution,
    installed_in,
    normal,
    on_the_path,
    project_of,
    project_requirements,
)
from ..splitter.trust.origins import is_stdlib_file


def take_inventory(files: Mapping[str, str], script: str) -> dict[str, Any]:
    """`files` has the path of each module, by its name."""
    owners = _Owners()
    script = os.path.abspath(script)
    script_name = _dotted_name(Path(script))
    modules = {name: owners.of(name, Path(os.path.abspath(file))) for name, file in files.items()}
    modules["__main__"] = owners.of(script_name, Path(script))
    # Other hooks may add more after ours. Of those, only compiled modules lie outside the archive.
    modules = owners.add_binaries(set(modules.values())) | modules
    return {"modules": modules, "owners": owners.described, "script": script_name}


class _Owners:
    """An owner is an installed distribution, a checkout or the standard library."""

    def __init__(self) -> None:
        self.described: dict[str, dict[str, Any]] = {}
        self._installed: dict[str, Distribution] = {}
        self._checkouts: dict[Path, str] = {}
        self._index = cache(_index)
        self._on_the_path = on_the_path()

    def of(self, name: str, file: Path) -> str:
        top = name.partition(".")[0]
        root = file.parents[min(name.count(".") + file.name.startswith("__init__."), len(file.parents) - 1)]
        if top in sys.stdlib_module_names and is_stdlib_file(str(root / top)):
            return STDLIB
        index = self._index(root)
        if distribution := index.get(file.relative_to(root).as_posix()) or index.get(top):
            return self._distribution(distribution)
        return self._checkout(root)

    def add_binaries(self, owners: set[str]) -> dict[str, str]:
        """Notes those that these owners have installed. Gives the owner of each that is a module."""
        modules: dict[str, str] = {}
        for owner in owners & self._installed.keys():
            self.described[owner]["binaries"] = binaries = self._installed[owner].binaries()
            extensions = (file for file in binaries if file.endswith(EXTENSIONS))
            modules |= {file.partition(".")[0].replace("/", "."): owner for file in extensions}
        return modules

    def _distribution(self, distribution: Distribution) -> str:
        name = distribution.name
        if name not in self.described:
            self._installed[name] = distribution
            needs = distribution.requirements(extras=False)
            self._describe(name, name, distribution.version(), needs, distribution.requirements(extras=True))
            self.described[name]["is_fork"] = not distribution.is_public_release()
        return name

    def _checkout(self, root: Path) -> str:
        """Its key is one that no distribution can have, so that it is never taken for a public one."""
        if root not in self._checkouts:
            key = self._checkouts[root] = f"<checkout {len(self._checkouts) + 1}>"
            declared = list(project_requirements(str(root)))
            self._describe(key, *_project(project_of(root)), [], declared)
        return self._checkouts[root]

    def _describe(
        self, key: str, name: str, version: str | None, needs: list[str], declares: list[str]
    ) -> None:
        """What an owner `declares` counts if it is the app. What it `needs` always does."""
        self.described[key] = {"name": name, "version": version, "needs": needs, "declares": declares}
        for dependency in (*needs, *declares) if key != name else needs:
            if dependency in self._on_the_path:
                self._distribution(self._on_the_path[dependency])


def _index(root: Path) -> dict[str, Distribution]:
    """By file or, as system packages list no files, by top-level module."""
    is_checkout = (root / "setup.py").exists() or (root / "pyproject.toml").exists() or root.name == "src"
    index: dict[str, Distribution] = {}
    for distribution in chain.from_iterable(installed_in(str(root)).values()):
        entries = [line.partition(",")[0] for line in distribution.record().splitlines()[1:]]
        if not entries and not is_checkout:
            entries = (distribution.read("top_level.txt") or "").split()
        index.update(dict.fromkeys(entries, distribution))
    return index


def _project(directory: Path) -> tuple[str, str | None]:
    """A checkout's name and version: as it was installed from there, or else as it says itself."""
    installed = on_the_path()
    for distribution in installed.values():
        if json.loads(distribution.read("direct_url.json") or "{}").get("url") == directory.as_uri():
            return distribution.name, distribution.version()
    with suppress(OSError, ValueError, KeyError, TypeError):
        table = tomllib.loads((directory / "pyproject.toml").read_text(encoding="utf-8-sig"))
        project = table.get("project") or table["tool"]["poetry"]
        name = normal(project["name"])
        return name, project.get("version") or (installed[name].version() if name in installed else None)
    return "", None


def _dotted_name(script: Path) -> str:
    """The name under which the script could be imported, as in `shop.cli`."""
    parts = [script.stem]
    for directory in script.parents:
        if not os.path.isfile(directory / "__init__.py"):
            break
        parts.insert(0, directory.name)
    return ".".join(parts)
