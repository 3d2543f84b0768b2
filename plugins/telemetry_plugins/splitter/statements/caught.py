"""Whether a value is the exception that is being wrapped, or its text, as in `raise Failed(str(error))`."""

from __future__ import annotations

from .expressions import Expression, Value, as_call, name_of

_MAX_HOPS = 6
_ITS_TEXT = ("args", "format_message", "message", "msg", "orig", "reason")


def is_caught(value: Value, hops: int = _MAX_HOPS) -> bool:
    """The None that such a variable holds at first, as in a loop of retries, is passed over."""
    others = [expression for expression in value if expression.op[:2] != ("const", None)]
    return bool(hops and others) and all(_is_caught(expression, hops - 1) for expression in others)


def _is_caught(expression: Expression, hops: int) -> bool:
    kind, arg = expression.op[:2]
    if kind == "load":
        held = tuple(each for value in expression.may_hold() for each in value)
        return _is_raised_from(expression) or is_caught(held, hops)
    if kind == "format":
        return is_caught(expression.operand(arg), hops)
    if (kind, arg) == ("binary", "[]"):
        return is_caught(expression.operand(1), hops)
    if kind == "attribute":
        owner, own = expression.operand(0), expression.scope.instance or {}
        if name_of(owner) == "self":  # an exception's class shows what it was given
            return len(own.get(arg, ())) == 1 and is_caught(own[arg][0], hops)
        return arg in _ITS_TEXT and is_caught(owner, hops)
    if (call := as_call(expression)) is None:
        return kind == "caught"
    if call.name in ("str", "repr") and call.arguments:
        return is_caught(call.arguments[0], hops)
    return is_caught(call.receiver if call.name in ("strip", "rstrip") else call.callee, hops)


def _is_raised_from(variable: Expression) -> bool:
    """Whether its function has a `raise ... from` this variable."""
    causes = (statement.operand(0) for statement in variable.scope.find("raise") if statement.op.arg == 2)
    return any(cause.op[:2] == variable.op[:2] for value in causes for cause in value)
