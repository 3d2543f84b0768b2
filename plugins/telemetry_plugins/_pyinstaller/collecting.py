"""Decide what a build gets of ours, and add an inventory of where each module comes from.

It gets what we import by name or read from files. It does not get what our dependencies can use and we do
not need. PyInstaller's usual hook for sentry-sdk collects every framework that is installed, and rich brings
IPython and Pygments. An app that imports either package itself gets the usual hook.

The inventory is taken while the installer's records are still at hand. It holds names and versions, but no
source, and no path of the machine that builds.
"""

from __future__ import annotations

import json
import os
import re
import runpy
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import packages_distributions
from importlib.resources import files
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

from PyInstaller.config import CONF
from PyInstaller.utils.hooks import collect_data_files, collect_entry_point, collect_submodules

from ..splitter.trust.bundle import INVENTORY, STDLIB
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

_PACKAGES = ("telemetry_core", "telemetry_plugins")
# An app that uses one of the toolkits imports it, and PyInstaller sees that.
_UNNEEDED = ("telemetry_core.testing", "telemetry_core.recovery", "telemetry_plugins._pyinstaller")

_ALWAYS = {*_PACKAGES, "certifi", "click", "msgspec", "platformdirs", "pluggy", "rich", "sentry_sdk"}
_IF_INSTALLED = {"opentelemetry", "google"}
_IMPORT = re.compile(r"^(?:from (\w+)[\w.]* import |import (\w+))", re.MULTILINE)
_is_our_import = False


def hook(api: Any) -> None:
    global _is_our_import
    graph = api.module_graph
    metadata, plugins = collect_entry_point("telemetry_core")  # those of other packages
    for name in plugins:
        _follow(name, api)
    in_use = set(_files_in(graph))
    _is_our_import = True  # a package's hook is read at its first import, and the app's imports came first
    for name in _our_modules(in_use):
        _follow(name, api)
    _is_our_import = False

    inventory = Path(CONF["workpath"], Path(api.analysis.tocfilename).stem, INVENTORY)
    inventory.parent.mkdir(parents=True, exist_ok=True)
    contents = take_inventory(_files_in(graph), script=api.analysis.inputs[-1][1])
    inventory.write_text(json.dumps(contents, sort_keys=True), encoding="utf-8")
    data = [file for package in _PACKAGES for file in collect_data_files(package)]
    api.add_datas([*metadata, *data, (str(inventory), ".")])


def _our_modules(in_use: set[str]) -> Iterator[str]:
    """Read from the files, so that nothing is imported and no new module can be forgotten."""
    for package in _PACKAGES:
        spec = find_spec(package)
        assert spec and spec.origin
        home = Path(spec.origin).parent
        for part in sorted(home.iterdir()):
            files = sorted(part.rglob("*.py")) if part.is_dir() else list(home.glob(f"{part.stem}.py"))
            if package == "telemetry_plugins" and _frameworks(files) - in_use:
                continue  # it would bring in a framework that the app does not use
            for file in files:
                name = ".".join(file.relative_to(home.parent).with_suffix("").parts).removesuffix(".__init__")
                if not name.startswith(_UNNEEDED):
                    yield name


def _frameworks(files: list[Path]) -> set[str]:
    """The optional packages without which a plugin cannot be imported."""
    found = (match for file in files for match in _IMPORT.findall(file.read_text(encoding="utf-8")))
    return {"".join(match) for match in found} - _ALWAYS - _IF_INSTALLED - sys.stdlib_module_names


def _follow(name: str, api: Any) -> None:
    """Now, and not as a hidden import, so that the inventory has all that the module brings."""
    try:
        api.module_graph.import_hook(name, api.module)
    except ImportError:  # the author has excluded it
        return


def _files_in(graph: Any) -> dict[str, str]:
    """The file of each module that the build has so far, by the module's name."""
    kinds = ("SourceModule", "CompiledModule", "Package", "Extension", "ExtensionPackage")
    return {node.identifier: node.filename for node in graph.iter_graph() if type(node).__name__ in kinds}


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


def hook_for(package: str, *, needs: list[str], hidden: str = "") -> dict[str, Any]:
    """The variables of its hook. Our use of the package `needs` others, and a `hidden` part of its own."""
    if not _is_our_import:
        usual_hook = files("_pyinstaller_hooks_contrib") / "stdhooks" / f"hook-{package}.py"
        variables = runpy.run_path(str(usual_hook)) if usual_hook.is_file() else {}
        return {name: value for name, value in variables.items() if not name.startswith("_")}
    unneeded = packages_distributions().keys() - {package, *needs, *sys.stdlib_module_names}
    return {
        "excludedimports": sorted(unneeded),
        "hiddenimports": collect_submodules(hidden) if hidden else [],
    }
