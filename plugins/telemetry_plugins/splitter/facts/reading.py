"""Look at a library's objects without importing the library, and without running the host's code."""

from __future__ import annotations

from collections.abc import Container, Iterator
from traceback import walk_tb
from typing import Any, TypeGuard

from telemetry_core.event import Frame, module_name
from telemetry_plugins._support import TRACEBACK, stored

from ..trust import namespace_of

Found = Iterator[tuple[str, str | int | None]]
"""Facts by name. None stands for a value that is not in its closed set."""


def text(value: Any) -> str:
    """A string as a plain one. Anything else is empty."""
    return str.__str__(value) if issubclass(type(value), str) else ""


def is_class(value: object) -> TypeGuard[type]:
    return issubclass(type(value), type)


def member(value: object, members: Container[str]) -> str | None:
    return name if (name := text(value)) and name in members else None


def entries(value: Any) -> dict[str, Any]:
    """A dict's entries that have strings for keys."""
    return {text(key): item for key, item in pairs(value) if text(key)}


def pairs(value: Any) -> list[tuple[Any, Any]]:
    return list(dict.items(value)) if issubclass(type(value), dict) else []


def items(value: Any) -> list[Any]:
    kind = next((kind for kind in (list, tuple, set) if issubclass(type(value), kind)), None)
    return list(kind.__iter__(value)) if kind else []


def argument(error: BaseException, position: int) -> Any:
    return next(iter(items(stored(error, "args"))[position:]), None)


def loaded(path: str) -> Any:
    """What a dotted name stands for, if its module has been imported."""
    module, _, name = path.rpartition(".")
    if variables := namespace_of(module):
        return variables.get(name)
    outer = loaded(module) if "." in module else None
    return stored(outer, name) if is_class(outer) else None


def derives(cls: type, path: str) -> bool:
    wanted = loaded(path)
    return wanted is not None and id(wanted) in map(id, cls.__mro__)


def failing_frame(error: BaseException) -> Frame | None:
    """Where it was raised, if it was."""
    entry = TRACEBACK(error)
    if entry is None:
        return None
    while entry.tb_next is not None:
        entry = entry.tb_next
    return Frame(entry.tb_frame.f_code, entry.tb_lasti, module_name(entry.tb_frame.f_globals))


def variables(error: BaseException, packages: tuple[str, ...], *names: str) -> list[Any]:
    """What the frames of these packages hold under those names, the innermost first."""
    frames = [frame for frame, _ in walk_tb(TRACEBACK(error))]
    return [
        frame.f_locals[name]
        for frame in reversed(frames)
        if text(dict.get(frame.f_globals, "__name__")).partition(".")[0] in packages
        for name in names
        if name in frame.f_locals
    ]


def receiver(error: BaseException, base: str, *packages: str) -> Any:
    """The instance of `base` whose method raised `error`, or None."""
    candidates = variables(error, packages or (base.partition(".")[0],), "self")
    return next((candidate for candidate in candidates if derives(type(candidate), base)), None)
