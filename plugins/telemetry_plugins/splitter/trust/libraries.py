"""Which installed distributions are trusted: the public and the declared, with what they depend on."""

from __future__ import annotations

import hashlib
import re
import tomllib
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.metadata import Distribution, distributions
from pathlib import Path

from .files import tolerating

INSTALLED = ("site-packages", "dist-packages")

_NAME = re.compile(r"\s*([A-Za-z0-9][A-Za-z0-9._-]*)")
# A regular expression, because the email parser behind `Distribution.requires` takes milliseconds a package.
_REQUIRES = re.compile(r"^Requires-Dist:(.*)$", re.MULTILINE)
# Without the local part, as in "2.1+acme", which whoever built it is free to choose.
PUBLIC_VERSION = re.compile(r"\d[\d.!]*(?:(?:a|b|rc|\.?post|\.?dev)\d+)*")
_VERSION = re.compile(rf"^Version: *({PUBLIC_VERSION.pattern})", re.MULTILINE)
_LOCAL_VERSION = re.compile(r"^Version:.*\+", re.MULTILINE)
_BINARY = re.compile(r"^([^,\n]+\.(?:so(?:\.[\d.]+)?|pyd|dll|dylib)),", re.MULTILINE)
_FOR_AN_EXTRA = re.compile(r";.*\bextra\s*==")


class Libraries:
    """Some distributions, with all that they depend on."""

    def __init__(self, names: Iterable[str]) -> None:
        self.seeds = set(map(normal, names))
        self._closure: list[str] | None = None

    def owner(self, root: str, file: str) -> str | None:
        """Which of them installed `file`, a path below the import root `root`."""
        guess = normal(file.partition("/")[0].removesuffix(".pyc").removesuffix(".py"))
        if guess in self.seeds and _installed(guess, root, file):
            return guess
        if self._closure is None:
            self._closure = sorted(_with_dependencies(self.seeds))
        return next((name for name in self._closure if _installed(name, root, file)), None)


class PublicLibraries(Libraries):
    """Those of the list. A private fork has such a name, but is not public, nor is what it alone needs."""

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__(names)
        self._public: set[str] | None = None

    def owner(self, root: str, file: str) -> str | None:
        name = super().owner(root, file)
        return name if name and self._is_public(name, root) else None

    def fork_owner(self, root: str, file: str) -> str | None:
        """For a file that is not public: the fork, or dependency of one, that installed it."""
        return super().owner(root, file)

    def version(self, name: str) -> str | None:
        """Of the distribution that would be imported, if it is public."""
        distribution = next(iter(distributions(name=name)), None)
        root = str(distribution.locate_file("")) if distribution else ""
        return version_of(name, root) if root and self._is_public(name, root) else None

    def _is_public(self, name: str, root: str) -> bool:
        if not _is_released(name, root):
            return False
        if name in self.seeds:
            return True
        if self._public is None:
            self._public = _with_dependencies(self.seeds, is_public_release)
        return name in self._public


def is_public_release(distribution: Distribution) -> bool:
    """False where the installation shows a build of somebody's own."""
    header = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
    if _LOCAL_VERSION.search(header.partition("\n\n")[0]):
        return False
    if distribution.read_text("SOURCES.txt") is not None:  # what setuptools leaves in a checkout
        return Path(str(distribution.locate_file(""))).name in INSTALLED
    # conda builds each package from a directory, which it then records as the direct URL.
    is_from_conda = (distribution.read_text("INSTALLER") or "").strip() == "conda"
    return is_from_conda or distribution.read_text("direct_url.json") is None


@cache
def _is_released(name: str, root: str) -> bool:
    return all(map(is_public_release, distributions(name=name, path=[root])))


def owner_of(root: str, file: str) -> Distribution | None:
    """The distribution that installed `file` below `root`, whatever its name."""
    owner = _owner_of(root, file)
    if owner is not None and not lists(owner, file):  # an upgrade has taken its records away
        _owner_of.cache_clear()
        return _owner_of(root, file)
    return owner


@cache
def _owner_of(root: str, file: str) -> Distribution | None:
    by_name = distributions(name=file.partition("/")[0], path=[root])
    return next((d for found in (by_name, distributions(path=[root])) for d in found if lists(d, file)), None)


@cache
def version_of(name: str, root: str) -> str | None:
    for distribution in distributions(name=name, path=[root]):
        if found := _VERSION.search(
            distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
        ):
            return found[1]
    return None


def lists(distribution: Distribution, file: str) -> bool:
    return _is_recorded(file, f"\n{distribution.read_text('RECORD') or ''}")


def has_recorded(distribution: Distribution, file: str, content: bytes) -> bool:
    """Whether the installer put this very content there."""
    record = f"\n{distribution.read_text('RECORD') or ''}"
    algorithm, _, recorded = record.partition(f"\n{file},")[2].partition(",")[0].partition("=")
    if algorithm not in ("sha256", "sha384", "sha512"):
        return False
    return urlsafe_b64encode(hashlib.new(algorithm, content).digest()).decode().rstrip("=") == recorded


def binaries_in(distribution: Distribution) -> list[str]:
    return _BINARY.findall(distribution.read_text("RECORD") or "")


def requirements(distribution: Distribution, *, extras: bool) -> Iterator[str]:
    lines = _REQUIRES.findall((distribution.read_text("METADATA") or "").partition("\n\n")[0])
    return _names(line for line in lines if extras or not _FOR_AN_EXTRA.search(line))


def project_requirements(root: str) -> Iterator[str]:
    """What a checkout declares, for an app that runs from one. `root` holds its package or script."""
    project = Path(root).parent if Path(root).name == "src" else Path(root)
    with tolerating(OSError, ValueError, AttributeError, TypeError):
        table = tomllib.loads((project / "pyproject.toml").read_text(encoding="utf-8-sig"))
        yield from _names(table.get("project", {}).get("dependencies", ()))
        for extra in table.get("project", {}).get("optional-dependencies", {}).values():
            yield from _names(extra)
        yield from _names(table.get("tool", {}).get("poetry", {}).get("dependencies", ()))
    with tolerating(OSError, ValueError):
        yield from _names((project / "requirements.txt").read_text(encoding="utf-8-sig").splitlines())


def _with_dependencies(seeds: set[str], counts: Callable[[Distribution], bool] = bool) -> set[str]:
    seen, installed, waiting = set(seeds), set(), list(seeds)
    while waiting:
        name = waiting.pop()
        distribution = next(iter(distributions(name=name)), None)
        if distribution is not None and counts(distribution):
            installed.add(name)
            new = set(requirements(distribution, extras=False)) - seen
            seen |= new
            waiting += new
    return installed


def _installed(name: str, root: str, file: str) -> bool:
    record, top_level = _manifest(name, root)
    return _is_recorded(file, record) or file.partition("/")[0].partition(".")[0] in top_level


def _is_recorded(file: str, record: str) -> bool:
    """A sourceless install has `a.pyc` where the installer put `a.py`."""
    return f"\n{file}," in record or (file.endswith(".pyc") and f"\n{file[:-1]}," in record)


@cache
def _manifest(name: str, root: str) -> tuple[str, list[str]]:
    """A distribution's list of files or, as system packages have none, of its top-level modules."""
    for distribution in distributions(name=name, path=[root]):
        if record := distribution.read_text("RECORD"):
            return f"\n{record}", []
        return "", (distribution.read_text("top_level.txt") or "").split()
    return "", []


def _names(lines: Iterable[str]) -> Iterator[str]:
    return (normal(match[1]) for line in lines if (match := _NAME.match(line)))


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


PUBLIC = PublicLibraries(
    _names(Path(__file__).with_name("public.txt").read_text(encoding="utf-8").splitlines())
)
