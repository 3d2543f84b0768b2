"""Errors that a public library makes out of sight: in compiled code, or far from where they are raised."""

from __future__ import annotations

import ast
import builtins
import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from itertools import islice

from telemetry_core.event import ExceptionInfo, Frame, Site

from .binaries.constants import opening_of
from .binaries.files import binaries_of
from .statements.bytecode import has_a_raise
from .statements.expressions import Call, Expression, Scope, Value, as_call, calls_in, name_of
from .statements.sources import assigned_to, definitions_of, helpers_of, set_by_methods
from .statements.texts import Reader, Wording
from .template import HOLE, Template, best_first, count_words, percent_template
from .trust import EXTENSIONS, Module, Origin, Trust, loaded_from, namespace_of, tolerating
from .trust.files import location_of
from .trust.libraries import PUBLIC


class Library:
    """The libraries that may have made the errors of one site. Nothing is read until it is needed."""

    def __init__(self, site: Site, failing: Expression | None, wording: Wording, trust: Trust) -> None:
        self._site, self._failing, self._trust = site, failing, trust
        self._binaries, self._written = cache(self._find_binaries), cache(self._find_written)
        self._is_explained = bool(wording.within)
        """Whether the stack shows the statement that gave the error its words."""

    def completed(self, text: str | None, info: ExceptionInfo) -> str | None:
        """`text`, unless it lacks the complaint, as `<*>: line <*> column <*>` does, and we find that."""
        has_words = text is not None and count_words(text) >= 2
        if has_words and (self._is_explained or _opens_with_words(text)):
            return text
        first = (info.args[0] if info.args else None) or info.raw_message
        for template in self._written():
            if template.fits(first):
                return template.render()
        opening = opening_of(info.raw_message, self._binaries())
        return opening if opening and (not has_words or _opens_with_words(opening)) else text

    def _find_binaries(self) -> tuple[str, ...]:
        if self._failing is None and not is_public_cython(self._site.frames[-1], self._trust):
            return ()
        suspects = [self._site.cls.__module__, self._site.frames[-1].module]
        if self._failing is not None and self._failing.op.kind != "raise":
            suspects += _imports_behind(self._failing)
        return binaries_of((name for name in suspects if type(name) is str), self._trust)

    def _find_written(self) -> tuple[Template, ...]:
        if self._is_explained or (self._failing and any(map(as_call, self._failing.raised()))):
            return ()
        if not _is_a_librarys(self._site.cls, self._trust):
            return ()
        return _made_anywhere(self._site.cls, self._trust)


def may_be_a_librarys(site: Site, trust: Trust, *, is_made_in_c: bool) -> bool:
    """False where private code has raised the error, or may have made it."""
    origin = trust.origin(site.frames[-1].module)
    if origin in (Origin.APP, Origin.PRIVATE):
        return is_made_in_c
    return origin is Origin.PUBLIC or _is_a_librarys(site.cls, trust)


def _is_a_librarys(cls: type[BaseException], trust: Trust) -> bool:
    body = trust.class_body(cls)
    return bool(body and body[0].is_public and body[0].name.partition(".")[0] not in sys.stdlib_module_names)


def _opens_with_words(text: str | None) -> bool:
    return text is not None and count_words(text.partition(HOLE)[0]) > 0


_MAX_MODULES = 12
_MAX_CALLS = 100


def _made_anywhere(cls: type[BaseException], trust: Trust) -> tuple[Template, ...]:
    """What any statement of the library gives to the class as its first argument, the shortest first.

    A validator may raise an error that it has collected, and a template engine may rewrite the stack.
    """
    names = sorted(loaded_from(cls.__module__.partition(".")[0]))
    users = [name for name in names if namespace_of(name).get(cls.__name__) is cls][:_MAX_MODULES]
    modules = [module for module in map(trust.module, users) if module and module.is_public]
    calls = [call for module in modules for call in _makers(module, cls.__name__)][:_MAX_CALLS]
    found = {t for call in calls for t in Reader().messages(call.arguments[0], direct=False) if t.words >= 2}
    return tuple(sorted(found, key=lambda template: (template.weight, template)))


def _makers(module: Module, name: str) -> Iterator[Call]:
    """Calls of the class or of a variable that may hold it, and of helpers that hand it a parameter."""
    calls = [*_calls_of(name, module), *filter(_is_variable, _raised_calls(module))]
    helpers = set()
    for call in calls:
        if call.arguments:
            yield call
            if call.site.scope.takes(name_of(call.arguments[0]) or "?"):
                helpers.add(call.site.scope.code.co_name)
    for helper in sorted(helpers):
        yield from (call for call in _calls_of(helper, module) if call.arguments)


def _calls_of(name: str, module: Module) -> Iterator[Call]:
    return (call for call in calls_in(module, name) if call.name == name)


def _raised_calls(module: Module) -> Iterator[Call]:
    for code in filter(has_a_raise, module.codes()):
        for statement in Scope(module, code).find("raise"):
            yield from filter(None, map(as_call, statement.raised()))


def _is_variable(call: Call) -> bool:
    return name_of(call.receiver) == "self" or any(callee.op.kind == "load" for callee in call.callee)


_MAX_STEPS = 60


def _imports_behind(statement: Expression) -> list[str]:
    """`numpy` for `np.zeros(3).reshape(2)`, and for `a + b` if that is how `a` was made.

    The answer only says in which binaries to look. It admits no text, so any variable may be followed.
    """
    modules, waiting = [], [statement]
    for expression in waiting:
        if expression.op.kind == "import name":
            modules += [] if expression.operand(1)[0].op.arg else [expression.op.arg]
        elif len(waiting) < _MAX_STEPS:
            waiting += [e for value in _starts(expression) for e in value if e not in waiting]
    return modules


def _starts(expression: Expression) -> list[Value]:
    scope, (kind, arg) = expression.scope, expression.op[:2]
    if (call := as_call(expression)) is not None:
        helpers = [] if scope.module.is_public else helpers_of(call)
        is_built_in = name_of(call.callee) in vars(builtins)  # as in `float(array)`
        return [helper.returned() for helper in helpers] or (call.arguments if is_built_in else [call.callee])
    if kind == "binary":
        return [expression.operand(1)] if arg == "[]" else expression.operands(2)
    if kind in ("attribute", "import from"):
        return [expression.operand(0), *set_by_methods(expression)]
    if kind == "load" and arg in scope.code.co_varnames + scope.code.co_cellvars:
        return expression.may_hold()
    if kind in ("load", "global"):
        return [assigned_to(*place) for place in ((scope.module, arg), *definitions_of(expression))]
    # A test for truth, an unpacking or an assignment to an item.
    return [expression.operand(1 if expression.op.effect == -3 else 0)] if kind in ("other", "unpack") else []


# The `raise` statements of Cython code, where a public library ships their source. Cython compresses its
# constants, so they cannot be found in the binary. But its frames name a file and a line.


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
    if (match := _RAISE.match(_cython_statement(frame))) is None:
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


def _cython_statement(frame: Frame) -> str:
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
