"""The wording of a log call."""

from __future__ import annotations

import re

from ..template import best_first, brace_fields, percent_fields
from .definitions import assigned_to, definitions_of, set_by_methods
from .expressions import Call, Expression, Value, as_call, name_of
from .sources import LOGGING_METHODS, keywords_of
from .texts import Reader, Values, named_hole
from .wording import Wording

_LOG_CALLS = LOGGING_METHODS | {"emit", "err", "failure", "msg", "success", "trace"}
_LOGGER = re.compile(r"(?i)(?:^|[._])(?:logs?|loggers?|logger\.\w+)$|^log(?:ging)?\.\w+$")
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
    return bool(hops and callee) and all(_names_a_logger(each, hops - 1) for each in callee)


def _names_a_logger(callee: Expression, hops: int) -> bool:
    kind, name = callee.op[:2]
    if (call := as_call(callee)) is not None:
        if call.name == "partial":
            return bool(call.arguments) and _is_a_logger(call.arguments[0], hops)
        return call.name == "getattr"  # as in `getattr(log, level)`
    if kind not in ("load", "global", "attribute", "super", "import from"):
        return kind == "binary" and _LOGGER.search(name_of((callee,))) is not None  # `LOGGERS[level]`
    if name in _LOG_CALLS or _LOGGER.search(name_of((callee,))):
        return True
    assigned = [*(assigned_to(*place) for place in definitions_of(callee)), *set_by_methods(callee)]
    if kind in ("load", "global"):
        assigned.append(assigned_to(callee.scope.module, name))
    held = callee.may_hold() if kind == "load" else []
    aliases = [value for value in (*held, *assigned) if value and value != (callee,)]
    return bool(aliases) and all(_is_a_logger(value, hops) for value in aliases)


def exception_given_to(call: Call) -> Value:
    """As in `log.error(E(...))` and `log.error("failed", exc=E(...))`."""
    keywords = keywords_of(call)
    return keywords.get("exc") or keywords.get("exc_info") or _from_the_message_on(call)[0]


def _from_the_message_on(call: Call) -> list[Value]:
    keywords = keywords_of(call)
    by_keyword = keywords.get("msg") or keywords.get("event", ())
    return call.arguments[call.name in ("log", "alog", "emit") :] or [by_keyword]
