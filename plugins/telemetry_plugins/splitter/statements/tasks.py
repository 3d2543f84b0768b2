"""The name that the program gives to a background task."""

from __future__ import annotations

from collections.abc import Iterator

from ..trust import Module, Trust
from .expressions import Scope
from .sources import keywords_of
from .texts import Reader

_DECLARE = frozenset({"shared_task", "task"})
_MAX_DEPTH = 20


def spelled_task(name: str | None, function: str, trust: Trust) -> str | None:
    """`name` if the module of `function` declares a task with that literal, else `function` if it exists."""
    parts = function.split(".", _MAX_DEPTH)
    for cut in range(len(parts) - 1, 0, -1):
        module, qualname = trust.module(".".join(parts[:cut])), ".".join(parts[cut:])
        if module is not None and qualname in module.by_qualname:
            return (
                name
                if name and name != function and name in _declared_in(module)
                else f"{module.name}.{qualname}"
            )
    return None


def _declared_in(module: Module) -> Iterator[str]:
    for code in module.codes():
        if _DECLARE.isdisjoint((*code.co_names, *code.co_varnames)):
            continue
        for call in Scope(module, code).calls():
            if call.name in _DECLARE:
                texts = (text.render() for text in Reader().messages(keywords_of(call).get("name", ())))
                yield from (text for text in texts if text in code.co_consts)
