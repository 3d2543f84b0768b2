"""Trust in a source file: is this text really what ran?

A loader may give bytecode that is older than the file. So text counts only if it compiles to the code that
ran. A function is compiled on its own, which spares us the rest of a large file.
"""

from __future__ import annotations
import __future__

import ast
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import decode_source
from inspect import CO_OPTIMIZED
from types import CodeType
from typing import Any

from telemetry_plugins._support import UNNAMED, imported_names, last_line, nested_in, quiet_compiler

from .identity import Module

_DEFINITIONS = ("@", "def ", "async def ", "class ")


class Source:
    """The file of a trusted module."""

    def __init__(self, module: Module) -> None:
        loader: Any = module.spec.loader
        self._module = module
        source = loader.get_data(module.spec.origin) if module.original is None else module.original
        self._lines = decode_source(source).split("\n")
        self._function = lru_cache(maxsize=16)(self._read_function)
        self._parse = lru_cache(maxsize=4)(self._read_lines)
        self._is_the_module = cache(self._compiles_to_the_module)
        self._definitions, self._imported = cache(self._find_definitions), cache(self._find_imported)

    def around(self, code: CodeType, line: int) -> list[ast.stmt]:
        """Whole statements, one of which holds this line of `code`. None at all without proof."""
        outermost = self._module.by_qualname.get(code.co_qualname.partition(".<locals>")[0], ())
        function = next((outer for outer in outermost if code in nested_in(outer)), None)
        if function and function.co_flags & CO_OPTIMIZED and (body := self._function(function)):
            return body
        if not self._is_the_module():
            return []
        first = max((start for start in self._definitions() if start <= line), default=1)
        end = min((start for start in self._definitions() if start > line), default=len(self._lines) + 1)
        return self._parse(first, end - 1)

    def indentation(self, line: int) -> int:
        text = self._lines[line - 1]
        return len(text) - len(text.lstrip())

    def _compiles_to_the_module(self) -> bool:
        return self._compile("\n".join(self._lines)) == self._module.code

    def _find_definitions(self) -> list[int]:
        """Where the module's own functions and classes start. There, the file can be cut."""
        children = (child for child in self._module.code.co_consts if isinstance(child, CodeType))
        starts = (child.co_firstlineno for child in children if child.co_name.isidentifier())
        return [start for start in starts if self._lines[start - 1].startswith(_DEFINITIONS)]

    def _read_function(self, code: CodeType) -> list[ast.stmt]:
        """The function's body, if it gives `code`. Its decorators and defaults belong to other code."""
        *classes, name = code.co_qualname.split(".")
        with suppress(SyntaxError, IndexError):
            statements = self._read_lines(code.co_firstlineno, self._last_line(code))
            function = statements[0]
            if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef) and function.name == name:
                for class_name in reversed(classes):
                    wrapper: Any = ast.parse(f"class {class_name}: pass").body[0]
                    wrapper.body, statements = statements, [wrapper]
                # A call on an imported name is compiled differently from other calls.
                used = {name for inner in nested_in(code) for name in _names_in(inner)} & self._imported()
                tree = ast.parse("".join(f"import {name}\n" for name in used))
                tree.body += statements
                if code in nested_in(self._compile(tree)):
                    return function.body
        return []

    def _last_line(self, function: CodeType) -> int:
        """A guess: the last line with an instruction, and those after it that only finish the function."""
        last = max(map(last_line, nested_in(function)))
        depth = self.indentation(function.co_firstlineno)
        while last < len(self._lines) and (
            self.indentation(last + 1) > depth or self._lines[last].lstrip()[:1] in ("", "#", ")", "]", "}")
        ):
            last += 1
        return last

    def _read_lines(self, first: int, last: int) -> list[ast.stmt]:
        """With the line and column numbers that they have in the file."""
        text = "\n".join(self._lines[first - 1 : last]) + "\n"
        is_indented = self._lines[first - 1].startswith((" ", "\t")) and first > 1
        opening = "\n" * (first - 2) + "if 1:\n" if is_indented else "\n" * (first - 1)
        with quiet_compiler():
            body: Any = ast.parse(opening + text, UNNAMED).body
        return list(body[0].body if is_indented else body)

    def _compile(self, source: str | ast.Module) -> CodeType:
        flags = self._module.code.co_flags & __future__.annotations.compiler_flag
        with quiet_compiler():
            code: CodeType = compile(source, UNNAMED, "exec", flags, dont_inherit=True)
        return code

    def _find_imported(self) -> set[str]:
        """With `super`, whose calls are also compiled differently if the module's top level names it."""
        code = self._module.code
        return set(imported_names(code)) | {"super"}.intersection(code.co_names)


def _names_in(code: CodeType) -> tuple[str, ...]:
    return code.co_names + code.co_varnames + code.co_cellvars
