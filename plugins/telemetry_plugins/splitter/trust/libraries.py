"""Which installed distributions are trusted: the public and the declared, with what they depend on.

The records that installers leave say so. `importlib.metadata` reads the same, but importing it would take
longer than all else that a first error does about trust. It also searches the whole path anew for each name.
"""

from __future__ import annotations

import hashlib
import os
import re
import sys
import tomllib
import zipimport
from binascii import b2a_base64
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from .files import tolerating

INSTALLED = ("site-packages", "dist-packages")

_ABSENT = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)
_NAME = re.compile(r"\s*([A-Za-z0-9][A-Za-z0-9._-]*)")
_SEPARATORS = re.compile(r"[-_.]+")
_BINARY = r"(?m)^([^,\n]+\.(?:so(?:\.[\d.]+)?|pyd|dll|dylib)),"
_FOR_AN_EXTRA = re.compile(r";.*\bextra\s*==")


class Distribution(NamedTuple):
    name: str
    root: str
    """The directory or archive on the import path into which it was installed."""
    folder: str
    """The name of its records' folder in `root`."""

    def read(self, file: str) -> str | None:
        """One of its records, or None if it has no such file."""
        path = os.path.join(self.root, self.folder, file)
        if os.path.isfile(self.root):
            with tolerating(OSError, EOFError, zipimport.ZipImportError):
                return _decode(zipimport.zipimporter(self.root).get_data(path))
        else:
            with tolerating(*_ABSENT), open(path, "rb", buffering=0) as opened:
                return _decode(opened.readall())
        return None

    def version(self) -> str:
        versions = _fields(self, "METADATA", "Version") or _fields(self, "PKG-INFO", "Version")
        return versions[0] if versions else ""

    def requirements(self, *, extras: bool) -> list[str]:
        lines = _fields(self, "METADATA", "Requires-Dist")
        return names_in(line for line in lines if extras or not _FOR_AN_EXTRA.search(line))

    def is_public_release(self) -> bool:
        """False where the installation shows a build of somebody's own."""
        if "+" in self.version():
            return False
        if self.read("SOURCES.txt") is not None:  # what setuptools leaves in a checkout
            return os.path.basename(os.path.normpath(self.root)) in INSTALLED
        if self.read("direct_url.json") is None:
            return True
        # conda builds each package from a directory, which it then records as the direct URL.
        return (self.read("INSTALLER") or "").strip() == "conda"

    def record(self) -> str:
        """The list of its files, each after a newline and before a comma. System packages have none."""
        record = self.read("RECORD")
        return f"\n{record}" if record else ""

    def lists(self, file: str) -> bool:
        return is_recorded(file, self.record())

    def has_recorded(self, file: str, content: bytes) -> bool:
        """Whether the installer put this very content there."""
        entry = self.record().partition(f"\n{file},")[2]
        algorithm, _, recorded = entry.partition(",")[0].partition("=")
        if algorithm not in ("sha256", "sha384", "sha512"):
            return False
        digest = b2a_base64(hashlib.new(algorithm, content).digest()).decode()
        return digest.rstrip("=\n").replace("+", "-").replace("/", "_") == recorded

    def binaries(self) -> list[str]:
        return re.findall(_BINARY, self.record())


def installed_in(root: str) -> dict[str, list[Distribution]]:
    """The distributions in one directory or archive of the import path, by name."""
    with tolerating(OSError, ValueError, EOFError, zipimport.ZipImportError):
        return _list(root or ".", os.stat(root or ".").st_mtime_ns)
    return {}


def on_the_path() -> dict[str, Distribution]:
    """For each name, the distribution that would be imported."""
    last_to_first = (installed_in(str(root)) for root in reversed(sys.path))
    return {name: alike[0] for installed in last_to_first for name, alike in installed.items()}


def owner_of(root: str, file: str) -> Distribution | None:
    """The distribution that installed `file` below `root`, whatever its name. None without a root."""
    owner = _owner_of(root, file) if root else None
    if owner is not None and not owner.lists(file):  # an upgrade has taken its records away
        _owner_of.cache_clear()
        return _owner_of(root, file)
    return owner


@cache
def _owner_of(root: str, file: str) -> Distribution | None:
    installed = installed_in(root)
    candidates = (each for name in likeliest_first(installed, file) for each in installed[name])
    return next((each for each in candidates if each.lists(file)), None)


def likeliest_first(names: Iterable[str], file: str) -> list[str]:
    """Most are named like their package, as `pyyaml` is. This order spares reading the others' records."""
    package = package_of(file)
    letters = package.replace("-", "")
    return sorted(names, key=lambda name: (name != package, letters not in name.replace("-", ""), name))


def package_of(file: str) -> str:
    """The top-level package of a path below an import root, spelled as a distribution's name."""
    return normal(file.partition("/")[0].partition(".")[0])


def is_recorded(file: str, record: str) -> bool:
    """A sourceless install has `a.pyc` where the installer put `a.py`."""
    return f"\n{file}," in record or (file.endswith(".pyc") and f"\n{file[:-1]}," in record)


def names_in(requirements: Iterable[str]) -> list[str]:
    return [normal(match[1]) for match in map(_NAME.match, requirements) if match]


def normal(name: str) -> str:
    return _SEPARATORS.sub("-", name).lower()


@lru_cache(maxsize=256)
def _list(root: str, modified: int) -> dict[str, list[Distribution]]:
    """`modified` renews the answer after an installation."""
    if os.path.isfile(root):
        members = zipimport._read_directory(root)  # type: ignore[attr-defined]
        folders = list(dict.fromkeys(member.partition(os.sep)[0] for member in members))
    else:
        folders = os.listdir(root)
    found: dict[str, list[Distribution]] = {}
    for folder in folders:
        if folder.lower().endswith((".dist-info", ".egg-info")):
            stem = folder.rpartition(".")[0]
        elif folder == "EGG-INFO" and root.endswith(".egg"):
            stem = os.path.basename(root).removesuffix(".egg")
        else:
            continue
        name = normal(stem.partition("-")[0])
        found.setdefault(name, []).append(Distribution(name, root, folder))
    return found


@lru_cache(maxsize=2048)
def _fields(distribution: Distribution, file: str, field: str) -> list[str]:
    """The values of a field in the header of a metadata file."""
    header = (distribution.read(file) or "").partition("\n\n")[0]
    return [rest.partition("\n")[0].strip() for rest in f"\n{header}".split(f"\n{field}:")[1:]]


def _decode(content: bytes) -> str:
    return content.decode(errors="replace").replace("\r\n", "\n")


_PUBLIC_VERSION = re.compile(r"\d[\d.!]*(?:(?:a|b|rc|\.?post|\.?dev)\d+)*")


class Libraries:
    """Some distributions, with all that they depend on."""

    def __init__(self, seeds: Iterable[str]) -> None:
        self.seeds = set(seeds)
        self._closure = cache(self._with_dependencies)

    def installer(self, root: str, file: str) -> str | None:
        """Which of them installed `file`, a path below the import root `root`."""
        guess = package_of(file)
        if guess in self.seeds and _has_installed(guess, root, file):
            return guess
        names = likeliest_first(self._closure(), file)
        return next((name for name in names if _has_installed(name, root, file)), None)

    def _with_dependencies(self, counts: Callable[[Distribution], bool] = bool) -> set[str]:
        installed = on_the_path()

        def needs(name: str) -> list[str] | None:
            distribution = installed.get(name)
            return distribution.requirements(extras=False) if distribution and counts(distribution) else None

        return with_dependencies(self.seeds, needs)


class PublicLibraries(Libraries):
    """Those of the list. A private fork has such a name, but is not public, nor is what it alone needs."""

    def __init__(self, seeds: Iterable[str]) -> None:
        super().__init__(seeds)
        self._is_public = cache(self._is_public_in)

    def owner(self, root: str, file: str) -> str | None:
        name = self.installer(root, file)
        return name if name and self._is_public(name, root) else None

    def versions(self, names: Iterable[str]) -> dict[str, str | None]:
        """Of the distributions that would be imported under these names, if they are public."""
        installed = on_the_path()
        found = (installed[name] for name in names if name in installed)
        return {name: version_of(name, root) for name, root, _ in found if self._is_public(name, root)}

    def _is_public_in(self, name: str, root: str) -> bool:
        if not all(distribution.is_public_release() for distribution in installed_in(root).get(name, ())):
            return False
        return name in self.seeds or name in self._closure(Distribution.is_public_release)


@cache
def version_of(name: str, root: str) -> str | None:
    versions = (public_part(each.version()) for each in installed_in(root).get(name, ()))
    return next(filter(None, versions), None)


def public_part(version: str | None) -> str | None:
    """Without the local part, as in "2.1+acme", which whoever built it is free to choose."""
    match = _PUBLIC_VERSION.match(version or "")
    return match[0] if match else None


def project_of(root: Path) -> Path:
    """The top directory of a checkout whose package or script lies in `root`."""
    return root.parent if root.name == "src" else root


def project_requirements(root: str) -> Iterator[str]:
    """What a checkout declares, for an app that runs from one."""
    project = project_of(Path(root))
    with tolerating(OSError, ValueError, AttributeError, TypeError):
        table = tomllib.loads((project / "pyproject.toml").read_text(encoding="utf-8-sig"))
        yield from names_in(table.get("project", {}).get("dependencies", ()))
        for extra in table.get("project", {}).get("optional-dependencies", {}).values():
            yield from names_in(extra)
        yield from names_in(table.get("tool", {}).get("poetry", {}).get("dependencies", ()))
    with tolerating(OSError, ValueError):
        yield from names_in((project / "requirements.txt").read_text(encoding="utf-8-sig").splitlines())


def with_dependencies(names: Iterable[str], needs: Callable[[str], Iterable[str] | None]) -> set[str]:
    """`needs` gives what a distribution depends on, or None for one that does not count."""
    found: set[str] = set()
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name not in found and (needed := needs(name)) is not None:
            found.add(name)
            waiting += needed
    return found


def _has_installed(name: str, root: str, file: str) -> bool:
    record, top_level = _manifest(name, root)
    return is_recorded(file, record) or file.partition("/")[0].partition(".")[0] in top_level


@cache
def _manifest(name: str, root: str) -> tuple[str, list[str]]:
    """A distribution's list of files or, as system packages have none, of its top-level modules."""
    for distribution in installed_in(root).get(name, ()):
        if record := distribution.record():
            return record, []
        return "", (distribution.read("top_level.txt") or "").split()
    return "", []


PUBLIC = PublicLibraries(
    names_in(Path(__file__).with_name("public.txt").read_text(encoding="utf-8").splitlines())
)
