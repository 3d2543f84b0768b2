"""Trust in Python code that was compiled to machine code, and so has no bytecode to compare.

Cython and mypyc add frames of their own to a traceback. Their names are trusted if the binary of a trusted
module holds them. Nuitka's loader serves only the modules that are inside the executable, and only those can
make one of Nuitka's frames. Any other name counts if the executable holds it.
"""

from __future__ import annotations

import re
import sys
from importlib.machinery import ModuleSpec
from types import CodeType
from typing import Any

from telemetry_core.event import Frame

from .files import EXTENSIONS, extension_modules, file_holds

# Cython and mypyc


# Cython can be built to add the line of its C file, as in "lxml.etree.parse (etree.c:120)".
_FUNCTION = r"((?:init )?[\w.]+|<module>|<lambda>)(?: \(.*:\d+\))?"
_FILE = r"(?:.*[/\\])?(\w+\.(?:pyx|pxi|pxd|py))"


def compiled_names(code: CodeType, spec: ModuleSpec) -> tuple[str, str | None] | None:
    """The function's name within its module, and its source file below the package's parent."""
    function, path = re.fullmatch(_FUNCTION, code.co_name), spec.origin or ""
    is_stand_in = not (code.co_flags or code.co_names or any(code.co_consts))
    if not (function and is_stand_in and path.endswith(EXTENSIONS)):
        return None
    binary = next((file for file in _binaries(path) if _holds_string(file, function[1])), None)
    if binary is None:
        return None
    name = function[1].removeprefix(f"{spec.name}.")
    if (file := re.fullmatch(_FILE, code.co_filename)) and _holds_string(binary, code.co_filename):
        # Its directory is one of the machine that built it.
        return name, f"{spec.parent or ''}.".replace(".", "/").lstrip("/") + file[1]
    return name, None


def _binaries(path: str) -> list[str]:
    """mypyc puts the code of several modules into one library, which each of them names."""
    shared = ((name, variables) for name, variables in extension_modules() if name.endswith("__mypyc"))
    return [path, *(str(variables["__file__"]) for name, variables in shared if _holds_string(path, name))]


def _holds_string(path: str, constant: str) -> bool:
    """A linker may store one constant as the end of another, so only its end can be checked."""
    return file_holds(path, constant.encode() + b"\0")


# Nuitka


# The module itself is not kept: that would put off the finalizers of the script's variables.
_BUILD: Any = getattr(sys.modules.get("__main__"), "__compiled__", None)
_LOADER = type(getattr(sys.modules["__main__"], "__loader__", None)) if _BUILD else None

IS_NUITKA = _BUILD is not None
IS_NUITKA_STANDALONE: bool = getattr(_BUILD, "standalone", False)


def is_embedded(spec: ModuleSpec) -> bool:
    """A plugin that was compiled on its own has a loader of the same name, but of another class."""
    return type(spec.loader) is _LOADER and getattr(spec.loader, "name", None) == spec.name


def is_programs_frame(frame: Frame) -> bool:
    """For a frame that claims an embedded module. Most of the standard library is embedded as bytecode."""
    if frame.is_line_only:
        return True
    positions = len(frame.code.co_linetable).to_bytes(4, "little") + frame.code.co_linetable
    return _executable_holds(positions) and _executable_holds(_marshalled(frame.code.co_qualname))


def holds_name(name: str) -> bool:
    """As a constant of compiled code, or of bytecode."""
    text = name.encode(errors="replace")
    forms = (b"a" + text + b"\0", b"u" + text + b"\0", _marshalled(name))
    return any(map(_executable_holds, forms))


def _marshalled(name: str) -> bytes:
    text = name.encode(errors="replace")
    return len(text).to_bytes(1 if name.isascii() and len(text) < 256 else 4, "little") + text


def _executable_holds(constant: bytes) -> bool:
    return file_holds(getattr(_BUILD, "process_exe", ""), constant)
