"""Stand-ins for the app's exception classes.

The reader asks a class for its bases, and for the code of the methods that build its message. A stand-in has
just those. Its class body is not run, and nothing calls its methods.
"""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterator
from contextlib import suppress
from types import CellType, FunctionType

from ..statements.definitions import definitions_of
from ..statements.expressions import Value, name_of
from ..trust import Module
from .app import App

_METHODS = ("__init__", "__post_init__", "__str__")
NAMED_LIKE_AN_EXCEPTION = re.compile(r"(Error|Exception|Warning|Exit)$|(^|\.)(errors|exceptions|exc)\.")


class Unknown(Exception):
    """Stands for a class that is not the app's own, and so may show any of its arguments."""


class Classes:
    def __init__(self, app: App) -> None:
        self._app = app
        self._made: dict[tuple[Module, str], type[BaseException]] = {}

    def named_by(self, value: Value) -> type[BaseException]:
        """The class that an expression names, given that it is an exception's."""
        if places := self._places(value):
            return self._stand_in(*places[0])
        cls = vars(builtins).get(name_of(value))
        return cls if isinstance(cls, type) and issubclass(cls, BaseException) else Unknown

    def exceptions(self) -> Iterator[type[BaseException]]:
        """All that the app defines, since a library may raise them too."""
        return (self._stand_in(*place) for place in self._app.bases if self._is_an_exception(place, 10))

    def _places(self, value: Value) -> list[tuple[Module, str]]:
        places = definitions_of(value[0]) if len(value) == 1 else []
        return [place for place in places if place in self._app.bases]

    def _is_an_exception(self, place: tuple[Module, str], depth: int) -> bool:
        if NAMED_LIKE_AN_EXCEPTION.search(place[1]):
            return True
        for base in self._app.bases[place] if depth else ():
            if NAMED_LIKE_AN_EXCEPTION.search(name_of(base)):
                return True
            if any(self._is_an_exception(parent, depth - 1) for parent in self._places(base)):
                return True
        return False

    def _stand_in(self, module: Module, qualname: str) -> type[BaseException]:
        if (module, qualname) not in self._made:
            self._made[module, qualname] = Unknown  # for a class that seems to be its own base
            body: dict[str, object] = {"__module__": module.name, "__qualname__": qualname}
            for name in _METHODS:
                for code in module.by_qualname.get(f"{qualname}.{name}", ()):
                    cells = tuple(CellType() for _ in code.co_freevars)
                    body[name] = FunctionType(code, {"__name__": module.name}, closure=cells)
            named = dict.fromkeys(map(self.named_by, self._app.bases[module, qualname]))
            bases = tuple(sorted(named, key=lambda base: (base.__module__ == "builtins", base is Unknown)))
            name = qualname.rpartition(".")[2]
            self._made[module, qualname] = type(name, (Unknown,), body)
            with suppress(TypeError):  # no order may suit the stand-ins of the bases
                self._made[module, qualname] = type(name, bases or (Exception,), body)
        return self._made[module, qualname]
