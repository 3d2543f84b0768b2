"""Which binaries may have made an error. Only what is loaded already is looked at."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib.metadata import distributions

from ..statements.cython import location_of
from ..trust import Origin, Trust, extension_modules, is_stdlib_file, namespace_of, tolerating
from ..trust.bundle import BUNDLE
from ..trust.libraries import PUBLIC, binaries_in, normal, owner_of, requirements
from .sections import needed_by

_LIBPYTHON = re.compile(r"/libpython3[\w.]*\.so[\d.]*$")
_MAX_BINARIES = 128


@lru_cache(maxsize=64)
def interpreter_binaries(cls: type, loaded_modules: int) -> tuple[str, ...]:
    """The interpreter's own, and those that its module which offers `cls` is linked to.

    `loaded_modules` renews the answer whenever a module may have brought another binary.
    """
    mapped = _mapped()
    paths = set(filter(_LIBPYTHON.search, mapped))
    if sys.executable and not BUNDLE:  # a frozen app's executable is no interpreter, and holds the app
        paths.add(os.path.realpath(sys.executable))
    paths.update(_libpython())
    for _, variables in extension_modules():
        if isinstance(file := variables.get("__file__"), str) and is_stdlib_file(file):
            paths.add(file)
            if cls.__module__ != "builtins" and variables.get(cls.__name__) is cls:
                needed = tuple(needed_by(file))
                paths.update(path for path in mapped if os.path.basename(path).startswith(needed))
                paths.update(_dlls_of(file))
    return tuple(sorted(paths))


def _libpython() -> Iterator[str]:
    """Where it may lie on macOS and Windows, which do not tell what is loaded."""
    major, minor = sys.version_info[:2]
    flag = "t" if "free-threading" in sys.version else ""
    yield os.path.join(sys.base_prefix, f"Python{flag.upper()}")  # a framework build on macOS
    yield os.path.join(sys.base_prefix, "lib", f"libpython{major}.{minor}{flag}.dylib")
    yield os.path.join(sys.base_prefix, f"python{major}{minor}{flag}.dll")


def _dlls_of(extension: str) -> Iterator[str]:
    """`_sqlite3.pyd` wraps `sqlite3.dll`, which python.org puts beside it, and conda in `Library`."""
    directory, name = os.path.split(extension)
    if name.endswith(".pyd"):
        for place in (directory, os.path.join(sys.base_prefix, "Library", "bin")):
            yield os.path.join(place, name.partition(".")[0].lstrip("_") + ".dll")


def binaries_of(modules: Iterable[str], trust: Trust) -> tuple[str, ...]:
    """Those of the public distributions that these modules belong to."""
    public = (name for name in modules if namespace_of(name) and trust.origin(name) is Origin.PUBLIC)
    paths = {path for name in public for path in _shipped_with(name)}
    if paths and (mapped := _mapped()):
        paths &= mapped
    return tuple(sorted(paths)[:_MAX_BINARIES])


@lru_cache(maxsize=256)
def _shipped_with(module: str) -> tuple[str, ...]:
    if BUNDLE:
        return tuple(BUNDLE.binaries_with(module))
    location = location_of(module)
    return tuple(_listed(*location)) if location else ()


def _listed(root: str, file: str) -> Iterator[str]:
    """A distribution may keep its compiled half in one that is named after it, as `pydantic-core` is."""
    if (owner := owner_of(root, file)) is None:
        return
    prefix = normal(owner.name) + "-"
    halves = {name for name in requirements(owner, extras=True) if name.startswith(prefix)}
    for distribution in (owner, *(d for name in halves for d in distributions(name=name, path=[root]))):
        binaries = binaries_in(distribution)
        if binaries and PUBLIC.owner(root, binaries[0]):
            yield from (os.path.realpath(os.path.join(root, binary)) for binary in binaries)


def _mapped() -> set[str]:
    """The files in this process's memory. Empty where the system does not tell."""
    if sys.platform == "win32":  # where that path is an ordinary one
        return set()
    with tolerating(OSError), open("/proc/self/maps", encoding="utf-8", errors="surrogateescape") as maps:
        return {line[line.index("/") : -1] for line in maps if "/" in line}
    return set()
