"""What a log call spells out: its message, and the names of its fields, its logger and its boundary."""

from __future__ import annotations

import re

from ..template import Template, best_first, brace_fields, percent_fields
from ..trust.files import with_parents
from .expressions import Call, Expression, Value, as_call, calls_in, literal, name_of
from .sources import (
    LOGGING_METHODS,
    assigned_to,
    definitions_of,
    entries,
    keywords_of,
    only_source,
    set_by_methods,
)
from .texts import Reader, Values, Wording, named_hole

_LOG_CALLS = LOGGING_METHODS | {"emit", "err", "failure", "msg", "notice", "success", "trace", "verbose"}
_LOG_CALLS |= {"add_breadcrumb", "capture_event", "capture_message"}  # of sentry-sdk
_LOGGER = re.compile(r"(?i)(?:^|[._])log(?:ger|ging)?s?$")
_NAMED = ("load", "global", "attribute", "super", "import from")
_MAX_HOPS = 4


def logged_by(call: Call, *, formats_itself: bool) -> Wording:
    """`formats_itself` is for other loggers, which fill their further arguments into the message."""
    if not (call.is_public or _is_a_logger(call.callee, _MAX_HOPS)):
        return Wording()
    reader, (message, *given) = Reader(), _from_the_message_on(call)
    values: Values = {**dict(enumerate(given)), **keywords_of(call)}
    found = []
    if formats_itself and (given or call.is_spread):
        found += reader.formatted(message, percent_fields, values)
    if formats_itself and (values or call.is_spread):
        found += reader.formatted(message, brace_fields, values)
    as_written = reader.messages(message)
    found = [template for template in found if template not in as_written] + as_written
    if call.is_public:
        return Wording(best_first(found), best_first(t for t in found if t.words >= 2), is_public=True)
    if found and found[0].is_text:  # an adapter or a filter may put something around it
        return Wording(tuple(found), tuple(found) if call.name in LOGGING_METHODS else ())
    names = found[0] if found else named_hole(message)
    return Wording(names=(names,) if any(names.holes) else ())


def _is_a_logger(callee: Value, hops: int) -> bool:
    """C leaves no frame. If it calls a logger back, the statement that called C passes for the log call."""
    others = [each for each in callee if each.op[:2] != ("const", None)]
    return bool(hops and others) and all(_names_a_logger(each, hops - 1) for each in others)


def _names_a_logger(callee: Expression, hops: int) -> bool:
    call = as_call(callee)
    if call is not None and call.name == "partial" and call.arguments:
        return _is_a_logger(call.arguments[0], hops)
    if call is not None and call.name == "getattr" and len(call.arguments) > 1:
        owner, method = call.arguments[:2]
        if literal(method) is not None:
            return literal(method) in _LOG_CALLS
        is_named_so = _LOGGER.search(name_of(owner)) is not None or "level" in name_of(method).lower()
        return is_named_so or bool(_name_of_logger(owner, hops))
    if _LOGGER.search(name_of((callee,))) or (callee.op.kind in _NAMED and callee.op.arg in _LOG_CALLS):
        return True
    aliases = [value for value in _may_stand_for(callee) if value and value != (callee,)]
    return bool(aliases) and all(_is_a_logger(value, hops) for value in aliases)


def _may_stand_for(callee: Expression) -> list[Value]:
    """What has been assigned to a name, or put into the table that `callee` is taken from."""
    scope, (kind, name) = callee.scope, callee.op[:2]
    if (kind, name) == ("binary", "[]"):
        tables = [table for each in callee.operand(1) for table in _may_stand_for(each) or [(each,)]]
        return [value for table in tables for _, value in entries(table)]
    if kind == "load" and name in scope.code.co_freevars:
        return scope.assigned_outside(name)
    found = [*(assigned_to(*place) for place in definitions_of(callee)), *set_by_methods(callee)]
    if kind == "load":
        found += callee.may_hold()
    if kind in ("load", "global"):
        found.append(assigned_to(scope.module, name))
    return found


def exception_given_to(call: Call) -> Value:
    """As in `log.error(E(...))` and `log.error("failed", exc=E(...))`."""
    keywords = keywords_of(call)
    return keywords.get("exc") or keywords.get("exc_info") or _from_the_message_on(call)[0]


def _from_the_message_on(call: Call) -> list[Value]:
    keywords = keywords_of(call)
    if call.name in ("add_breadcrumb", "capture_event"):
        return [_parts_given_to(call).get("message", ())]
    by_keyword = keywords.get("msg") or keywords.get("message") or keywords.get("event", ())
    return call.arguments[call.name in ("log", "alog", "emit") :] or [by_keyword]


def _parts_given_to(call: Call) -> dict[str, Value]:
    """sentry-sdk takes the parts of a breadcrumb or an event as keywords, or in a dict."""
    return dict(entries(next(iter(call.arguments), ()))) | keywords_of(call)


def field_keys(call: Call) -> list[str]:
    if call.name.startswith("set_"):
        return _scope_keys(call)
    keywords = keywords_of(call)
    parts = _parts_given_to(call) if call.name in ("add_breadcrumb", "capture_event") else keywords
    nested = (key for name in ("extra", "extras", "tags", "data") for key, _ in entries(parts.get(name, ())))
    return [*keywords, *nested, *_bound_keys(call.receiver, _MAX_HOPS)]


def _scope_keys(call: Call) -> list[str]:
    """Of sentry-sdk: `plan` for `set_tag("plan", ...)`, `cart.n` for `set_context("cart", {"n": ...})`."""
    first, second, *_ = (*call.arguments, *keywords_of(call).values(), (), ())
    if call.name in ("set_tags", "set_user"):
        return [("user." if call.name == "set_user" else "") + key for key, _ in entries(first)]
    if (name := literal(first)) is None:
        return []
    return [f"{name}.{key}" for key, _ in entries(second)] if call.name == "set_context" else [name]


def _bound_keys(logger: Value, hops: int) -> list[str]:
    """As in `logger.bind(attempt=Safe(2)).error(...)`, of loguru and structlog."""
    call = as_call(source) if hops and (source := only_source(logger)) else None
    if call is None or call.name not in ("bind", "opt"):
        return []
    return [*(keywords_of(call) if call.name == "bind" else ()), *_bound_keys(call.receiver, hops - 1)]


def boundary_names(call: Call) -> list[Template]:
    """Also those of sentry-sdk's transactions and monitors."""
    keywords = keywords_of(call)
    by_keyword = keywords.get("name") or keywords.get("monitor_slug", ())
    return Reader().messages(call.arguments[0] if call.arguments else by_keyword)


def logger_names(call: Call) -> list[Template]:
    """The name that the logger of this call was made with, or else those of the module and its packages."""
    module = call.site.scope.module
    enclosing = list(map(Template.text, with_parents(module.name)))
    if module.is_public:  # whose loggers may be passed around
        return [name for each in calls_in(module, "getLogger") for name in logger_made_by(each)] + enclosing
    return _name_of_logger(call.receiver, _MAX_HOPS) or enclosing


def _name_of_logger(logger: Value, hops: int) -> list[Template]:
    if not hops or (source := only_source(logger)) is None:
        return []
    if (call := as_call(source)) is None:
        constants = filter(None, (assigned_to(*place) for place in definitions_of(source)))
        values = [*constants, *set_by_methods(source)]
        return _name_of_logger(values[0], hops - 1) if len(values) == 1 else []
    if call.name.endswith("Adapter") and call.arguments:
        return _name_of_logger(call.arguments[0], hops - 1)
    if call.name == "bind":
        return _name_of_logger(call.receiver, hops - 1)
    return logger_made_by(call)


def logger_made_by(call: Call) -> list[Template]:
    if not call.name.lower().endswith("logger") or not call.arguments:
        return []
    if name_of(call.arguments[0]) == "__name__":
        return [Template.text(call.site.scope.module.name)]
    return Reader().messages(call.arguments[0])
