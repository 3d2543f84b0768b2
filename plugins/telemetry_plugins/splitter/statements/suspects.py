"""Whose object is a failing statement working on? The name that starts it is followed to its import.

The answer only says in which binaries to look. It admits no text, so any variable may be followed.
"""

from __future__ import annotations

import builtins

from .definitions import assigned_to, definitions_of, helpers_of, set_by_methods
from .expressions import Expression, Value, as_call, name_of

_MAX_STEPS = 60


def imports_behind(statement: Expression) -> list[str]:
    """`numpy` for `np.zeros(3).reshape(2)`, and for `a + b` if that is how `a` was made."""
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
