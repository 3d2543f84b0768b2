"""The app as its files hold it: its modules, which statements may call a function, and its exception classes.

The reader asks a class for its bases, and for the code of the methods that build its message. A stand-in has
just those. Its class body is not run, and nothing calls its methods.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from inspect import getargs
from pathlib import Path
from types import CellType, FunctionType
from typing import NamedTuple

from telemetry_core.config import Config
from telemetry_plugins._support import UNNAMED, quiet_compiler

from ..statements.bytecode import UNDERSTOOD
from ..statements.expressions import RECEIVERS, Call, Scope, Value, as_call, body_of, literal, name_of
from ..statements.sources import definitions_of
from ..trust import Module, Origin, Trust
from ..trust.libraries import INSTALLED
from ..trust.origins import spec_of

FROM_THE_CALLER = "\0what the caller gives for "


class Finding(NamedTuple):
    kind: str
    place: str
    text: str


class Uncalled(Scope):
    """A function whose caller is not known. A marker stands for each argument, to show where it ends up."""

    def argument(self, name: str) -> Value:
        return self.at(0).constant(FROM_THE_CALLER + name)

    def further_arguments(self, name: str) -> list[Value]:
        return [self.argument(name)] if name == getargs(self.code).varargs else []

    def further_keywords(self, name: str) -> Call | None:
        if name != getargs(self.code).varkw:
            return None
        return Call(self.at(0), (), [], dict.fromkeys(("msg", "message"), self.argument(name)))


class App(Trust):
    """Trusts the app's files as they are, since they are what will be shipped, and no other code."""

    def __init__(self, config: Config, paths: Sequence[Path]) -> None:
        if not UNDERSTOOD:
            raise config.invalid("packages", "can be audited only on CPython 3.11 to 3.15")
        super().__init__(config, {})
        self.modules: dict[str, Module] = {}
        self.unread: list[Finding] = []
        self._sources: dict[str, bytes] = {}
        for name, file in sorted(_files(config, paths).items()):
            self._read(name, file)
        scopes = (Uncalled(module, code) for module in self.modules.values() for code in module.codes())
        self.calls: dict[Scope, list[Call]] = {scope: list(scope.calls()) for scope in scopes}
        self.bases: dict[tuple[Module, str], list[Value]] = {}
        self._calls_by_name: defaultdict[str, list[Call]] = defaultdict(list)
        self._targets: dict[str, list[tuple[Call, tuple[Module, str] | None]]] = {}
        self._aliases: defaultdict[str, set[str]] = defaultdict(set)
        for scope in self.calls:
            self._index(scope)

    def _load(self, name: str) -> Module | None:
        return self.modules.get(name)

    def _origin_of(self, name: str) -> Origin | None:
        return Origin.APP if name in self.modules else None

    def class_body(self, cls: type) -> tuple[Module, str] | None:
        module = self.modules.get(cls.__module__)
        return (module, cls.__qualname__) if module else None

    def tree(self, module: Module) -> ast.Module:
        with quiet_compiler():
            return ast.parse(self._sources[module.name], UNNAMED)

    def _read(self, name: str, file: Path) -> None:
        try:
            self._sources[name] = file.read_bytes()
            with quiet_compiler():
                code = compile(self._sources[name], UNNAMED, "exec", dont_inherit=True, optimize=0)
        except (OSError, SyntaxError, ValueError, RecursionError) as error:
            self.unread.append(Finding("unread", name, type(error).__name__))
            return
        spec = ModuleSpec(name, None, origin=str(file), is_package=file.stem == "__init__")
        self.modules[name] = Module(spec, code, Origin.APP, self, None)

    def _index(self, scope: Scope) -> None:
        for store in scope.find("store"):
            self._note_alias(store.op.arg, store.operand(0))
        for store in scope.find("set attribute"):
            self._note_alias(store.op.arg, store.operand(1))
        for call in self.calls[scope]:
            is_own_class = call.name in ("__init__", "cls")
            self._calls_by_name[_class_of(scope) if is_own_class else call.name].append(call)
            if (qualname := _class_made_by(call)) is not None:
                # A decorator, such as `dataclass`, can add methods as an unknown base does.
                decorators: list[Value] = [() for user in call.site.users() if as_call(user)]
                self.bases[scope.module, qualname] = call.arguments[2:] + decorators
                for base in call.arguments[2:]:
                    self._note_alias(qualname.rpartition(".")[2], base)

    def _note_alias(self, alias: str, value: Value) -> None:
        for each in value:
            name = each.op.arg if each.op.kind == "import from" else name_of((each,))
            self._aliases[name.rpartition(".")[2]].add(alias)

    def names_for(self, *names: str) -> set[str]:
        """These names, with those of their aliases and subclasses. `Name()` stands for its instances."""
        found = set(names)
        for _ in range(4):  # further off, a common name would lead to all others
            found.update(*(self._aliases.get(name, ()) for name in found.copy()))
        return found

    def calls_of(self, *names: str) -> list[Call]:
        return [call for name in self.names_for(*names) for call in self._calls_by_name.get(name, ())]

    def callers(self, scope: Scope) -> list[Call]:
        """The calls that may run a function. As on a real stack, only those count that use its name."""
        function = scope.code.co_name
        if function in ("__init__", "__new__"):
            return self.calls_of(_class_of(scope))
        if function == "__call__":
            return self.calls_of(*(f"{name}()" for name in self.names_for(_class_of(scope))))
        if function not in self._targets:
            self._targets[function] = [(call, _target(call)) for call in self._calls_by_name[function]]
        own = scope.module, scope.code.co_qualname
        return [call for call, target in self._targets[function] if target in (None, own)]


def _target(call: Call) -> tuple[Module, str] | None:
    """The function that a call runs, if that is plain. A method may be overridden."""
    return None if name_of(call.receiver) in RECEIVERS else definition_of(call)


def definition_of(call: Call) -> tuple[Module, str] | None:
    """Where the app defines what a call names."""
    places = definitions_of(call.callee[0]) if len(call.callee) == 1 else []
    return next((place for place in places if place[1] in place[0].by_qualname), None)


def _class_of(method: Scope) -> str:
    return method.classes[0][1].rpartition(".")[2]


def _class_made_by(call: Call) -> str | None:
    """A class statement is a call with the body, the name and the bases."""
    body, name, *_ = (*call.arguments, (), ())
    code = body_of(body)
    return code.co_qualname if code and not call.name and literal(name) is not None else None


def _files(config: Config, paths: Sequence[Path]) -> dict[str, Path]:
    scripts = {f"__main__.{path.stem}": path for path in paths if path.is_file()}
    if "__main__" in config.packages and not scripts:
        raise config.invalid("packages", 'lists "__main__", so give the path of the script')
    roots = [str(path) for path in paths if path.is_dir()]
    files = scripts.copy()
    for package in {*config.packages, *config.trusted_packages} - {"__main__"}:
        places = _places_of(package, roots)
        if package in config.packages and "django" in config.enable:  # which adds the project's other apps
            homes = [place.parent for place in places if place.parent.name not in INSTALLED]
            for marker in (marker for home in homes for marker in home.glob("*/__init__.py")):
                files.update(_modules_in(marker.parent, marker.parent.name))
        found = dict(module for place in places for module in _modules_in(place, package))
        if not found:
            key = "packages" if package in config.packages else "trusted_packages"
            problem = f"lists {package}, whose source is not found. Give its parent directory"
            raise config.invalid(key, problem)
        files.update(found)
    return files


def _places_of(package: str, roots: list[str]) -> list[Path]:
    """A package's directories, or a module's file."""
    top, *below = package.replace("-", "_").split(".")
    specs = [spec for spec in (PathFinder.find_spec(top, roots), spec_of(top)) if spec]
    # A directory without `__init__.py` is the package only if there is no better one, as for an import.
    spec = min(specs, key=lambda spec: spec.origin is None, default=None)
    if spec is None:
        return []
    return [Path(place, *below) for place in spec.submodule_search_locations or [spec.origin or top]]


def _modules_in(place: Path, package: str) -> Iterator[tuple[str, Path]]:
    if not place.is_dir() and place.with_suffix(".py").is_file():
        yield package, place.with_suffix(".py")
    for entry in place.iterdir() if place.is_dir() else ():
        name = entry.name.removesuffix(".py")
        if entry.name == "__init__.py":
            yield package, entry
        elif "." not in name and not (entry.is_symlink() and place.resolve().is_relative_to(entry.resolve())):
            yield from _modules_in(entry, f"{package}.{name}")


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

    def exceptions(self) -> list[type[BaseException]]:
        """All that the app defines, since a library may raise them too."""
        return [self._stand_in(*place) for place in self._app.bases if self._is_an_exception(place, 10)]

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
