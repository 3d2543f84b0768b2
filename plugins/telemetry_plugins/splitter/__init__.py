"""Split off the part of an event that is the program's own text, and so may leave.

Read in this order:

    trust/        whose code is trusted, and whether it is public
    statements/   what that code writes as a message or a name
    binaries/     the same for errors raised in compiled code
    library       when to turn to those, or to Cython's source, for an error of a public library
    messages      which template accounts for a message
    facts/        values from closed sets
    frames        a frame's names and file, and its statement
    dumps         the trusted code that a crash dump names

The `Judge` here gives the gate its answers. Whatever it cannot prove to be program text, it withholds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial

from telemetry_core.config import Config
from telemetry_core.event import Frame, Stack
from telemetry_core.sinks import OTHER_FRAME, ProgramText, SafeFrame

from .binaries.formats import Names
from .dumps import locate
from .facts import Facts
from .facts.databases import summary_of
from .frames import Frames
from .messages import Messages
from .statements import bytecode
from .statements.declarations import has_the_list, spelled_route, spelled_task
from .statements.expressions import Call, Scope
from .statements.logged import boundary_names, field_keys, logger_names
from .template import Template
from .trust import Module, Trust, loaded_from, namespace_of


class Judge:
    """A `Splitter`. That protocol says what each method, and each function set here, has to answer."""

    def __init__(self, config: Config, main: Mapping[str, object], *, source: bool = True) -> None:
        self._packages = config.packages
        self._warn: Callable[[str], None] | None = config.warn
        self.trust = Trust(config, main)
        self.facts = Facts(self.trust, config.packages)
        self.locate = partial(locate, self.trust, config)
        self._frames = Frames(self.trust, source=source)
        names = Names(self.trust, of_private_classes=config.variables not in ("off", "local"))
        self._messages = Messages(self.trust, names)
        self.exception_message = self._messages.of_exception
        self.call_message = self._messages.of_call
        self._names = lru_cache(maxsize=1024)(self._read_names)
        self.boundary = partial(self._spelled, boundary_names)
        self.logger = partial(self._spelled, logger_names)
        self.field_keys = lru_cache(maxsize=4096)(self._field_keys)
        self.route = lru_cache(maxsize=1024)(self._route)
        self.task = lru_cache(maxsize=1024)(self._task)

    def frames(self, stack: Stack) -> tuple[SafeFrame, ...]:
        frames: list[SafeFrame] = []
        for frame in map(self._frames.safe, stack):
            # Even their number says something about foreign code.
            if frame is not OTHER_FRAME or frames[-1:] != [OTHER_FRAME]:
                frames.append(frame)
        return tuple(frames)

    def is_withheld(self, frame: Frame) -> bool:
        if self._frames.safe(frame) is not OTHER_FRAME or not self.trust.is_from_a_changed_file(frame):
            return False
        warn, self._warn = self._warn, None
        if warn is not None:
            warn(
                f"reports leave out the text of {frame.module}, because its file has changed since the start"
            )
        return True

    def libraries(self, stack: Stack) -> dict[ProgramText, ProgramText]:
        seen = {frame.module for frame in stack if frame.line and self._frames.safe(frame) is not OTHER_FRAME}
        releases = set(filter(None, map(self.trust.release, seen)))
        in_order = (*sorted(releases), *self.trust.declared_releases())  # a long list is cut at its end
        return {ProgramText(name): ProgramText(version) for name, version in in_order}

    def class_name(self, cls: type) -> ProgramText:
        root = BaseException if issubclass(cls, BaseException) else object
        bases: Iterator[type] = (base for base in cls.__mro__ if issubclass(base, root))
        return ProgramText(next(filter(None, map(self.trust.class_name, bases))))

    def _field_keys(self, stack: Stack) -> dict[str, ProgramText]:
        call = self._messages.call_at(stack)
        return {key: ProgramText(key) for key in (field_keys(call) if call else ())}

    def _route(self, route: str, stack: Stack) -> ProgramText | None:
        return ProgramText(spelled_route(route, self._modules(stack))) if bytecode.UNDERSTOOD else None

    def _task(self, name: str | None, function: str) -> ProgramText | None:
        if not (bytecode.UNDERSTOOD and function):
            return None
        spelled = spelled_task(name, function, self.trust) or self._only_namesake(function.rpartition(".")[2])
        return ProgramText(spelled) if spelled else None

    def _only_namesake(self, function: str) -> str | None:
        """Some frameworks name a handler without its module. That will do if the app has only one such."""
        homes = [module for module in loaded_from(*self._packages) if function in namespace_of(module)]
        found = {spelled_task(None, f"{module}.{function}", self.trust) for module in homes} - {None}
        return found.pop() if len(found) == 1 else None

    def is_written(self, parts: tuple[str | None, ...], stack: Stack) -> bool:
        place = self.trust.place(stack[-1]) if stack and bytecode.UNDERSTOOD else None
        return place is not None and has_the_list(Scope(place.module, place.code), parts)

    def query(self, sql: str) -> ProgramText | None:
        summary = summary_of(sql, self.facts.declared)
        return ProgramText(summary) if summary else None

    def _modules(self, stack: Stack) -> Iterator[Module]:
        """Where a route may be declared, the likeliest first."""
        on_the_stack = [place.module.name for place in map(self.trust.place, reversed(stack)) if place]
        of_the_app = sorted(loaded_from(*self._packages))
        return filter(None, map(self.trust.module, dict.fromkeys(on_the_stack + of_the_app)))

    def _read_names(self, stack: Stack, read: Callable[[Call], list[Template]]) -> list[Template]:
        call = self._messages.call_at(stack)
        return [template for template in read(call) if template.is_text] if call else []

    def _spelled(self, read: Callable[[Call], list[Template]], name: str, stack: Stack) -> ProgramText | None:
        return next(
            (ProgramText(each.render()) for each in self._names(stack, read) if each.fits(name)), None
        )
