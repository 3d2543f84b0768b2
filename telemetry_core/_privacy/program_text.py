"""The questions that the gate asks about an event, and the only kind of text that it takes for an answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import MethodType
from typing import Any, Protocol

from .._capture import Event, ExceptionInfo, Frame, Site, Stack
from .native_crash import NativeCrash
from .safe_event import SafeFrame

_HEAP_TYPE = 1 << 9  # made at run time, so its name could be data


class ProgramText(str):
    """Text that the program's author wrote or attested, and that may therefore leave.

    The gate refuses a plain `str`. Any operation on this text gives a plain `str` again.
    """

    __slots__ = ()


class Splitter(Protocol):
    """Decides which text is the program's own. In a `stack`, the statement in question stands last.

    It may have `is_withheld(frame)`: whether an untrusted frame would be the app's or a private
    dependency's, had its file not changed. Such frames keep bugs apart, under a secret.

    It may also have `usual_message(site)`, which makes repeats cheaper. That gives None, or a test and a
    `ProgramText`: the answer of `exception_message` for every exception from that site whose message passes
    the test, and which has no facts. It is used only where one class defines both methods, so a splitter
    that wraps or extends another, with an `exception_message` of its own, is asked about every exception.
    """

    def frames(self, stack: Stack) -> tuple[SafeFrame, ...]:
        """Each frame with its module and function as `ProgramText`, or `OTHER_FRAME`."""

    def locate(self, crash: NativeCrash) -> list[Frame | None]:
        """For each of its frames, the trusted code that it names. The line is 0 if that has since changed.

        It is also asked about the traceback that a process pool sends back, as a crash with no signal.
        """

    def libraries(self, stack: Stack) -> Mapping[ProgramText, ProgramText]:
        """The version of each public distribution that has a frame in the stack, or that the app declares."""

    def class_name(self, cls: type) -> ProgramText:
        """The dotted name of `cls`, or of its nearest base whose name may leave."""

    def exception_message(self, exception: ExceptionInfo, event: Event) -> ProgramText | None: ...

    def call_message(self, event: Event) -> ProgramText | None: ...

    def field_keys(self, stack: Stack) -> Mapping[str, ProgramText]:
        """The keys that a log call, or a `log.context()`, spells out."""

    def boundary(self, name: str, stack: Stack) -> ProgramText | None: ...

    def logger(self, name: str, stack: Stack) -> ProgramText | None: ...

    def route(self, route: str, stack: Stack) -> ProgramText | None: ...

    def task(self, name: str | None, function: str) -> ProgramText | None:
        """What the program calls the task that runs `function`, a dotted name. Both may be data."""


def usual_message_of(splitter: Any) -> Callable[[Site], Any] | None:
    """A splitter's `usual_message`, unless it speaks for another `exception_message` than the one in use."""
    quick, full = getattr(splitter, "usual_message", None), splitter.exception_message
    if type(quick) is not MethodType or type(full) is not MethodType or quick.__self__ is not full.__self__:
        return None
    bodies = (vars(cls).values() for cls in type(quick.__self__).__mro__)
    return quick if any(quick.__func__ in body and full.__func__ in body for body in bodies) else None


class RevealNothing:
    """Stands in for a splitter that is missing or has failed."""

    def frames(self, stack: Stack) -> tuple[SafeFrame, ...]:
        return ()

    def locate(self, crash: NativeCrash) -> list[Frame | None]:
        return [None] * len(crash.frames)

    def class_name(self, cls: type) -> ProgramText:
        static = (base for base in cls.__mro__ if not base.__flags__ & _HEAP_TYPE)
        return ProgramText(next(base.__name__ for base in static if base.__module__ == "builtins"))

    def field_keys(self, stack: Stack) -> Mapping[str, ProgramText]:
        return {}

    def libraries(self, stack: Stack) -> Mapping[ProgramText, ProgramText]:
        return {}

    def _withhold(self, *asked: object, **by_name: object) -> None:
        return None

    exception_message = call_message = boundary = logger = route = task = _withhold
