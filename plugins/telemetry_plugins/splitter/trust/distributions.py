"""Read the records that installers leave beside what they install.

`importlib.metadata` reads the same, but importing it, with `email` and `zipfile`, would take longer than all
else that a first error does about trust. It also searches the whole path anew for each name.
"""

from __future__ import annotations

import hashlib
import os
import re
import sys
import zipimport
from binascii import b2a_base64
from collections.abc import Iterable
from functools import cache, lru_cache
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
    found: dict[str, Distribution] = {}
    for root in reversed(sys.path):
        for name, alike in installed_in(str(root)).items():
            found[name] = alike[0]
    return found


def owner_of(root: str, file: str) -> Distribution | None:
    """The distribution that installed `file` below `root`, whatever its name."""
    owner = _owner_of(root, file)
    if owner is not None and not owner.lists(file):  # an upgrade has taken its records away
        _owner_of.cache_clear()
        return _owner_of(root, file)
    return owner


@cache
def _owner_of(root: str, file: str) -> Distribution | None:
    installed = installed_in(root)
    for name in likeliest_first(installed, file):
        for distribution in installed[name]:
            if distribution.lists(file):
                return distribution
    return None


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
