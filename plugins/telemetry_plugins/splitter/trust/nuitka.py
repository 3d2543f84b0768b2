"""Trust in a program that Nuitka has compiled.

Its loader gives no code to compare with. But it serves only the modules that are inside the executable, and
only those can make one of Nuitka's frames. Any other name counts if the executable holds it.
"""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import CodeType
from typing import Any

from telemetry_core.event import Frame

from .files import file_holds

# The module itself is not kept: that would put off the finalizers of the script's variables.
_BUILD: Any = getattr(sys.modules.get("__main__"), "__compiled__", None)
_LOADER = type(getattr(sys.modules["__main__"], "__loader__", None)) if _BUILD else None

IS_COMPILED = _BUILD is not None
IS_STANDALONE: bool = getattr(_BUILD, "standalone", False)


def is_embedded(spec: ModuleSpec) -> bool:
    """A plugin that was compiled on its own has a loader of the same name, but of another class."""
    return type(spec.loader) is _LOADER and getattr(spec.loader, "name", None) == spec.name


def is_programs_frame(frame: Frame) -> bool:
    """For a frame that claims an embedded module. Most of the standard library is embedded as bytecode."""
    return frame.is_line_only or _holds_bytecode(frame.code)


def holds_name(name: str) -> bool:
    """As a constant of compiled code, or of bytecode."""
    text = name.encode(errors="replace")
    return _holds(b"a" + text + b"\0") or _holds(b"u" + text + b"\0") or _holds(_marshalled(name))


def _holds_bytecode(code: CodeType) -> bool:
    positions = len(code.co_linetable).to_bytes(4, "little") + code.co_linetable
    return _holds(positions) and _holds(_marshalled(code.co_qualname))


def _marshalled(name: str) -> bytes:
    text = name.encode(errors="replace")
    return len(text).to_bytes(1 if name.isascii() and len(text) < 256 else 4, "little") + text


def _holds(constant: bytes) -> bool:
    return file_holds(getattr(_BUILD, "process_exe", ""), constant)
