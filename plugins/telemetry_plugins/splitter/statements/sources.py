"""Follow a value back to where it was written. This is the rule for what may leave.

In private code, a value is followed only where it can be nothing else: through a local variable that one
assignment reaches, or a parameter of a frame on the stack, if that is used only as a message.

In public code, constants, branches and helpers are followed too. But a path that has taken such a step may
not go on into private code: a constant that the app hands to a library is still the app's.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from inspect import CO_GENERATOR, CO_OPTIMIZED
from typing import NamedTuple

from telemetry_plugins import _support

from ..trust import Module
from .bytecode import ENTRY
from .expressions import RECEIVERS, Call, Expression, Scope, Value, as_call, leading_items, literal, name_of

_MAX_STEPS = 200
_MAX_NESTING = 3
"""Of containers in containers. In a loop, one can seem to hold itself."""
_TRANSLATES = re.compile(r"_|u?n?gettext(_lazy)?")
LOGGING_METHODS = frozenset(
    {"critical", "debug", "error", "exception", "fatal", "info", "log", "warn", "warning"}
    | {"acritical", "adebug", "aerror", "aexception", "afatal", "ainfo", "alog", "awarn", "awarning"}
)
_ALSO_WITHHELD = re.compile(r"(?i)prompt|token|(^|_)dsn($|_)")
"""The log keeps a prompt, a tokenizer's text and a DSN's host, but such a literal is not to be sent."""


class Source(NamedTuple):
    expression: Expression
    is_direct: bool = True
    """Whether the way here has kept to the rule for private code."""


def sources(value: Value, *, direct: bool = True, as_message: bool = True, nesting: int = 0) -> list[Source]:
    """Where `value` may have been written. Without `as_message`, a variable may have other uses too."""
    found, seen = [], set[Source]()
    waiting = _allowed(value, direct) if nesting <= _MAX_NESTING else []
    while waiting and len(seen) < _MAX_STEPS:
        if (source := waiting.pop(0)) in seen:
            continue
        seen.add(source)
        expression = source.expression
        if (earlier := _only_origin(expression, as_message)) is not None:
            waiting += _allowed(earlier, source.is_direct)
        elif expression.scope.module.is_public and (origins := _any_origin(expression, nesting)):
            waiting += [further for origin in origins for further in _allowed(origin, direct=False)]
        else:
            found.append(source)
    return found


def only_source(value: Value) -> Expression | None:
    """Where an object was made, if there is no choice about it."""
    found = sources(value, as_message=False)
    return found[0].expression if len(found) == 1 and found[0].is_direct else None


def is_secret_name(name: str) -> bool:
    """A name may withhold a text. It never admits one."""
    return _support.is_secret_name(name) or _ALSO_WITHHELD.search(name) is not None


def _allowed(value: Value, direct: bool) -> list[Source]:
    direct = direct and len(value) == 1
    return [Source(expression, direct) for expression in value if direct or expression.scope.module.is_public]


def _only_origin(expression: Expression, as_message: bool) -> Value | None:
    """The steps that private code allows."""
    scope, (kind, name) = expression.scope, expression.op[:2]
    if kind == "load" and _is_plain_local(scope, name):
        # On a path with no assignment, a variable that is no parameter could not have been read.
        stores = [s for s in scope.flow.stores(expression.position, name) if s != ENTRY or scope.takes(name)]
        store, *others = stores or [ENTRY]
        if others or (as_message and not _is_only_a_message(expression, store)):
            return None
        if store == ENTRY:
            return scope.argument(name)
        value = scope.at(store).operand(0)
        return None if value and value[0].op.kind == "item" else value
    if scope.instance is not None and (own := _part_of_the_exception(expression)):
        values = scope.instance.get(own, ())
        return values[0] if len(values) == 1 and not is_secret_name(own) else None
    if (call := as_call(expression)) is None:
        return None
    if call.name == "with_traceback":
        return call.receiver
    if scope.module.is_public and call.name.endswith("ngettext"):  # the singular or the plural
        return tuple(form for forms in call.arguments[:2] for form in forms)
    return call.arguments[0] if call.arguments and _TRANSLATES.fullmatch(call.name) else None


def _is_plain_local(scope: Scope, name: str) -> bool:
    """Other code can reach a global, a variable that a closure shares, and whatever `locals()` shows."""
    code = scope.code
    is_shared = name in code.co_cellvars or name in code.co_freevars or "locals" in code.co_names
    return bool(code.co_flags & CO_OPTIMIZED) and not is_shared


def _is_only_a_message(variable: Expression, store: int) -> bool:
    """Whether the text that `store` put into the variable goes nowhere but into messages."""
    scope, name = variable.scope, variable.op.arg
    if is_secret_name(name):
        return False
    if store != ENTRY and any(len(value.users()) > 1 for value in scope.at(store).operand(0)):  # a = b = ...
        return False
    own = variable if scope.flow.has_columns else None  # without them, it stands for all uses on its line
    loads = (load for load in scope.find_named("load", name) if load != own)
    return all(_ends_in_a_message(load) for load in loads if store in scope.flow.stores(load.position, name))


def _ends_in_a_message(variable: Expression) -> bool:
    texts = [variable]  # with those that are made from it
    for text in texts:
        for user in text.users():
            if user.op.kind in ("format", "join") or user.op[:2] in (("binary", "+"), ("binary", "%")):
                if user not in texts:  # steps with the same position pass for one, which then uses itself
                    texts.append(user)
            elif not _takes_a_message(user, text):
                return False
    return True


def _takes_a_message(user: Expression, text: Expression) -> bool:
    in_an_exception = user.scope.instance is not None
    if (call := as_call(user)) is None:
        return user.op.kind == "set attribute" and in_an_exception and name_of(user.operand(0)) == "self"
    if call.name in LOGGING_METHODS or name_of(call.callee) == "sys.exit":
        return (text,) in call.arguments[: 1 + (call.name in ("log", "alog"))]
    is_raised = [later.op.kind for later in user.users()] == ["raise"]
    return is_raised or (call.name == "__init__" and in_an_exception)


def _part_of_the_exception(expression: Expression) -> str | None:
    """`name` for `self.name`, and `__str__` for `super().__str__()`."""
    if expression.op.kind == "attribute" and name_of(expression.operand(0)) == "self":
        return str(expression.op.arg)
    return "__str__" if (call := as_call(expression)) and call.name == "__str__" else None


def _any_origin(expression: Expression, nesting: int) -> list[Value]:
    """The further steps that public code allows."""
    scope, (kind, arg) = expression.scope, expression.op[:2]
    if kind == "load" and arg in scope.code.co_freevars:
        return scope.assigned_outside(arg)
    if kind == "load":
        return expression.may_hold()
    if scope.instance and (own := _part_of_the_exception(expression)) in scope.instance:
        return scope.instance[own] + _named(expression)
    if kind in ("global", "attribute", "import from"):
        return _named(expression)
    if (kind, arg) == ("binary", "[]"):
        return _looked_up(expression.operand(1), expression.operand(0), nesting + 1)
    if kind == "item":  # as in `message, code = describe(error)`
        number, distance = arg
        packed = _loosely(scope.at(expression.position - distance).operand(0), nesting + 1)
        return [item for e in packed for item in leading_items((e,))[number : number + 1]]
    if (call := as_call(expression)) is None:
        return []
    if helpers := [helper for helper in helpers_of(call) if not helper.code.co_flags & CO_GENERATOR]:
        return [helper.returned() for helper in helpers]
    is_look_up = call.name == "get" and call.arguments
    return _looked_up(call.receiver, call.arguments[0], nesting + 1) if is_look_up else []


def _loosely(value: Value, nesting: int = 0) -> list[Expression]:
    return [source.expression for source in sources(value, direct=False, nesting=nesting)]


def _named(expression: Expression) -> list[Value]:
    """What a global or an attribute holds."""
    kind, name = expression.op[:2]
    places = definitions_of(expression)
    constant = next(filter(None, (assigned_to(*place) for place in places)), ())
    if name_of(constant) == "property()":
        return [getter.returned() for getter in helpers_of(Call(expression, (expression,), [], {}))]
    if constant or kind != "attribute":
        return [constant]
    if name == "value" and places:  # of an enum's member
        return _named(expression.operand(0)[0])
    return set_by_methods(expression)


def _looked_up(mapping: Value, key: Value, nesting: int) -> list[Value]:
    """Only under a literal key. What data picks from a table is a fact about the data."""
    if not (wanted := literal(key)):
        return []
    found = [value for name, value in entries(mapping, nesting) if name == wanted]
    return found or [value for name, value in _class_tables(mapping) if name == wanted]


def _class_tables(mapping: Value) -> Iterator[tuple[str, Value]]:
    """`self.messages` is often merged at run time from a table such as `default_messages` in the class."""
    if len(mapping) == 1 and mapping[0].op.kind == "attribute" and name_of(mapping[0].operand(0)) == "self":
        for module, cls in mapping[0].scope.classes:
            for body in module.by_qualname.get(cls, ()) if module.is_public else ():
                tables = (name for name in body.co_names if name.endswith(f"_{mapping[0].op.arg}"))
                for name in tables:
                    yield from entries(assigned_to(module, f"{cls}.{name}"), _MAX_NESTING)


def keywords_of(call: Call, nesting: int = 0) -> dict[str, Value]:
    spread = {key: value for mapping in call.mappings for key, value in entries(mapping, nesting)}
    return call.keywords | spread


def entries(mapping: Value, nesting: int = 0) -> Iterator[tuple[str, Value]]:
    """The entries of a dict display whose keys are literals."""
    if len(mapping) == 1 and (given := mapping[0].scope.further_keywords(name_of(mapping))) is not None:
        yield from keywords_of(given, nesting).items()
    waiting = [source.expression for source in sources(mapping, as_message=False, nesting=nesting)]
    for expression in waiting:
        kind, arg = expression.op[:2]
        pairs: list[Value] = []
        if kind == "map":
            pairs = expression.operands(2 * arg)
        elif kind == "keyed map":
            for keys in expression.operand(0):
                yield from zip(keys.op.arg, expression.operands(arg, 1), strict=True)
        elif kind == "extend" and arg:
            waiting += [earlier for earlier in expression.operand(arg) if earlier not in waiting]
            pairs = expression.operands(2) if arg == 2 else []
            yield from entries(expression.operand(0), nesting + 1) if arg == 1 else ()
        elif (call := as_call(expression)) is not None and call.name == "dict":
            yield from call.keywords.items()
        for key, value in zip(pairs[::2], pairs[1::2], strict=True):
            if (text := literal(key)) is not None:
                yield text, value


def items_of(collection: Value, depth: int = 0) -> Iterator[Value]:
    """What a list in public code may hold, be it written out, appended to or made by a comprehension."""
    name = name_of(collection)
    if len(collection) == 1 and collection[0].op.kind in ("load", "attribute"):
        for scope in methods_that_use(collection[0]) or [collection[0].scope]:
            appends = (c for c in scope.calls() if c.name == "append" and name_of(c.receiver) == name)
            yield from (item for call in appends for item in call.arguments)
    for expression in _loosely(collection, depth):
        scope = expression.scope
        yield from leading_items((expression,))
        yield from (a.operand(0) for a in scope.find("append") if expression in a.operand(a.op.arg))
        if expression.op[:2] in (("binary", "+"), ("binary", "+=")):
            yield from (item for side in expression.operands(2) for item in items_of(side, depth + 1))
        elif (call := as_call(expression)) is not None:
            yield from (y.operand(0) for helper in helpers_of(call) for y in helper.find("yield"))


_MAX_HOPS = 3
_MAX_NAMESAKES = 4


def definitions_of(expression: Expression) -> list[tuple[Module, str]]:
    """Where a global or an attribute may be defined: a trusted module, and a qualified name in it."""
    scope, (kind, name) = expression.scope, expression.op[:2]
    if kind == "load":
        local = f"{scope.code.co_qualname}.<locals>.{name}"
        return [(scope.module, local), *_follow_imports(scope.module, name)]
    if kind == "global":
        return _follow_imports(scope.module, name)
    if kind == "import from":
        return _imported(expression, name, _MAX_HOPS)
    if kind != "attribute" or len(owner := expression.operand(0)) != 1:
        return []
    if name_of(owner) in (*RECEIVERS, "__class__", "type"):
        return [(module, f"{cls}.{name}") for module, cls in scope.classes]
    return [
        found
        for module, outer in definitions_of(owner[0])
        for found in ([(module, f"{outer}.{name}")] if outer else _follow_imports(module, name))
    ]


def _follow_imports(module: Module, name: str, hops: int = _MAX_HOPS) -> list[tuple[Module, str]]:
    """An empty name stands for the module itself."""
    for expression in assigned_to(module, name) if hops else ():
        if expression.op.kind in ("import name", "import from"):
            return _imported(expression, name, hops)
    return [(module, name)]


def _imported(expression: Expression, name: str, hops: int) -> list[tuple[Module, str]]:
    """What an import statement binds to `name`."""
    kind, imported = expression.op[:2]
    if kind == "import name":
        source = _module_of(expression, name if "." in imported else imported)
        return [(source, "")] if source else []
    (origin,) = expression.operand(0)
    if origin.op.kind != "import name" or (source := _module_of(origin, origin.op.arg)) is None:
        return []
    submodule = source.imported(f"{source.name}.{imported}", 0)
    return [(submodule, "")] if submodule else _follow_imports(source, imported, hops - 1)


def _module_of(statement: Expression, path: str) -> Module | None:
    return statement.scope.module.imported(path, statement.operand(1)[0].op.arg)


def assigned_to(module: Module, qualname: str) -> Value:
    """What a module's or a class's body assigns to a name."""
    body, _, name = qualname.rpartition(".")
    return tuple(
        expression
        for code in module.by_qualname.get(body or "<module>", ())
        if name in code.co_names and not code.co_flags & CO_OPTIMIZED
        for expression in Scope(module, code).assigned(name)
    )


def helpers_of(call: Call) -> list[Scope]:
    """The trusted functions that `call` may run."""
    scope = call.site.scope
    places = definitions_of(call.callee[0]) if len(call.callee) == 1 else []
    on_self = name_of(call.receiver) in RECEIVERS
    # Inherited, perhaps.
    if on_self and not any(qualname in module.by_qualname for module, qualname in places):
        places = [(scope.module, name) for name in scope.module.by_qualname if name.endswith(f".{call.name}")]
    functions = [
        (module, code)
        for module, qualname in places
        for code in module.by_qualname.get(qualname, ())
        if code.co_flags & CO_OPTIMIZED
    ]
    classes = scope.classes if on_self else ()
    helpers = [Scope(*function, call, classes) for function in functions[:_MAX_NAMESAKES]]
    return [helper for helper in helpers if helper.returned()]  # one that cannot is abstract


def set_by_methods(attribute: Expression) -> list[Value]:
    """What the methods assign to an attribute of `self`."""
    stores = (store for method in methods_that_use(attribute) for store in method.sets_on_self())
    return [store.operand(1) for store in stores if store.op.arg == attribute.op.arg]


def methods_that_use(attribute: Expression) -> list[Scope]:
    """For an attribute of `self`."""
    scope, (kind, name) = attribute.scope, attribute.op[:2]
    if kind != "attribute" or name_of(attribute.operand(0)) != "self":
        return []
    methods = [
        (module, code)
        for module, cls in scope.classes
        for qualname, codes in module.by_qualname.items()
        for code in codes
        if name in code.co_names and qualname.rpartition(".")[0] == cls
    ]
    return [Scope(*method, classes=scope.classes) for method in methods[:_MAX_NAMESAKES]]
