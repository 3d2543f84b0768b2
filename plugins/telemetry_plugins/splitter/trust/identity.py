"""Trust by identity: is this really that module's code, and is this text really what ran?

`exec` can give any code any file name and any globals. So a frame is trusted only if its code equals
one that the module's loader gives, and from then on only the loader's copy is read.

A loader may give bytecode that is older than the file. So text counts only if it compiles to the code that
ran. A function is compiled on its own, which spares us the rest of a large file.
"""

from __future__ import annotations
import __future__

import ast
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import decode_source
from inspect import CO_OPTIMIZED
from itertools import chain
from types import CodeType
from typing import Any, NamedTuple

from telemetry_core.config import Config
from telemetry_core.event import Frame
from telemetry_plugins._support import (
    UNNAMED,
    code_of,
    exists,
    imported_names,
    is_untouched,
    last_line,
    nested_in,
    original_of,
    quiet_compiler,
)

from .compiled import holds_name, is_embedded
from .files import extension_modules, loaded_from, namespace_of, tolerating
from .origins import Origin, Origins, is_as_shipped, public_release

HEAP_TYPE = 1 << 9  # the flag of a class that was made at run time


class Module:
    """A trusted module, as its loader gives it."""

    def __init__(
        self, spec: ModuleSpec, code: CodeType, origin: Origin, trust: Trust, original: bytes | None
    ) -> None:
        self.original = original
        """The source that `code` comes from, if the file has been touched since."""
        self.name = spec.name
        self.spec = spec
        self.code = code
        self.origin = origin
        self.is_public = origin is Origin.PUBLIC
        self._trust = trust
        self.by_qualname: dict[str, list[CodeType]] = {}
        for inner in nested_in(code):
            self.by_qualname.setdefault(inner.co_qualname, []).append(inner)

    def codes(self) -> Iterator[CodeType]:
        """Its own body, and that of each function and class in it."""
        return chain.from_iterable(self.by_qualname.values())

    def imported(self, name: str, level: int) -> Module | None:
        """The module that an import statement of this one names, if it is of the same package or app."""
        if level:
            package = (self.spec.parent or "").rsplit(".", level - 1)[0]
            name = f"{package}.{name}" if name else package
        same_package = name.partition(".")[0] == self.name.partition(".")[0]
        in_app = self.origin is Origin.APP and self._trust.origin(name) is Origin.APP
        return self._trust.module(name) if same_package or in_app else None


class Place(NamedTuple):
    """A trusted frame."""

    module: Module
    code: CodeType
    offset: int


class Trust:
    def __init__(self, config: Config, main: Mapping[str, object]) -> None:
        self._origins = Origins(config, main)
        self.place = lru_cache(maxsize=4096)(self._place)
        self.class_name = lru_cache(maxsize=1024)(self._class_name)
        self.module = lru_cache(maxsize=256)(self._load)
        self.origin = lru_cache(maxsize=1024)(self._origin_of)
        self.release = lru_cache(maxsize=1024)(self._release)
        self.declared_releases = cache(self._origins.declared_releases)
        self.spec = self._origins.spec

    def _place(self, frame: Frame) -> Place | None:
        found = self.twin(frame.code, frame.module)
        return found and Place(*found, frame.offset)

    def twin(self, code: CodeType, module_name: str) -> tuple[Module, CodeType] | None:
        """The loader's copy of `code`, if it is the code of the trusted module that it claims."""
        module = self.module(module_name)
        if module is not None:
            for twin in module.by_qualname.get(code.co_qualname, ()):
                if twin == code:
                    return module, twin
        return None

    def _class_name(self, cls: type) -> str | None:
        """The class's dotted name, if trusted code defines it under that name."""
        if cls.__module__ == "builtins":  # anything can be put into that module
            return cls.__name__ if cls is ExceptionGroup or not cls.__flags__ & HEAP_TYPE else None
        # `runpy` can put any text into `__module__`, so that only selects the module whose name leaves.
        spec = self.spec(cls.__module__) if type(cls.__module__) is str else None
        if spec and (self.class_body(cls) is not None or self._is_embedded(cls)):
            return f"{spec.name}.{cls.__qualname__}"
        # Any other class must be offered by a trusted extension module.
        offering = (name for name, variables in extension_modules() if variables.get(cls.__qualname__) is cls)
        if not any(map(self.origin, offering)):
            return None
        is_trusted = spec and namespace_of(cls.__module__) and self.origin(cls.__module__)
        return f"{spec.name}.{cls.__qualname__}" if spec and is_trusted else cls.__qualname__

    def class_body(self, cls: type) -> tuple[Module, str] | None:
        """The trusted module whose source has the class statement, and the class's name there."""
        module = self.module(cls.__module__) if type(cls.__module__) is str else None
        if module is None or not _is_bound_to_its_name(cls):
            return None
        name = cls.__qualname__
        if name in module.by_qualname:
            return module, name
        # A package may present the classes of its private modules as its own, as httpx does.
        for module_name in sorted(loaded_from(module.name.partition(".")[0])):
            if namespace_of(module_name).get(name) is cls:
                module = self.module(module_name)
                if module is not None and name in module.by_qualname:
                    return module, name
        return None

    def embedded(self, name: str) -> ModuleSpec | None:
        """The spec of a trusted module that Nuitka has put into the executable."""
        spec = self.spec(name)
        return spec if spec and is_embedded(spec) and self.origin(name) else None

    def _is_embedded(self, cls: type) -> bool:
        in_program = type(cls.__module__) is str and self.embedded(cls.__module__) is not None
        return in_program and _is_bound_to_its_name(cls) and holds_name(cls.__qualname__)

    def _origin_of(self, name: str) -> Origin | None:
        spec = self.spec(name)
        if spec is None or (origin := self._origins.owner(spec)) is None:
            return None
        return origin if origin is Origin.PUBLIC or is_as_shipped(spec) else None

    def is_from_a_changed_file(self, frame: Frame) -> bool:
        """Whether the frame claims a file of the app, or of a private dependency, that is new or changed."""
        spec = self.spec(frame.module)
        path = (spec and spec.origin) or ""
        if spec is None or os.path.normpath(path) != os.path.normpath(frame.code.co_filename):
            return False
        is_deleted = isinstance(spec.loader, SourceFileLoader) and not exists(path)
        is_ours = self._origins.owner(spec) in (Origin.APP, Origin.PRIVATE)
        return is_ours and (is_deleted or not is_untouched(path))

    def _release(self, name: str) -> tuple[str, str] | None:
        """The name and version of the public distribution that a module came with."""
        spec = self.spec(name)
        return public_release(spec) if spec and self.origin(name) is Origin.PUBLIC else None

    def _load(self, name: str) -> Module | None:
        spec = self.spec(name)
        if spec is None or (origin := self._origins.owner(spec)) is None:
            return None
        path, original = spec.origin or "", None
        if origin is not Origin.PUBLIC and not is_untouched(path):
            if path.endswith(".py"):
                original = original_of(path)  # what was imported before the change still equals it
            if original is None and not is_as_shipped(spec):
                return None
        with tolerating(Exception):
            if code := code_of(spec, original):
                return Module(spec, code, origin, self, original)
        return None


def _is_bound_to_its_name(cls: type) -> bool:
    """False for a class that was made at run time under the name of a real one."""
    scope: Any = namespace_of(cls.__module__)
    if not scope or "<locals>" in cls.__qualname__:
        return True
    *outer, last = cls.__qualname__.split(".")
    for name in outer:
        scope = getattr(scope.get(name), "__dict__", {})
    return scope.get(last) is cls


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
        self._is_the_module = cache(lambda: self._compile("\n".join(self._lines)) == module.code)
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
                names = (inner.co_names + inner.co_varnames + inner.co_cellvars for inner in nested_in(code))
                used = self._imported().intersection(chain.from_iterable(names))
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
