"""The classes and modules that the interpreter's messages may name.

A message has only the name. So it leaves if every class that goes by it is one that may be named. Those of
the app say more about the data than a library's do, as `MinorPatient` does.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from ..trust import HEAP_TYPE, Origin, Trust, namespace_of

_NAME, _FLAGS = (vars(type)[name].__get__ for name in ("__name__", "__flags__"))


class Names:
    def __init__(self, trust: Trust, *, of_private_classes: bool) -> None:
        self._trust = trust
        self._of_private_classes = of_private_classes
        self.of_class = lru_cache(maxsize=256)(self._of_class)

    def of_module(self, text: str) -> str | None:
        spec = self._trust.spec(text) if namespace_of(text) else None
        return spec.name if spec and spec.name == text and self._trust.origin(text) is Origin.PUBLIC else None

    def _of_class(self, text: str) -> str | None:
        """`text` is a bare name or, as for a compiled class, a dotted one."""
        last = text.rpartition(".")[2]
        if not last.isidentifier():
            return None
        names = [self._dotted(cls) for cls in _all_classes() if _NAME(cls) == last]
        if last != text:
            return next((name for name in names if name == text), None)
        return last if names and all(names) else None

    def _dotted(self, cls: type) -> str | None:
        if type(cls).__hash__ is None or type(module := cls.__module__) is not str:
            return None
        if not (self._of_private_classes or self._trust.origin(module) is Origin.PUBLIC):
            return None
        if not _FLAGS(cls) & HEAP_TYPE:  # its name is written in its binary
            return f"{module}.{_NAME(cls)}" if self._trust.origin(module) else None
        name = self._trust.class_name(cls)
        return name if name and name.rpartition(".")[2] == _NAME(cls) else None


def _all_classes() -> Iterator[type]:
    found: list[type] = [object]
    seen = set()
    for cls in found:
        yield cls
        subclasses: list[type] = type.__subclasses__(cls)
        for subclass in subclasses:
            if id(subclass) not in seen:
                seen.add(id(subclass))
                found.append(subclass)
