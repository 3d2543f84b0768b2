"""Which packages are the project's own. Nothing is imported to find out.

Such a package is named by a literal in the settings, lies beside them, and was installed with them or, as
they were, by nobody. So a third-party app is not one, nor is an add-on that the settings discover.
"""

# mypy: disable-error-code="import-untyped"
from __future__ import annotations

import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from types import CodeType

from django.conf import settings

from telemetry_core.errors import peek
from telemetry_plugins._support import code_of, is_untouched, original_of


def own_packages() -> list[str] | None:
    """None until Django has loaded its settings."""
    if not settings.configured:
        return None
    module = peek(settings, "SETTINGS_MODULE")
    if not isinstance(module, str) or (root := _root_of(home := _top(module))) is None:
        return []
    written, urls = set(_literals_of_the_settings(module)), peek(settings, "ROOT_URLCONF")
    named = [_package_of(entry) for entry in settings.INSTALLED_APPS if entry in written]
    if isinstance(urls, str) and urls in written:
        named.append(urls.rpartition(".")[0] or urls)
    installers = _installers(root)
    if home not in installers and root.name in ("site-packages", "dist-packages"):
        return [home]  # without a list of the project's files, its neighbours could be anyone's
    beside = (name for name in named if _root_of(_top(name)) == root)
    return [home, *(name for name in beside if installers.get(_top(name)) == installers.get(home))]


def _top(name: str) -> str:
    return name.partition(".")[0]


def _package_of(entry: str) -> str:
    """An entry of `INSTALLED_APPS` names a package, or a class such as `shop.apps.ShopConfig`."""
    module, _, last = entry.rpartition(".")
    return module.removesuffix(".apps") if module and last[:1].isupper() else entry


def _root_of(top: str) -> Path | None:
    """The directory from which a top-level package or module is imported."""
    spec = peek(sys.modules[top], "__spec__") if top in sys.modules else find_spec(top)
    if not isinstance(spec, ModuleSpec):
        return None
    places = spec.submodule_search_locations or ([spec.origin] if spec.origin else [])
    roots = {Path(place).resolve().parent for place in places}
    return roots.pop() if len(roots) == 1 else None


def _installers(root: Path) -> dict[str, set[int]]:
    """For each top-level name in `root`, the distributions that installed files under it, by number."""
    found: dict[str, set[int]] = {}
    for number, distribution in enumerate(distributions(path=[str(root)])):
        files = distribution.read_text("RECORD") or distribution.read_text("top_level.txt") or ""
        for line in files.splitlines():
            found.setdefault(_top(line.partition("/")[0]), set()).add(number)
    return found


def _literals_of_the_settings(module: str) -> Iterator[str]:
    """Settings are often split, as into `base` and `production`. The parts share a package."""
    package = f"{module.rpartition('.')[0] or module}."
    for name, loaded in list(sys.modules.items()):
        if name == module or (name.startswith(package) and _lists_apps(loaded)):
            spec = peek(loaded, "__spec__")
            if peek(spec, "loader.get_code"):
                yield from _literals(code_of(spec, _source_before_a_deploy(spec.origin or "")))


def _source_before_a_deploy(path: str) -> bytes | None:
    return None if is_untouched(path) or not path.endswith(".py") else original_of(path)


def _lists_apps(module: object) -> bool:
    return any(name.endswith("_APPS") for name in list(peek(module, "__dict__") or ()))


def _literals(constant: object) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, CodeType):
        yield from _literals(constant.co_consts)
    elif isinstance(constant, tuple):
        for part in constant:
            yield from _literals(part)
