"""Snapshots of exceptions, with their causes, contexts, notes and group members."""

from __future__ import annotations

from ..errors import TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS, message_of, peek
from .frames import traceback_stack
from .text import clean
from .tstrings import is_tstring, text_of
from .values import render

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

MAX_CHAIN = 50
MAX_EXCEPTIONS = 1_000
MAX_NOTES = 1_000


class Attestation:
    """What an attested error claims. The splitter decides whether that counts."""

    def __init__(self, text: str, is_separate: bool, made_at: tuple[CodeType, int] | None) -> None:
        self.text = text
        self.is_separate = is_separate
        """Whether the text was given apart from the full message."""
        self.made_at = made_at

    @classmethod
    def of(cls, error: BaseException) -> Attestation | None:
        text = peek(error, "safe_message")
        if not isinstance(text, str):
            return None
        return cls(str.__str__(text), peek(error, "_is_separate") is True, peek(error, "_made_at"))


class ExceptionInfo:
    """One exception as it was at the log call."""

    __slots__ = (
        "args", "attested", "cause", "cls", "context", "facts", "frames", "frames_cut",
        "links_cut", "live", "members", "message", "notes", "raw_message", "safe_facts", "suppressed",
    )  # fmt: skip

    def __init__(self, error: BaseException) -> None:
        self.cls = cls = type(error)
        self.args = args = tuple([arg if type(arg) is str else None for arg in _ARGS.__get__(error)[:8]])
        """The first arguments, raw, with None in place of any that is not a string."""
        is_plain = len(args) == 1 and cls.__str__ is BaseException.__str__
        self.raw_message = (is_plain and args[0]) or render(_message, error)
        """The text before masking and cutting, for matching against templates. Not for storing."""
        self.message = clean(self.raw_message)
        attests = isinstance(error, TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS)
        self.attested = Attestation.of(error) if attests else None
        self.frames, self.frames_cut = traceback_stack(error.__traceback__)
        notes = peek(error, "__notes__")
        self.notes = () if notes is None else _notes(notes)
        self.cause: ExceptionInfo | None = None
        self.context: ExceptionInfo | None = None
        self.suppressed: ExceptionInfo | None = None
        """A context hidden by `raise ... from`. It is neither stored nor sent."""
        self.members: tuple[ExceptionInfo, ...] = ()
        self.links_cut = 0
        """How many linked exceptions were left out, as part of a cycle or past a limit."""
        self.facts: dict[str, Any] = {}
        self.safe_facts: tuple[str, ...] = ()
        self.live: BaseException | None = error
        """The exception itself, held only until the fact hooks have seen it."""

    @property
    def type(self) -> str:
        module = self.cls.__module__
        name = self.cls.__qualname__
        return clean(name if module == "builtins" else f"{module}.{name}")

    def walk(self) -> list[ExceptionInfo]:
        """This exception and every one linked from it, the nearest first."""
        found = [self]
        for info in found:
            if linked := info.cause or info.context or info.suppressed:
                found.append(linked)
            found += info.members
        return found

    def __repr__(self) -> str:
        return f"<ExceptionInfo {self.type}: {self.message!r}>"


_ARGS = vars(BaseException)["args"]  # a subclass may have replaced `.args` with anything


def snapshot_exception(error: BaseException) -> ExceptionInfo:
    return _Snapshot().take(error, ())


class _Snapshot:
    def __init__(self) -> None:
        self._room = MAX_EXCEPTIONS

    def take(self, error: BaseException, ancestors: tuple[int, ...]) -> ExceptionInfo:
        self._room -= 1
        info = ExceptionInfo(error)
        ancestors += (id(error),)
        cause, context = error.__cause__, error.__context__
        if cause is not None:
            info.cause = self._link(info, cause, ancestors)
        elif context is not None and not error.__suppress_context__:
            info.context = self._link(info, context, ancestors)
        elif context is not None and self._fits(context, ancestors):
            info.suppressed = self.take(context, ancestors)
        if isinstance(error, BaseExceptionGroup):
            info.members = tuple(filter(None, [self._link(info, e, ancestors) for e in error.exceptions]))
        return info

    def _link(
        self, parent: ExceptionInfo, error: BaseException, ancestors: tuple[int, ...]
    ) -> ExceptionInfo | None:
        if self._fits(error, ancestors):
            return self.take(error, ancestors)
        parent.links_cut += 1
        return None

    def _fits(self, error: BaseException, ancestors: tuple[int, ...]) -> bool:
        return self._room > 0 and len(ancestors) < MAX_CHAIN and id(error) not in ancestors


def _message(error: BaseException) -> str:
    """`str(error)`, except that a lone t-string is rendered where Python would show its `repr()`."""
    args = _ARGS.__get__(error)
    if len(args) == 1 and is_tstring(args[0]):
        show = type(error).__str__
        if show is KeyError.__str__:
            return repr(text_of(args[0]))
        if peek(show, "__objclass__.__module__") == "builtins":  # a class's own `__str__` knows best
            return text_of(args[0])
    return message_of(error)


def _notes(notes: object) -> tuple[str, ...]:
    if not isinstance(notes, list | tuple):
        return ()
    kept = tuple(clean(render(message_of, note)) for note in notes[:MAX_NOTES])
    return kept if len(notes) <= MAX_NOTES else (*kept, f"<{len(notes) - MAX_NOTES} notes cut>")
