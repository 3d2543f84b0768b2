"""The wording of a log call."""

from __future__ import annotations

from ..template import best_first, brace_fields, percent_fields
from .expressions import Call, Value
from .sources import LOGGING_METHODS, keywords_of
from .texts import Reader, Values, named_hole
from .wording import Wording


def logged_by(call: Call, *, formats_itself: bool) -> Wording:
    """`formats_itself` is for other loggers, which fill their further arguments into the message."""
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
    return Wording(names=names.render_names() if any(names.holes) else None)


def exception_given_to(call: Call) -> Value:
    """As in `log.error(E(...))` and `log.error("failed", exc=E(...))`."""
    keywords = keywords_of(call)
    return keywords.get("exc") or keywords.get("exc_info") or _from_the_message_on(call)[0]


def _from_the_message_on(call: Call) -> list[Value]:
    keywords = keywords_of(call)
    by_keyword = keywords.get("msg") or keywords.get("event", ())
    return call.arguments[call.name in ("log", "alog", "emit") :] or [by_keyword]
