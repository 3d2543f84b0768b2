"""Where a name is defined: in the same package or app, through its imports. Nothing is imported."""

from __future__ import annotations

from inspect import CO_OPTIMIZED

from ..trust import Module
from .expressions import RECEIVERS, Call, Expression, Scope, Value, name_of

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
    assigned = assigned_to(module, name) if hops else ()
    for expression in assigned:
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
