"""The `raise` statements of a public library's Cython code, where it ships their source.

Cython compresses its constants, so they cannot be found in the binary. But its frames name a file and a line.
"""

from __future__ import annotations

import ast
import os
import re
import sys
from itertools import islice

from telemetry_core.event import Frame

from ..template import Template, best_first, percent_template
from ..trust import EXTENSIONS, Origin, Trust, namespace_of, tolerating
from ..trust.libraries import PUBLIC
from .texts import Wording

_MAX_LINES = 12
_STRING = re.compile(r"""([uf]?)("(?:[^"\\\n]|\\[\\nt'"])*"|'(?:[^'\\\n]|\\[\\nt'"])*')""")
_RAISE = re.compile(rf"\s*raise [\w.]+[(,][\s\\(]*((?:{_STRING.pattern}[\s\\]*)+)\)?\s*(%|\.format|\+)?")
_FIELD = re.compile(r"\{[^{}]*\}")


def is_public_cython(frame: Frame, trust: Trust) -> bool:
    """Cython puts frames of its own on the stack, which have no bytecode to read."""
    file = namespace_of(frame.module).get("__file__")
    is_compiled = isinstance(file, str) and file.endswith(EXTENSIONS)
    return is_compiled and trust.origin(frame.module) is Origin.PUBLIC


def raised_in_cython(frame: Frame, of_the_class: Wording) -> Wording:
    """Adds the statement's text, if it starts its message with a literal."""
    if (match := _RAISE.match(_statement(frame))) is None:
        return of_the_class._replace(is_public=True)
    operator, parts = match.groups()[-1], list[Template]()
    for prefix, quoted in _STRING.findall(match[1]):
        text = ast.literal_eval(quoted)
        pieces = _FIELD.split(text) if prefix == "f" or operator == ".format" else [text]
        for index, piece in enumerate(pieces):
            parts += [Template.hole()] * bool(index)
            parts.append(percent_template(piece) if operator == "%" else Template.text(piece))
    template = Template.join([*parts, *[Template.hole()] * (operator == "+")])
    texts = best_first([template] if template.is_text else [])
    return Wording((*texts, *of_the_class.whole), texts if template.words >= 2 else (), is_public=True)


def location_of(module: str) -> tuple[str, str] | None:
    """The import root of a loaded module that is not the standard library's, and its file below that."""
    file, package = namespace_of(module).get("__file__"), module.partition(".")[0]
    if not isinstance(file, str) or package in sys.stdlib_module_names:
        return None
    parts = file.split(os.sep)
    depth = module.count(".") + 1 + parts[-1].startswith("__init__.")
    return os.sep.join(parts[:-depth]), "/".join(parts[-depth:])


def _statement(frame: Frame) -> str:
    """The frame's path is that of the build. The file is the one of that name beside the binary."""
    if (location := location_of(frame.module)) is None:
        return ""
    root, binary = location
    name = frame.code.co_filename.replace("\\", "/").rpartition("/")[2]
    file = binary[: binary.rfind("/") + 1] + name
    if not name.endswith((".pyx", ".pxi", ".py")) or frame.line < 1 or not PUBLIC.owner(root, file):
        return ""
    with tolerating(OSError), open(os.path.join(root, file), encoding="utf-8", errors="replace") as source:
        return "".join(islice(source, frame.line - 1, frame.line - 1 + _MAX_LINES))
    return ""
