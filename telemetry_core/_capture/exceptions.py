"""Snapshots of exceptions, with their causes, contexts, notes and group members."""

from __future__ import annotations

from .frames import traceback_stack
from .inspection import peek
from .taxonomy import TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS
from .text import clean, ends_of
from .values import SHORT, Copier, exception_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from .frames import Stack

MAX_CHAIN = 50
MAX_EXCEPTIONS = 1_000
MAX_NOTES = 1_000
MAX_FRAMES = 2_000
MAX_FRAMES_IN_ALL = 10_000

_FEW_FRAMES = 10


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

    def __init__(self, error: BaseException, copier: Copier) -> None:
        self.cls = type(error)
        longest, text = copier.longest, exception_text(error)
        self.args = tuple([ends_of(arg, longest) if type(arg) is str else None for arg in _ARGS(error)[:8]])
        """The first arguments, raw, with None in place of any that is not a string."""
        self.raw_message = ends_of(text, longest)
        """The text before masking, for matching against templates. Not for storing."""
        self.message = copier.text(text)
        attests = issubclass(self.cls, TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS)
        self.attested = Attestation.of(error) if attests else None
        self.frames: Stack = ()
        self.frames_cut = 0
        self.notes = _notes(peek(error, "__notes__"), copier)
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
        module, name = peek(self.cls, "__module__"), vars(type)["__qualname__"].__get__(self.cls)
        return clean(f"{module}.{name}" if isinstance(module, str) and module != "builtins" else name, SHORT)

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


# A subclass may have replaced any of these attributes with a property that raises or lies.
_ARGS, _TRACEBACK, _CAUSE, _CONTEXT, _HIDES_CONTEXT = (
    vars(BaseException)[name].__get__
    for name in ("args", "__traceback__", "__cause__", "__context__", "__suppress_context__")
)
_MEMBERS = vars(BaseExceptionGroup)["exceptions"].__get__


def snapshot_exception(error: BaseException) -> ExceptionInfo:
    return _Snapshot().take(error, ())


class _Snapshot:
    def __init__(self) -> None:
        self._exceptions_left = MAX_EXCEPTIONS
        self._frames_left = MAX_FRAMES_IN_ALL
        self._copier = Copier()

    def take(self, error: BaseException, ancestors: tuple[int, ...]) -> ExceptionInfo:
        self._exceptions_left -= 1
        info = ExceptionInfo(error, self._copier)
        limit = min(max(self._frames_left, _FEW_FRAMES), MAX_FRAMES)
        info.frames, info.frames_cut = traceback_stack(_TRACEBACK(error), limit)
        self._frames_left -= len(info.frames)
        ancestors += (id(error),)
        cause, context = _CAUSE(error), _CONTEXT(error)
        if cause is not None:
            info.cause = self._link(cause, ancestors)
            info.links_cut += info.cause is None
        elif context is not None and not _HIDES_CONTEXT(error):
            info.context = self._link(context, ancestors)
            info.links_cut += info.context is None
        elif context is not None:
            info.suppressed = self._link(context, ancestors)
        if issubclass(info.cls, BaseExceptionGroup):
            members = _MEMBERS(error)
            info.members = tuple(filter(None, [self._link(e, ancestors) for e in members[:MAX_EXCEPTIONS]]))
            info.links_cut += len(members) - len(info.members)
        return info

    def _link(self, error: BaseException, ancestors: tuple[int, ...]) -> ExceptionInfo | None:
        if self._exceptions_left <= 0 or len(ancestors) >= MAX_CHAIN or id(error) in ancestors:
            return None
        try:
            return self.take(error, ancestors)
        except RecursionError:  # the stack is nearly full; keep what has been taken
            return None


def _notes(notes: Any, copier: Copier) -> tuple[str, ...]:
    if type(notes) not in (list, tuple):
        return ()
    kept = copier.texts(notes[:MAX_NOTES])
    return tuple(kept) if len(kept) == len(notes) else (*kept, f"<{len(notes) - len(kept)} notes cut>")
