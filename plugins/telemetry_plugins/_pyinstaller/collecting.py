"""Add to a build what we import by name or read from files, and the inventory."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from PyInstaller.config import CONF
from PyInstaller.utils.hooks import collect_data_files, collect_entry_point

from ..splitter.trust.bundle import INVENTORY
from .inventory import take_inventory
from .optional import our_imports

_PACKAGES = ("telemetry_core", "telemetry_plugins")
# An app that uses one of the toolkits imports it, and PyInstaller sees that.
_UNNEEDED = ("telemetry_core.testing", "telemetry_core.recovery", "telemetry_plugins._pyinstaller")

_ALWAYS = {*_PACKAGES, "certifi", "click", "msgspec", "platformdirs", "pluggy", "rich", "sentry_sdk"}
_IF_INSTALLED = {"opentelemetry", "google"}
_IMPORT = re.compile(r"^(?:from (\w+)[\w.]* import |import (\w+))", re.MULTILINE)


def hook(api: Any) -> None:
    graph = api.module_graph
    metadata, plugins = collect_entry_point("telemetry_core")  # those of other packages
    for name in plugins:
        _follow(name, api)
    in_use = set(_files_in(graph))
    with our_imports():
        for name in _our_modules(in_use):
            _follow(name, api)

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
