"""Which installed distributions are trusted: the public and the declared, with what they depend on."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

from .distributions import (
    Distribution,
    installed_in,
    is_recorded,
    likeliest_first,
    names_in,
    on_the_path,
    package_of,
)
from .files import tolerating

_PUBLIC_VERSION = re.compile(r"\d[\d.!]*(?:(?:a|b|rc|\.?post|\.?dev)\d+)*")


class Libraries:
    """Some distributions, with all that they depend on."""

    def __init__(self, seeds: Iterable[str]) -> None:
        self.seeds = set(seeds)
        self._closure = cache(lambda: _installed_with_dependencies(self.seeds))

    def owner(self, root: str, file: str) -> str | None:
        """Which of them installed `file`, a path below the import root `root`."""
        guess = package_of(file)
        if guess in self.seeds and _has_installed(guess, root, file):
            return guess
        for name in likeliest_first(self._closure(), file):
            if _has_installed(name, root, file):
                return name
        return None


class PublicLibraries:
    """Those of the list. A private fork has such a name, but is not public, nor is what it alone needs."""

    def __init__(self, seeds: Iterable[str]) -> None:
        self.seeds = set(seeds)
        self.with_forks = Libraries(self.seeds)
        self._closure = cache(
            lambda: _installed_with_dependencies(self.seeds, Distribution.is_public_release)
        )
        self._is_public = cache(self._is_public_in)

    def owner(self, root: str, file: str) -> str | None:
        name = self.with_forks.owner(root, file)
        return name if name and self._is_public(name, root) else None

    def versions(self, names: Iterable[str]) -> dict[str, str | None]:
        """Of the distributions that would be imported under these names, if they are public."""
        installed = on_the_path()
        found = (installed[name] for name in names if name in installed)
        return {name: version_of(name, root) for name, root, _ in found if self._is_public(name, root)}

    def _is_public_in(self, name: str, root: str) -> bool:
        if not all(distribution.is_public_release() for distribution in installed_in(root).get(name, ())):
            return False
        return name in self.seeds or name in self._closure()


@cache
def version_of(name: str, root: str) -> str | None:
    for distribution in installed_in(root).get(name, ()):
        if version := public_part(distribution.version()):
            return version
    return None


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


def _installed_with_dependencies(seeds: set[str], counts: Callable[[Distribution], bool] = bool) -> set[str]:
    installed = on_the_path()

    def needs(name: str) -> list[str] | None:
        distribution = installed.get(name)
        return distribution.requirements(extras=False) if distribution and counts(distribution) else None

    return with_dependencies(seeds, needs)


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
