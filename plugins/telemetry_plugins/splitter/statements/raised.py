"""The wording of an exception: what a statement gives to its class, and what the class makes of that."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice, pairwise, product
from types import CodeType, FunctionType
from typing import Any

from telemetry_core.event import module_name

from ..template import Template, best_first, percent_template
from ..trust import Origin, Trust
from .expressions import (
    Call,
    Expression,
    Scope,
    Value,
    as_call,
    assigned_here,
    body_of,
    leading_items,
    literal,
    name_of,
)
from .sources import entries, helpers_of, is_secret_name, keywords_of, only_source, sources
from .texts import Reader, Wording, named_hole

_MAX_CALLS = 8
_HANDS_ON = frozenset({"__init__", "__post_init__"})
_MAX_PAIRS = 16
_MESSAGE = re.compile(
    r"message|msg|complaint|detail|description|explanation|faultString|hint|problem|reason"
    r"|^(?:errors?|text|title|what|why)$"
)


def raised_by(statement: Expression | None, cls: type[BaseException], trust: Trust) -> Wording:
    """For the statement at which an exception's traceback ends."""
    if statement is not None and (exception := statement.raised()):
        return made_by(exception, cls, trust)
    call = statement and as_call(statement)
    if call and call.arguments and issubclass(cls, SystemExit | Warning):  # sys.exit(), warnings.warn()
        call = call._replace(arguments=call.arguments[:1], keywords={})
        return _made_in_public([call], cls, trust) if call.is_public else _made_in_private(call, cls, trust)
    return made_by(call.arguments[0] if call and call.arguments and call.name == "throw" else (), cls, trust)


def linked_by(statement: Expression, member: int | None) -> Value:
    """The cause that a `raise ... from` makes or, with an index, that member of the group that it makes."""
    if member is None:
        return statement.operand(0) if statement.op[:2] == ("raise", 2) else ()
    group = only_source(statement.raised())
    call = group and as_call(group)
    members = leading_items(call.arguments[1]) if call and len(call.arguments) > 1 else []
    return members[member] if member < len(members) else ()


def key_of(statement: Expression) -> str | None:
    """The literal key of `mapping["key"]` or `mapping.pop("key")`, if it is an identifier."""
    key = None
    if statement.op[:2] == ("binary", "[]"):
        key = literal(statement.operand(0))
    elif (call := as_call(statement)) and call.name == "pop" and call.arguments:
        key = literal(call.arguments[0])
    return key if key and key.isidentifier() else None


def callee_at(code: CodeType, offset: int) -> str:
    """The name by which a statement calls a class. Empty for `type(error)(...)` and the like.

    The code need not be trusted, since nothing that it says will leave.
    """
    unknown: Any = None
    scope = Scope(unknown, code)
    call = as_call(scope.at(scope.flow.at(offset)))
    if call is None or len(call.callee) != 1 or call.is_spread:
        return ""
    spellings = (name_of((callee,)) for callee in (*call.callee, *assigned_here(call.callee[0])))
    return "" if any(name.endswith(("()", "__class__")) for name in spellings) else call.name


def made_by(exception: Value, cls: type[BaseException], trust: Trust) -> Wording:
    """For an expression that gives the exception."""
    found = (as_call(source.expression) for source in sources(exception, as_message=False))
    calls = [call for call in found if call and not helpers_of(call)]
    if exception and exception[0].scope.module.is_public and all(call.is_public for call in calls):
        return _made_in_public(calls[:_MAX_CALLS], cls, trust)
    wording = _made_in_private(calls[0] if len(calls) == 1 else None, cls, trust)
    return wording if calls or wording.whole else Wording(names=_names([exception]))


def _made_in_public(calls: list[Call], cls: type[BaseException], trust: Trust) -> Wording:
    reader = Reader()
    instances = [Instance(cls, call, trust) for call in calls] or [Instance(cls, None, trust)]
    given = [t for instance in instances for call in instance.calls for t in _given_by(call, reader)]
    shown = [t for instance in instances for value in instance.shown for t in reader.messages(value)]
    return Wording(best_first(shown + given), best_first(t for t in given if t.words >= 2), is_public=True)


def _given_by(call: Call, reader: Reader) -> list[Template]:
    """A public class may use an argument as a format, or show two of them one after the other."""
    each = [_texts([value], reader) for value in _arguments(call)]
    texts = [template for found in each for template in found]
    if len(each) > 1 and call.is_public:
        texts += [percent_template(template.literals[0]) for template in texts if not template.holes]
        phrases = filter(None, ([t for t in found if t.words >= 2] for found in each))
        pairs = (pair for two in pairwise(phrases) for pair in product(*two))
        gap = Template.hole()
        texts += (Template.join([first, gap, second, gap]) for first, second in islice(pairs, _MAX_PAIRS))
    return [template for template in texts if template.is_text]


def _made_in_private(call: Call | None, cls: type[BaseException], trust: Trust) -> Wording:
    """Private code gives at most one text: that of `__str__`, or else the message that it hands on."""
    reader, instance = Reader(), Instance(cls, call, trust)
    shown = [(value[0].scope, t) for value in instance.shown for t in reader.messages(value)]
    for scope, template in shown:
        if template.is_text and scope.code.co_name == "__str__" and not scope.module.is_public:
            return Wording((template,))
    public = [template for scope, template in shown if template.is_text and scope.module.is_public]
    public += [t for each in instance.calls if each.is_public for t in _texts(_arguments(each), reader)]
    for each, value in _message_arguments(instance, is_framed=bool(shown)):
        if texts := _texts([value], reader):
            # Another callee may be a helper, which has put the literal into a text of its own.
            is_the_class = each.name in (cls.__name__, "__init__")
            return Wording((*best_first(public), *texts), tuple(texts) if is_the_class else ())
    return Wording(best_first(public), names=_names(_arguments(call)) if call else ())


def _message_arguments(instance: Instance, *, is_framed: bool) -> Iterator[tuple[Call, Value]]:
    """The arguments in private code that are the message. A URL or a command beside it is not."""
    calls = [call for call in instance.calls if not call.is_public]
    if not calls:
        return
    first, last = calls[0], calls[-1]
    parameters, shown_by = instance.parameters(), instance.shown_by
    if shown_by is Origin.PUBLIC:  # as HTTPException(status, detail)
        given = _arguments(last)
    elif shown_by is None or last.name == "__init__":
        after_errno = last.arguments[1:2] if issubclass(instance.cls, OSError) else []
        given = after_errno or _arguments(last)[:1]
    else:
        given = []
    if parameters is not None or shown_by is Origin.PUBLIC:
        given = [value for value in given if value in _taken_as_a_message(last, parameters or ())]
    yield from ((last, value) for value in given)
    # As ApiError(404, "..."), shown as "{status}: {text}".
    is_shown_privately = shown_by in (Origin.APP, Origin.PRIVATE)
    if is_framed and len(_arguments(first)) == 1 and (first is not last or is_shown_privately):
        yield first, _arguments(first)[0]


def _taken_as_a_message(call: Call, parameters: tuple[str, ...]) -> list[Value]:
    """A library's class may show a statement or a command too. Its parameters' names tell which is which."""
    named = [*zip(parameters, call.arguments, strict=False), *keywords_of(call).items()]
    unnamed = [value for value in call.arguments[len(parameters) :] if value in _arguments(call)]
    return [*(value for name, value in named if _names_a_message(name)), *unnamed[:1]]


def _names_a_message(name: str) -> bool:
    return _MESSAGE.search(name) is not None and not name.endswith("_id") and not is_secret_name(name)


def _arguments(call: Call) -> list[Value]:
    """Without numbers such as a status, and without what is passed as a secret."""
    given = [*call.arguments, *(value for key, value in keywords_of(call).items() if not is_secret_name(key))]
    return [value for value in given if literal(value) or any(e.op.kind != "const" for e in value)]


def texts_given_to(call: Call) -> list[Template]:
    """All that a class or a function could take as its message."""
    return _texts(_arguments(call), Reader())


def _texts(values: list[Value], reader: Reader) -> list[Template]:
    return [template for value in values for template in reader.messages(value) if template.is_text]


def _names(values: list[Value]) -> tuple[Template, ...]:
    templates = [next(iter(Reader().messages(value)), None) or named_hole(value) for value in values]
    # One with words of its own is not the message, or it would have been matched.
    return tuple(template for template in templates if any(template.holes) and not template.is_text)


_MAX_HANDED_ON = 4


class Instance:
    """What an exception's `__init__` and `__str__` make of `call`. Without one, its arguments are unknown."""

    def __init__(self, cls: type[BaseException], call: Call | None, trust: Trust) -> None:
        self.cls = cls
        self._trust = trust
        self._attributes: dict[str, list[Value]] = {}
        self.calls = [call] if call else []
        """The call that makes it, and then each one that hands a message on to a base class."""
        self.shown: list[Value] = [value for last in self._initialise() for value in last.arguments[:1]]
        """What `str()` can give."""
        self.shown_by: Origin | None = None
        """Whose its `__str__` is, unless that is written in C."""
        for function in reversed(self._methods("__str__")):
            if (scope := self._scope(function, None)) is not None:
                scope.instance = self._attributes | {"__str__": self.shown}
                self.shown, self.shown_by = [scope.returned()], scope.module.origin

    def parameters(self) -> tuple[str, ...] | None:
        """Those after `self`, of the `__init__` that decides what the app's arguments are for.

        That is a public library's, or else one of the app's that only stores them.
        """
        called = {"super"}
        for function in self._methods("__init__"):
            module, code = self._trust.module(module_name(function.__globals__)), function.__code__
            is_reached = not called.isdisjoint(("super", *code.co_qualname.split(".")[-2:-1]))
            only_stores = is_reached and _HANDS_ON.isdisjoint(code.co_names) and not self.shown_by
            if only_stores or (module is not None and module.is_public):
                return code.co_varnames[1 : code.co_argcount]
            if is_reached:
                called = set(code.co_names) if "__init__" in code.co_names else set()
        return None

    def _initialise(self) -> list[Call]:
        """Follow the `__init__` methods. Returns the calls whose arguments may become `args`."""
        latest = self.calls.copy()
        for function in self._methods("__init__", "__post_init__"):
            tied = [self._scope(function, each) for each in latest] or [self._scope(function, None)]
            scopes = list(filter(None, tied))
            if not scopes:
                continue
            for scope in scopes:
                self._note_attributes(scope)
            handed_on = [found for scope in scopes for found in scope.calls() if found.name == "__init__"]
            if not handed_on:
                break
            # In private code, a step that only some instances take is chosen by data.
            certain = [c for c in handed_on if c.is_public or c.site.scope.flow.always_runs(c.site.position)]
            latest = certain[:_MAX_HANDED_ON]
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
        scope.defaults = dict(_defaults(scope))
        return scope


def _defaults(method: Scope) -> Iterator[tuple[str, Value]]:
    """Those that the method's `def` statement spells out as a text, such as `message="..."`."""
    module, code = method.module, method.code
    names = code.co_varnames[: code.co_argcount]
    bodies = module.by_qualname.get(code.co_qualname.rpartition(".")[0], ())
    for made in (each for body in bodies for each in Scope(module, body).find("function")):
        if body_of((made,)) is code:
            by_position, by_keyword = map(made.operand, made.op.arg)
            last_ones = zip(names[::-1], leading_items(by_position)[::-1], strict=False)
            for name, value in (*last_ones, *entries(by_keyword)):
                source = only_source(value)
                if source and literal((source,)) is not None:
                    yield name, (source,)
