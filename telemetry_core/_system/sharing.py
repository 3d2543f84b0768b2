"""Windows refuses to rename or delete a file that is open, and to open one that is being deleted.

Our other processes and virus scanners have a file open only for a moment, so the refusal is waited out.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from time import monotonic
from typing import Any, TypeVar

from .._capture.unpatched import sleep

_T = TypeVar("_T")
_PATIENCE = 0.25
_POLL = 0.002
_SHARING_VIOLATION = 32


def patiently(operation: Callable[..., _T], *arguments: Any) -> _T:
    if sys.platform == "win32":
        deadline = None
        while True:
            try:
                return operation(*arguments)
            except PermissionError:
                if deadline is None:
                    deadline = monotonic() + _PATIENCE
                elif monotonic() >= deadline:
                    raise
            sleep(_POLL)
    else:
        return operation(*arguments)


def is_open_elsewhere(error: OSError) -> bool:
    return getattr(error, "winerror", None) == _SHARING_VIOLATION
