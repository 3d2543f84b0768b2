"""The frames that Cython and mypyc add to a traceback.

They have no code to compare. Their names are trusted if the binary of a trusted module holds them.
"""

from __future__ import annotations

import re
from importlib.machinery import ModuleSpec
from types import CodeType

from .files import EXTENSIONS, file_holds
from .identity import extension_modules

# Cython can be built to add the line of its C file, as in "lxml.etree.parse (etree.c:120)".
_FUNCTION = re.compile(r"((?:init )?[\w.]+|<module>|<lambda>)(?: \(.*:\d+\))?")
_FILE = re.compile(r"(?:.*[/\\])?(\w+\.(?:pyx|pxi|pxd|py))")


def compiled_names(code: CodeType, spec: ModuleSpec) -> tuple[str, str | None] | None:
    """The function's name within its module, and its source file below the package's parent."""
    function, path = _FUNCTION.fullmatch(code.co_name), spec.origin or ""
    is_stand_in = not (code.co_flags or code.co_names or any(code.co_consts))
    if not (function and is_stand_in and path.endswith(EXTENSIONS)):
        return None
    binary = next((file for file in _binaries(path) if _holds(file, function[1])), None)
    if binary is None:
        return None
    name = function[1].removeprefix(f"{spec.name}.")
    if (file := _FILE.fullmatch(code.co_filename)) and _holds(binary, code.co_filename):
        # Its directory is one of the machine that built it.
        return name, f"{spec.parent or ''}.".replace(".", "/").lstrip("/") + file[1]
    return name, None


def _binaries(path: str) -> list[str]:
    """mypyc puts the code of several modules into one library, which each of them names."""
    shared = ((name, variables) for name, variables in extension_modules() if name.endswith("__mypyc"))
    return [path, *(str(variables["__file__"]) for name, variables in shared if _holds(path, name))]


def _holds(path: str, constant: str) -> bool:
    """A linker may store one constant as the end of another, so only its end can be checked."""
    return file_holds(path, constant.encode() + b"\0")
