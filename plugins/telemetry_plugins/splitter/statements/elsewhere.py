"""The wording of a public library's exception whose stack does not show where it was made.

A validator may raise an error that it has collected, and a template engine may rewrite the stack. What is
read then is each statement of the library that makes an exception of that class.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..template import Template
from ..trust import Module, Trust, loaded_from, namespace_of
from .bytecode import has_a_raise
from .expressions import Call, Scope, as_call, calls_in, name_of
from .texts import Reader

_MAX_MODULES = 12
_MAX_CALLS = 100


def made_anywhere(cls: type[BaseException], trust: Trust) -> tuple[Template, ...]:
    """What the library gives to the class as its first argument. The shortest stands first."""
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
