"""What an exception's class makes of its arguments, in its `__init__` and `__str__` methods."""

from __future__ import annotations

from collections.abc import Iterator
from types import CodeType, FunctionType

from telemetry_core.event import module_name

from ..trust import Module, Trust
from .expressions import Call, Scope, Value

_MAX_CALLS = 4


class Instance:
    """An exception as `call` makes it. Without a call, its parameters are unknown."""

    def __init__(self, cls: type[BaseException], call: Call | None, trust: Trust) -> None:
        self.cls = cls
        self._trust = trust
        self._attributes: dict[str, list[Value]] = {}
        self.calls = [call] if call else []
        """The call that makes it, and then each one that hands a message on to a base class."""
        self.shown: list[Value] = [value for last in self._initialise() for value in last.arguments[:1]]
        """What `str()` can give."""
        self.shown_by: Module | None = None
        """Where its `__str__` is written, if not in C."""
        for function in reversed(self._methods("__str__")):
            if (scope := self._scope(function, None)) is not None:
                scope.instance = self._attributes | {"__str__": self.shown}
                self.shown, self.shown_by = [scope.returned()], scope.module

    def parameters(self) -> tuple[str, ...] | None:
        """Those after `self`, of the `__init__` that decides what the app's arguments are for.

        That is a public library's, or else one of the app's that only stores them.
        """
        methods = self._methods("__init__")
        for function in methods:
            module, code = self._trust.module(module_name(function.__globals__)), function.__code__
            only_stores = function is methods[0] and "__init__" not in code.co_names and not self.shown_by
            if only_stores or (module is not None and module.is_public):
                return code.co_varnames[1 : code.co_argcount]
        return None

    def _initialise(self) -> list[Call]:
        """Follow the `__init__` methods. Returns the calls whose arguments may become `args`."""
        latest = self.calls.copy()
        for function in self._methods("__init__", "__post_init__"):
            tied = [self._scope(function, each) for each in latest] or [self._scope(function, None)]
            scopes = list(filter(None, tied))
            for scope in scopes:
                self._note_attributes(scope)
            handed_on = [found for scope in scopes for found in scope.calls() if found.name == "__init__"]
            if scopes and not handed_on:
                break
            if scopes:
                latest = [found for found in handed_on if _may_be_followed(found)][:_MAX_CALLS]
                self.calls += latest
        return latest

    def _note_attributes(self, scope: Scope) -> None:
        for store in scope.sets_on_self():
            values = self._attributes.setdefault(store.op.arg, [])
            values.append(store.operand(1))
            if not scope.flow.always_runs(store.position):
                values.append(())  # so that it counts as a choice

    def _methods(self, *names: str) -> list[FunctionType]:
        found = (vars(base).get(name) for base in self.cls.__mro__ for name in names)
        return [function for function in found if isinstance(function, FunctionType)]

    def _scope(self, function: FunctionType, call: Call | None) -> Scope | None:
        if (twin := self._trust.twin(function.__code__, module_name(function.__globals__))) is None:
            return None
        scope = Scope(*twin, call, tuple(filter(None, map(self._trust.class_body, self.cls.__mro__))))
        scope.instance = self._attributes
        scope.defaults = dict(_defaults(function, scope))
        return scope


def _may_be_followed(call: Call) -> bool:
    """In private code, a step that only some instances take is chosen by data."""
    return call.is_public or call.site.scope.flow.always_runs(call.site.position)


def _defaults(function: FunctionType, scope: Scope) -> Iterator[tuple[str, Value]]:
    """Defaults such as `message="..."`, if the class's body spells them out."""
    code = scope.code
    names = code.co_varnames[: code.co_argcount]
    named = dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False))
    texts = {
        name: value for name, value in (named | (function.__kwdefaults__ or {})).items() if type(value) is str
    }
    if not texts:
        return
    bodies = scope.module.by_qualname.get(code.co_qualname.rpartition(".")[0], ())
    # Only the constants that were loaded just before the method's code: earlier ones are attributes.
    written = [constant for body in bodies for constant in _loaded_for(Scope(scope.module, body), code)]
    for name, value in texts.items():
        if value in written:
            yield name, scope.at(0).constant(written[written.index(value)])


def _loaded_for(body: Scope, method: CodeType) -> list[str]:
    texts: list[str] = []
    for kind, arg, *_ in body.flow.ops:
        if arg is method:
            return texts
        if kind == "store":
            texts = []
        elif kind == "const":
            texts += [item for item in (arg if type(arg) is tuple else (arg,)) if type(item) is str]
    return []
