"""The names that a statement gives: to fields, to a boundary, to its logger and to an attested error."""

from __future__ import annotations

from types import CodeType
from typing import Any

from ..template import Template
from ..trust import Module
from .definitions import assigned_to, definitions_of, set_by_methods
from .expressions import Call, Scope, Value, as_call, assigned_here, calls_in, name_of
from .sources import entries, keywords_of, only_source
from .texts import Reader

_MAX_HOPS = 4


def field_keys(call: Call) -> list[str]:
    keywords = keywords_of(call)
    extra = (key for key, _ in entries(keywords.get("extra", ())))
    return [*keywords, *extra, *_bound_keys(call.receiver, _MAX_HOPS)]


def _bound_keys(logger: Value, hops: int) -> list[str]:
    """As in `logger.bind(attempt=Safe(2)).error(...)`, of loguru and structlog."""
    call = as_call(source) if hops and (source := only_source(logger)) else None
    if call is None or call.name not in ("bind", "opt"):
        return []
    return [*(keywords_of(call) if call.name == "bind" else ()), *_bound_keys(call.receiver, hops - 1)]


def boundary_names(call: Call) -> list[Template]:
    return Reader().messages(call.arguments[0] if call.arguments else keywords_of(call).get("name", ()))


def logger_names(call: Call) -> list[Template]:
    """The name that the logger of this call was made with, or else those of the module and its packages."""
    module = call.site.scope.module
    if module.is_public:  # whose loggers may be passed around
        made = [name for each in calls_in(module, "getLogger") for name in _logger_made_by(each)]
        return made + _enclosing(module)
    return _name_of_logger(call.receiver, _MAX_HOPS) or _enclosing(module)


def _enclosing(module: Module) -> list[Template]:
    parts = module.name.split(".")
    return [Template.text(".".join(parts[:end])) for end in range(len(parts), 0, -1)]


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
    return _logger_made_by(call)


def _logger_made_by(call: Call) -> list[Template]:
    if not call.name.lower().endswith("logger") or not call.arguments:
        return []
    if name_of(call.arguments[0]) == "__name__":
        return _enclosing(call.site.scope.module)[:1]
    return Reader().messages(call.arguments[0])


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
