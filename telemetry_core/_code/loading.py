"""Get a module's code again, without the host noticing.

A loader's own `get_code()` will not do. It writes a `.pyc`, and an import hook such as typeguard's redirects
that write only while it imports. Asked later, it puts its instrumented code into the ordinary `.pyc`, where
the program's next run finds it. So nothing here writes, warns or imports.
"""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType
from typing import Any

from .._system.files import is_file

UNNAMED = "<telemetry-core>"
"""The file name under which nothing is warned about. Python 3.11 deprecates what later ones call syntax."""

_QUIET = (("ignore", None, SyntaxWarning, None, 0), ("ignore", None, Warning, re.compile(UNNAMED), 0))


def code_of(spec: ModuleSpec, source: bytes | None = None) -> CodeType | None:
    """The code that the module's loader gives, or would give if its file held `source`."""
    with quiet_compiler():
        loader = _read_only_loader(spec)
        if source is not None:
            code: CodeType | None = loader.source_to_code(source, spec.origin)
        else:
            code = loader.get_code(spec.name)
    return code


def _read_only_loader(spec: ModuleSpec) -> Any:
    loader, path = spec.loader, spec.origin or ""
    if isinstance(loader, SourceFileLoader):
        twin: Any = object.__new__(type(loader))
        vars(twin).update(vars(loader))
        if type(loader) is not SourceFileLoader or spec.name == "__main__":
            twin.path_stats = _refuse  # the `.pyc` is not what such a module ran, so it is not read either
    elif path.endswith(".py") and is_file(path) and not getattr(sys, "frozen", False):
        twin = SourceFileLoader(spec.name, path)  # in place of a wrapper, whose insides may write
    else:
        return loader
    twin.set_data = lambda *arguments, **options: None  # so that no `.pyc` is written
    return twin


def _refuse(path: str) -> None:
    raise OSError("the cache is not to be used")


@contextmanager
def quiet_compiler() -> Iterator[None]:
    """Keep the compiler from repeating its warnings."""
    filters: Any = warnings.filters
    filters[:0] = _QUIET  # catch_warnings() would race with the host's threads
    try:
        yield
    finally:
        for quiet in _QUIET:
            if quiet in filters:
                filters.remove(quiet)


def nested_in(code: CodeType) -> Iterator[CodeType]:
    """`code` itself, and all that it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_in(constant)
