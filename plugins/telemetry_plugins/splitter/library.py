"""Errors that a public library makes out of sight: in compiled code, or far from where they are raised."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Iterator
from functools import cache

from telemetry_core.event import ExceptionInfo, Site

from .binaries import binaries_of, opening_of
from .statements import bytecode
from .statements.bytecode import has_a_raise
from .statements.cython import is_public_cython
from .statements.definitions import assigned_to, definitions_of, helpers_of, set_by_methods
from .statements.expressions import Call, Expression, Scope, Value, as_call, calls_in, name_of
from .statements.texts import Reader, Wording
from .template import HOLE, Template, count_words
from .trust import Module, Origin, Trust, loaded_from, namespace_of

RAISE_WHAT_THEY_HOLD = ("result", "throw")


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


def library_behind(site: Site, failing: Expression | None, wording: Wording, trust: Trust) -> Library | None:
    """None where private code has raised the error, or may have made it."""
    frame = site.frames[-1]
    origin = trust.origin(frame.module)
    if origin in (Origin.APP, Origin.PRIVATE):
        call = failing and as_call(failing)
        if failing is None or bytecode.made_by_python(frame.code, frame.offset):
            return None
        if call and call.name in RAISE_WHAT_THEY_HOLD:
            return None
    elif origin is None and not _is_a_librarys(site.cls, trust):
        return None
    return Library(site, failing, wording, trust)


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
        helpers = [] if scope.module.is_public else helpers_of(scope, call)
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
