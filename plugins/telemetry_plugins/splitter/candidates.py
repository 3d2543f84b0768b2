"""The templates that a failing statement, a log call or an exception class can produce."""

from __future__ import annotations

from collections.abc import Iterator
from types import FunctionType
from typing import NamedTuple

from telemetry_core.event import module_name

from .bytecode import UNDERSTOOD
from .expressions import Expression, Scope, Value, as_call, leading_items, literals, name_of
from .names import is_message_name, is_secret_name
from .phrases import phrases_in
from .sources import entries, keywords_of, sources, written_in
from .template import Template, as_formats
from .texts import Reader
from .trust import Module, Trust

_MAX_CANDIDATES = 300


class Texts(NamedTuple):
    """What a statement passes to an exception."""

    every: list[Template]
    inline: list[Template]


def raised_by(statement: Expression) -> Texts:
    """For `raise X(...)`, and for a call such as `warnings.warn(...)` that raises what it is given."""
    kind, count = statement.op[:2]
    if kind == "raise":
        return _arguments_of(tuple(e for operand in statement.operands(count) for e in operand))
    call = as_call(statement)
    values = [*call.arguments, *keywords_of(call).values()] if call else []
    made = [_arguments_of(value) for value in values]  # as in `log.error(X(...))`
    direct = Reader().messages(values[0]) if values else []
    return Texts(
        direct + [t for texts in made for t in texts.every], [t for texts in made for t in texts.inline]
    )


def logged_by(statement: Expression, *, formatted_later: bool) -> list[Template]:
    """`formatted_later` is for other loggers, which fill in their arguments themselves."""
    found = [t for value in _logged(statement, formatted_later)[:1] for t in Reader().messages(value)]
    return as_formats(found) if formatted_later else found


def phrases_logged_by(statement: Expression, *, formatted_later: bool) -> list[Template]:
    """The message itself may be one, after an adapter or a filter has put something in front of it."""
    own = [t for t in logged_by(statement, formatted_later=formatted_later) if t.is_phrase]
    return own or phrases_in(_logged(statement, formatted_later))


def phrases_raised_by(statement: Expression | None, cls: type[BaseException], trust: Trust) -> list[Template]:
    values = [value for _, _, kept in _methods(cls, trust) for value in kept]
    if statement is not None and statement.op.kind == "raise" and statement.op.arg:
        raised = sources(statement.operand(statement.op.arg - 1))
        values += [value for e, _, _ in raised if (call := as_call(e)) for value in written_in(call)]
    return phrases_in(values)


def names_in(statement: Expression) -> frozenset[str]:
    """The field keys, and the name as first argument, that a call spells out."""
    if (call := as_call(statement)) is None:
        return frozenset()
    keys = [key for value in keywords_of(call).values() for key, _ in entries(value)]  # as in `extra={...}`
    first = sources(call.arguments[0] if call.arguments else keywords_of(call).get("name", ()))
    certain = tuple(expression for expression, _, doubtful in first if not doubtful)
    return frozenset((*keywords_of(call), *keys, *literals(certain)))


def names_a_logger(module: Module, name: str) -> bool:
    """Whether the module has `getLogger("name")`."""
    codes = (code for found in module.by_qualname.values() for code in found if name in code.co_consts)
    scopes = (Scope(module, code) for code in codes if UNDERSTOOD and not module.edited)
    calls = (call for scope in scopes for call in scope.calls())
    return any(
        name in literals(c.arguments[0]) for c in calls if c.arguments and c.name.lower().endswith("logger")
    )


def operands_of(statement: Expression) -> frozenset[str]:
    """The names, or the operator, that the instruction itself carries."""
    if (call := as_call(statement)) is not None:
        return frozenset((call.name, *keywords_of(call)))
    kind, arg = statement.op[:2]
    return frozenset([arg] if kind != "const" and isinstance(arg, str) else [])


def callee_of(statement: Expression) -> frozenset[str]:
    return frozenset([call.name] if (call := as_call(statement)) else ())


def keys_of(statement: Expression) -> frozenset[str]:
    """The literal key of `mapping["key"]` or `mapping.pop("key")`."""
    if (call := as_call(statement)) is not None:
        return frozenset(literals(call.arguments[0]) if call.name == "pop" and call.arguments else ())
    return frozenset(literals(statement.operand(0)) if statement.op[:2] == ("binary", "[]") else ())


def wrapped_by_class(cls: type[BaseException], raised: Texts, trust: Trust) -> list[Template]:
    """`raised` with all that the class's `__init__` and `__str__` can make of it, or say instead."""
    found = [*raised.every, *_class_texts(_bodies(cls, trust))]
    for function, module, kept in _methods(cls, trust):
        found += _defaults(function, module)
        wrappers = [template for value in kept for template in Reader().messages(value)]
        found += wrappers + _filled(wrappers, found, raised.inline)
        del found[_MAX_CANDIDATES:]
    return found


def _bodies(cls: type[BaseException], trust: Trust) -> tuple[tuple[Module, str], ...]:
    return tuple(filter(None, map(trust.class_body, cls.__mro__)))


def _methods(cls: type[BaseException], trust: Trust) -> Iterator[tuple[FunctionType, Module, list[Value]]]:
    """The trusted methods that make the class's message, in the order in which they wrap it."""
    classes = _bodies(cls, trust)
    for method in ("__init__", "__post_init__", "__str__"):
        for base in cls.__mro__[:: -1 if method == "__str__" else 1]:
            function = vars(base).get(method)
            if not isinstance(function, FunctionType):
                continue
            twin = trust.twin(function.__code__, module_name(function.__globals__))
            if twin is not None:
                scope = Scope(*twin, classes=classes)
                kept = [scope.returned()] if method == "__str__" else list(_kept_by_init(scope))
                yield function, twin[0], kept


def _logged(statement: Expression, formatted_later: bool) -> list[Value]:
    """The message of a log call, and then what is to be formatted into it."""
    if (call := as_call(statement)) is None:
        return []
    if not formatted_later:
        return call.arguments[:1]
    return call.arguments[call.name == "log" :] or [keywords_of(call).get("msg", ())]


def _arguments_of(exception: Value, *, nested: bool = True) -> Texts:
    reader, texts = Reader(), Texts([], [])
    for expression, inline, _ in sources(exception):
        if (call := as_call(expression)) is not None:
            texts.every.extend(reader.given_to(call))
            for value in written_in(call):
                if nested and len(value) == 1 and value[0].op.kind == "sequence":  # a group's members
                    members = tuple(e for item in leading_items(value) for e in item)
                    texts.every.extend(_arguments_of(members, nested=False).every)
                texts.inline.extend(reader.spelled_out(value) if inline else ())
    return texts


def _filled(wrappers: list[Template], messages: list[Template], inline: list[Template]) -> list[Template]:
    """A hole that is named like a message takes one. Any other takes only a phrase from the `raise`."""
    phrases = [template for template in inline if template.words >= 2]
    return [
        wrapper.fill(index, inner)
        for wrapper in wrappers
        for index, name in enumerate(wrapper.holes)
        if not is_secret_name(name)
        for inner in (messages if is_message_name(name) else phrases)
    ]


def _kept_by_init(scope: Scope) -> Iterator[Value]:
    """What an `__init__` passes to its base class, or stores as the message."""
    for index, op in enumerate(scope.flow.ops):
        expression = Expression(scope, index)
        if (
            op.kind == "set attribute"
            and is_message_name(op.arg)
            and name_of(expression.operand(0)) == "self"
        ):
            yield from (expression.operand(1), *leading_items(expression.operand(1))[:1])
        elif (call := as_call(expression)) is not None and call.name == "__init__":
            yield from (*call.arguments, *keywords_of(call).values())


def _class_texts(classes: tuple[tuple[Module, str], ...]) -> Iterator[Template]:
    """Class attributes such as `message = "..."`."""
    for module, name in classes:
        for code in () if module.edited else module.by_qualname[name]:
            for attribute in filter(is_message_name, code.co_names):
                yield from Reader().messages(Scope(module, code).assigned(attribute))


def _defaults(function: FunctionType, module: Module) -> list[Template]:
    """Defaults such as `message="..."`, if the class's body has them as literals."""
    code = function.__code__
    named = dict(
        zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
    )
    bodies = () if module.edited else module.by_qualname.get(code.co_qualname.rpartition(".")[0], ())
    constants = [c for body in bodies for c in body.co_consts for c in (c if type(c) is tuple else (c,))]
    return [
        Template.text(value)
        for name, value in (named | (function.__kwdefaults__ or {})).items()
        if is_message_name(name)
        and type(value) is str
        and any(type(c) is str and c == value for c in constants)
    ]
