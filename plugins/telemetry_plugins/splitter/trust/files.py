"""Look at files and at loaded modules, telling a passing failure from a lasting one."""

from __future__ import annotations

import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from errno import EMFILE, ENFILE
from importlib.machinery import EXTENSION_SUFFIXES
from types import ModuleType

from telemetry_core.errors import peek, raise_if_from_signal_handler

EXTENSIONS = tuple(EXTENSION_SUFFIXES)
"""How the file of a compiled module may end."""


def file_holds(path: str, constant: bytes) -> bool:
    with (
        tolerating(OSError, ValueError),
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as binary,
    ):
        return binary.find(constant) >= 0
    return False


@contextmanager
def tolerating(*lasting: type[Exception]) -> Iterator[None]:
    """Suppress these errors, unless they will pass and so must not be cached as an answer.

    Those that pass are a shortage of stack, memory or descriptors, and what a signal handler raises.
    """
    try:
        yield
    except lasting as error:
        raise_if_from_signal_handler(error)
        if isinstance(error, RecursionError | MemoryError) or peek(error, "errno") in (EMFILE, ENFILE):
            raise


def namespace_of(name: str) -> dict[str, object]:
    """A loaded module's variables, read without waking a lazy module."""
    module = sys.modules.get(name)
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}


def location_of(module: str) -> tuple[str, str] | None:
    """The import root of a loaded module that is not the standard library's, and its file below that."""
    file, package = namespace_of(module).get("__file__"), module.partition(".")[0]
    if not isinstance(file, str) or package in sys.stdlib_module_names:
        return None
    parts = file.split(os.sep)
    depth = module.count(".") + 1 + parts[-1].startswith("__init__.")
    return os.sep.join(parts[:-depth]), "/".join(parts[-depth:])


def with_parents(module: str) -> list[str]:
    """`a.b.c`, `a.b` and `a`."""
    return [module.rsplit(".", cut)[0] for cut in range(module.count(".") + 1)]


def loaded_from(*packages: str) -> list[str]:
    """The names of these packages' loaded modules."""
    prefixes = tuple(f"{package}." for package in packages)
    return [name for name in list(sys.modules) if f"{name}.".startswith(prefixes)]


def extension_modules() -> Iterator[tuple[str, dict[str, object]]]:
    """The loaded modules that are written in C or the like, with their variables."""
    for name in list(sys.modules):
        variables = namespace_of(name)
        file = variables.get("__file__")
        if name in sys.builtin_module_names or (isinstance(file, str) and file.endswith(EXTENSIONS)):
            yield name, variables
