"""Trust by origin: whose file is this?

A module's name proves nothing, and neither does being installed or lying in the working directory.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path

from telemetry_core.config import Config
from telemetry_plugins._support import beginning, holds_its_original, is_untouched

from .bundle import BUNDLE, STDLIB, Bundle
from .compiled import IS_NUITKA, IS_NUITKA_STANDALONE, is_embedded
from .files import namespace_of, tolerating
from .libraries import (
    INSTALLED,
    PUBLIC,
    Distribution,
    Libraries,
    installed_in,
    normal,
    owner_of,
    project_of,
    project_requirements,
    version_of,
)

_OURS = ("telemetry_core", "telemetry_plugins")
_STDLIB = os.path.dirname(os.__file__)
_STDLIB_ROOTS = (_STDLIB, os.path.join(_STDLIB, "lib-dynload"), os.path.join(sys.base_exec_prefix, "DLLs"))


class Origin(Enum):
    APP = auto()
    PRIVATE = auto()
    """A dependency that is not known to be public. Like the app, it may hold secrets."""
    PUBLIC = auto()
    """The standard library and the listed distributions, whose text anyone can read."""


class Origins:
    def __init__(self, config: Config, main: Mapping[str, object]) -> None:
        """`main` has the variables of `__main__`, as they were when the pipeline started."""
        self._config = config
        self._libraries = cache(lambda: Libraries(self._declared()))
        self._main = _main_spec(main)
        self._main_names = {"__main__", "__mp_main__"}
        if (script := config.program.script) and not (BUNDLE or IS_NUITKA):
            self._main_names.add(config.program.module)
            if self._main is None or not _is_same_file(self._main.origin, script):  # a server has run it
                self._main = ModuleSpec("__main__", SourceFileLoader("__main__", script), origin=script)

    def spec(self, name: str) -> ModuleSpec | None:
        return self._main if name in self._main_names else spec_of(name)

    def owner(self, spec: ModuleSpec) -> Origin | None:
        """Whose file it is. Unless that is public, its text is trusted only if `is_as_shipped`."""
        if BUNDLE:
            return self._owner_in_bundle(spec, BUNDLE)
        if is_embedded(spec) or (IS_NUITKA_STANDALONE and spec.origin not in ("built-in", "frozen")):
            return self._owner_in_executable(spec)
        return self._owner_on_disk(spec)

    def _owner_on_disk(self, spec: ModuleSpec) -> Origin | None:
        if spec is self._main and "__main__" in self._config.packages and self._owns_the_script():
            return Origin.APP
        if any(_belongs_to(spec, package) for package in self._config.packages):
            return Origin.APP
        root, file = _split(spec)
        in_stdlib = spec.origin in ("built-in", "frozen") or root in _STDLIB_ROOTS
        if in_stdlib and spec.name.partition(".")[0] in sys.stdlib_module_names:
            return Origin.PUBLIC
        if any(_belongs_to(spec, package) for package in _OURS) or (root and PUBLIC.owner(root, file)):
            return Origin.PUBLIC
        if root and PUBLIC.installer(root, file):  # a fork
            return Origin.PRIVATE
        if any(_belongs_to(spec, package) for package in self._config.trusted_packages):
            return Origin.PRIVATE
        return Origin.PRIVATE if root and self._libraries().installer(root, file) else None

    def _owns_the_script(self) -> bool:
        # To list `"__main__"` cannot vouch for every script: a customer's own may call the app's `main()`.
        program, script = self._config.program, self._main and self._main.origin
        if not script or _is_same_file(script, program.file):
            return True
        specs = [ModuleSpec(program.module, None, origin=program.file)]
        specs += filter(None, (spec_of(name) for name in self._config.packages if name != "__main__"))
        path, app = Path(os.path.realpath(script)), normal(self._config.app)
        installers = [found for root in sys.path for found in installed_in(str(root)).get(app, ())]
        for root, file in map(_split, specs):
            if (distribution := owner_of(root, file)) is not None:
                installers.append(distribution)
            elif root and _lies_in_the_project(path, Path(os.path.realpath(root))):
                return True
        return any(_has_installed(distribution, path) for distribution in installers)

    def _owner_in_bundle(self, spec: ModuleSpec, bundle: Bundle) -> Origin | None:
        """The same rules, where a module's name can be believed once it is known to be part of the build."""
        packages, trusted = self._config.packages, self._config.trusted_packages
        if spec is self._main:
            return Origin.APP if "__main__" in packages or _is_named_in(bundle.script, packages) else None
        if (owner := bundle.owner(spec, _split(spec)[0])) is None:
            return None
        if _is_named_in(spec.name, packages):
            return Origin.APP
        if owner == STDLIB or _is_named_in(spec.name, _OURS) or owner in bundle.public:
            return Origin.PUBLIC
        declared = [*PUBLIC.seeds, *map(normal, trusted)]  # of the former, only forks come this far
        for package in (*packages, *trusted):
            declared += bundle.declared_by(package, is_app=package in packages)
        is_trusted = _is_named_in(spec.name, trusted) or owner in bundle.with_dependencies(declared)
        return Origin.PRIVATE if is_trusted else None

    def _owner_in_executable(self, spec: ModuleSpec) -> Origin | None:
        """Nuitka keeps no record of distributions, so a library is known by its name, and is never public."""
        if not is_embedded(spec):
            return None
        if _is_named_in(spec.name, self._config.packages):
            return Origin.APP
        top = spec.name.partition(".")[0]
        if top in sys.stdlib_module_names or top in _OURS:
            return Origin.PUBLIC
        is_trusted = _is_named_in(spec.name, self._config.trusted_packages) or normal(top) in PUBLIC.seeds
        return Origin.PRIVATE if is_trusted else None

    def declared_releases(self) -> list[tuple[str, str]]:
        """The name and version of each public distribution that the app declares, if it is installed."""
        if BUNDLE:
            names = {name for own in self._config.packages for name in BUNDLE.declared_by(own, is_app=True)}
            versions = {name: BUNDLE.public_version(name) for name in names}
        else:
            versions = PUBLIC.versions(self._declared())
        return sorted((name, version) for name, version in versions.items() if version)

    def _declared(self) -> Iterator[str]:
        yield from map(normal, self._config.trusted_packages)
        for package in (*self._config.packages, *self._config.trusted_packages):
            is_app = package in self._config.packages
            spec = self.spec(package)
            root, file = _split(spec) if spec else ("", "")
            if (distribution := owner_of(root, file)) is not None:
                yield from distribution.requirements(extras=is_app)
            elif spec and is_app and (home := root or os.path.dirname(spec.origin or _directory(spec))):
                yield from project_requirements(home)


def spec_of(name: str) -> ModuleSpec | None:
    """Imports nothing. A module that failed while being imported is no longer in `sys.modules`."""
    if (spec := namespace_of(name).get("__spec__")) is not None:
        return spec if isinstance(spec, ModuleSpec) else None
    parent, _, last = name.rpartition(".")
    try:
        if not parent:
            return find_spec(name)
        package = spec_of(parent)
        locations = package and package.submodule_search_locations
        return PathFinder.find_spec(name, list(locations)) if locations and last else None
    except (ImportError, ValueError, KeyError):
        return None


def public_release(spec: ModuleSpec) -> tuple[str, str] | None:
    """The name and version of the public distribution that a module came with."""
    root, file = _split(spec)
    if BUNDLE:
        name = BUNDLE.owner(spec, root)
        version = name and BUNDLE.public_version(name)
    else:
        name = PUBLIC.owner(root, file) if root and root not in _STDLIB_ROOTS else None
        version = name and version_of(name, root)
    return (name, version) if name and version else None


def is_stdlib_file(path: str) -> bool:
    return BUNDLE.is_stdlib_binary(path) if BUNDLE else os.path.dirname(path) in _STDLIB_ROOTS


def _is_named_in(module: str, packages: Iterable[str]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def is_as_shipped(spec: ModuleSpec) -> bool:
    """Whether the module's file cannot have been made from data, because the program did not write it."""
    if BUNDLE and BUNDLE.is_in_archive(spec):
        return True
    path = spec.origin or ""
    return is_untouched(path) or holds_its_original(path) or is_as_installed(spec)


def is_as_installed(spec: ModuleSpec) -> bool:
    """Whether the module's file has the hash that its installer recorded."""
    root, file = _split(spec)
    distribution = owner_of(root, file)
    with tolerating(OSError, ValueError):
        was_missing = spec.name.partition(".")[0] in beginning.missing_packages
        if was_missing and os.path.getmtime(spec.origin or "") > beginning.time:
            return False  # the program has installed it
        return distribution is not None and distribution.has_recorded(file, Path(root, file).read_bytes())
    return False


def _is_same_file(path: str | None, other: str) -> bool:
    return bool(path and other) and os.path.realpath(path or "") == os.path.realpath(other)


def _main_spec(main: Mapping[str, object]) -> ModuleSpec | None:
    spec, file = main.get("__spec__"), main.get("__file__")
    if isinstance(spec, ModuleSpec) and spec.name != "__main__":  # python -m
        return spec
    loader = spec.loader if isinstance(spec, ModuleSpec) else main.get("__loader__")
    if not isinstance(file, str):
        return None
    if not (hasattr(loader, "get_data") or BUNDLE):  # multiprocessing runs the script through runpy
        loader = SourceFileLoader("__main__", file)
    return ModuleSpec("__main__", loader, origin=file)  # type: ignore[arg-type]


def _belongs_to(spec: ModuleSpec, package: str) -> bool:
    """Whether the module lies in the package's own directory, where its name says it should."""
    if not _is_named_in(spec.name, [package]):
        return False
    home = None if package == "__main__" else spec_of(package)
    if home is None or spec.name == package:
        return home is not None and home.origin == spec.origin
    expected = os.path.join(_directory(home), *spec.name.removeprefix(f"{package}.").split("."))
    if _stem(spec) != expected:
        return False
    # In an installed package, a file that the installer did not put there is somebody's add-on.
    distribution = owner_of(*_split(home))
    return distribution is None or distribution.lists(_split(spec)[1])


def _directory(package: ModuleSpec) -> str:
    if not package.submodule_search_locations:
        return ""
    if package.origin:
        return os.path.dirname(package.origin)
    return next(iter(package.submodule_search_locations))


def _stem(spec: ModuleSpec) -> str:
    """The module's path without its ending, and without `__init__`."""
    if spec.origin is None:
        return _directory(spec)
    directory, file = os.path.split(spec.origin)
    stem = file.partition(".")[0]
    return directory if stem == "__init__" else os.path.join(directory, stem)


def _split(spec: ModuleSpec) -> tuple[str, str]:
    """The import root and the file below it, or two empty strings if the path does not spell the name."""
    stem, tail = _stem(spec), os.sep + spec.name.replace(".", os.sep)
    if spec.origin is None or not stem.endswith(tail):
        return "", ""
    root = stem.removesuffix(tail)
    return root, spec.origin[len(root) + 1 :].replace(os.sep, "/")


_PROJECT_FILES = (".git", "manage.py", "pyproject.toml", "requirements.txt", "setup.cfg", "setup.py")


def _lies_in_the_project(script: Path, root: Path) -> bool:
    """Beside the app's code, or further down if that place is plainly a project and not, say, a home."""
    if root.name in INSTALLED:
        return False
    project = project_of(root)
    if script.parent in (root, project):
        return True
    environment = Path(os.path.realpath(sys.prefix))
    if script.is_relative_to(environment) and environment.is_relative_to(project):
        return False  # some tool's, in a virtual environment inside the project
    return script.is_relative_to(project) and any((project / name).exists() for name in _PROJECT_FILES)


def _has_installed(distribution: Distribution, script: Path) -> bool:
    launcher = script.parent if script.parent.suffix == ".exe" else script  # Windows keeps it inside one
    root = Path(os.path.realpath(distribution.root))
    if root.anchor != launcher.anchor:
        return False
    return distribution.lists(os.path.relpath(launcher, root).replace(os.sep, "/"))
