"""Compile code again, without the host noticing."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

UNNAMED = "<telemetry-core>"
"""The file name under which nothing is warned about. Python 3.11 deprecates what later ones call syntax."""

_QUIET = (("ignore", None, SyntaxWarning, None, 0), ("ignore", None, Warning, re.compile(UNNAMED), 0))


@contextmanager
def quiet_compiler() -> Iterator[None]:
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
