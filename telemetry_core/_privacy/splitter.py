"""The questions that the gate asks about an event, and the only kind of text that it takes for an answer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Protocol

from msgspec import Meta, Struct

from .._capture import Event, ExceptionInfo, Frame, Stack
from .safe_event import SafeFrame

_HEAP_TYPE = 1 << 9  # made at run time, so its name could be data


class ProgramText(str):
    """Text that the program's author wrote or attested, and that may therefore leave.

    The gate refuses a plain `str`. Any operation on this text gives a plain `str` again.
    """

    __slots__ = ()


class Splitter(Protocol):
    """Decides which text is the program's own. In a `stack`, the statement in question stands last.

    For sentry-sdk it may have `query(sql)`, which gives the verb and the declared tables, and
    `is_written(parts, stack)`: whether the last frame's function has a list with these literals. A None among
    `parts` stands for any item.

    It may have `is_withheld(frame)`: whether an untrusted frame would be the app's or a private
    dependency's, had its file not changed. Such frames keep bugs apart, under a secret.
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

    def exception_message(self, exception: ExceptionInfo, event: Event) -> ProgramText | None:
        """The template of an exception's message, such as `no account for <*>`. None withholds it."""

    def call_message(self, event: Event) -> ProgramText | None:
        """The same for the log call's own message."""

    def field_keys(self, stack: Stack) -> Mapping[str, ProgramText]:
        """The keys that a log call, or a `log.context()`, spells out."""

    def boundary(self, name: str, stack: Stack) -> ProgramText | None: ...

    def logger(self, name: str, stack: Stack) -> ProgramText | None: ...

    def route(self, route: str, stack: Stack) -> ProgramText | None: ...

    def task(self, name: str | None, function: str) -> ProgramText | None:
        """What the program calls the task that runs `function`, a dotted name. Both may be data."""


class RevealNothing:
    """Stands in for a splitter that is missing or has failed."""

    def frames(self, stack: Stack) -> tuple[SafeFrame, ...]:
        return ()

    def locate(self, crash: NativeCrash) -> list[Frame | None]:
        return [None] * len(crash.frames)

    def class_name(self, cls: type) -> ProgramText:
        static = (base for base in cls.__mro__ if not base.__flags__ & _HEAP_TYPE)
        return ProgramText(next(base.__name__ for base in static if base.__module__ == "builtins"))

    def _nothing(self, stack: Stack) -> dict[Any, ProgramText]:
        return {}

    def _withhold(self, *asked: object, **by_name: object) -> None:
        return None

    field_keys = libraries = _nothing
    exception_message = call_message = boundary = logger = route = task = _withhold


Id = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]


class NativeCrash(Struct, frozen=True, kw_only=True):
    """What is known of a run that a signal has ended, for the `telemetry_native_crashes` hook.

    The first group of fields is noted when that run starts, and the second is read from what it left.
    No text of the second group leaves the machine: it only selects among trusted code and signals.
    """

    id: Id
    """The event's id."""
    session_id: Id
    version: str | None
    environment: str
    python: Annotated[str, Meta(pattern=r"\A3\.\d{1,2}\.\d{1,2}\Z")]
    remote: bool | Literal["ask"]
    """The setting of that name, or False under `DO_NOT_TRACK`."""
    pid: int
    cwd: str
    started: float
    """In seconds since the epoch, like `ended`."""
    import_roots: tuple[str, ...]

    ended: float = 0
    signal: str | None = None
    """A name such as `SIGSEGV`."""
    frames: tuple[tuple[str, int, str], ...] = ()
    """The file, line and function of each frame, outermost first."""
    dump: str = ""
    """The whole text, for the local log."""
