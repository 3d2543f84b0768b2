"""Snapshots of exceptions, with their causes, contexts, notes and group members."""

from __future__ import annotations

from _weakref import ref

from .._base import (
    ARGS,
    CAUSE,
    CONTEXT,
    HIDES_CONTEXT,
    SHORT,
    TRACEBACK,
    TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS,
    conceal,
    ends_of,
    peek,
)
from .sites import Site, Stack, raise_site
from .values import Copier, exception_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_CHAIN = 50
MAX_EXCEPTIONS = 1_000
MAX_NOTES = 1_000
MAX_FRAMES = 2_000
MAX_FRAMES_IN_ALL = 10_000

_FEW_FRAMES = 10
_MAX_ARGS = 8
_NAME, _BASES = vars(type)["__name__"].__get__, vars(type)["__mro__"].__get__
_EXITS = ("SystemExit", "ClickException", "Exit")  # by name, because Typer has its own copy of click
_MEMBERS = vars(BaseExceptionGroup)["exceptions"].__get__


class Variable:
    """What a failing statement names: a `name` such as `order.total`, and its `value` as a masked text.

    `frame` is an index into the exception's `frames`. `shape` is set only with `variables = "shapes"`.
    """

    __slots__ = ("_cls", "frame", "name", "shape", "value")

    def __init__(self, frame: int, name: str, value: str, cls: type) -> None:
        self.frame = frame
        self.name = name
        self.value = value
        self.shape: str | None = None
        self._cls = ref(cls)

    @property
    def cls(self) -> type:
        """The value's class. It is not kept alive, and is `object` once it has gone."""
        cls = self._cls()
        return object if cls is None else cls

    def __repr__(self) -> str:
        return f"<Variable {self.name} = {self.value}>"


class ExceptionInfo:
    """One exception as it was at the log call, with its `type`, `message` and `frames`."""

    notes: tuple[str, ...] = ()
    cause: ExceptionInfo | None = None
    context: ExceptionInfo | None = None
    suppressed: ExceptionInfo | None = None
    """A context hidden by `raise ... from`. It is neither stored nor sent."""
    members: tuple[ExceptionInfo, ...] = ()
    links_cut = 0
    """How many linked exceptions were left out, as part of a cycle or past a limit."""
    safe_facts: tuple[str, ...] = ()
    """The keys of the facts that may leave."""
    variables: tuple[Variable, ...] = ()
    """Empty unless the config's `variables` asks for them."""
    attested: tuple[str, bool, Any] | None = None
    """What an attested error claims: the text, whether that was given apart from the full message, and the
    code and offset at which it was made. The splitter decides whether it counts."""

    def __init__(self, site: Site, message: str, raw_message: str, args: Any, live: Any = None) -> None:
        self.site = site
        self.message = message
        self.raw_message = raw_message
        """The text before masking, for matching against templates. Not for storing."""
        self.args: tuple[str | None, ...] = args
        """The first arguments, raw, with None in place of any that is not a string."""
        self.facts: dict[str, Any] = {}
        self.live: BaseException | None = live
        """The exception itself, held only until the fact hooks have seen it."""

    @property
    def type(self) -> str:
        return self.site.type

    @property
    def frames(self) -> Stack:
        return self.site.frames

    @property
    def frames_cut(self) -> int:
        return self.site.frames_cut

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


def snapshot_exceptions(error: BaseException) -> list[ExceptionInfo]:
    """`error`, and then each exception that is linked from it."""
    snapshot = _Snapshot()
    snapshot.take(error, ())
    return snapshot.taken


class _Snapshot(Copier):
    """Copies an exception and all that it links to, within one budget."""

    _frames_left = MAX_FRAMES_IN_ALL

    def __init__(self) -> None:
        Copier.__init__(self)
        self.taken: list[ExceptionInfo] = []

    def take(self, error: BaseException, ancestors: tuple[int, ...]) -> ExceptionInfo:
        cls, limit = type(error), min(max(self._frames_left, _FEW_FRAMES), MAX_FRAMES)
        site = raise_site(cls, TRACEBACK(error), limit)
        self._frames_left -= len(site.frames)
        info = self._with_its_texts(error, site)
        self.taken.append(info)
        if issubclass(cls, TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS):
            info.attested = _attestation(error)

        ancestors += (id(error),)
        cause, context = CAUSE(error), CONTEXT(error)
        if cause is not None:
            info.cause = self._link(cause, ancestors)
            info.links_cut += info.cause is None
        elif context is not None and HIDES_CONTEXT(error) and not _is_exit(self.taken[0].site.cls):
            info.suppressed = self._link(context, ancestors)
        elif context is not None:
            info.context = self._link(context, ancestors)
            info.links_cut += info.context is None
        if issubclass(cls, BaseExceptionGroup):
            members = _MEMBERS(error)
            info.members = tuple(filter(None, [self._link(e, ancestors) for e in members[:MAX_EXCEPTIONS]]))
            info.links_cut += len(members) - len(info.members)
        return info

    def _with_its_texts(self, error: BaseException, site: Site) -> ExceptionInfo:
        args, longest = ARGS(error), self.longest
        text = exception_text(error, args)
        raw_args = [ends_of(arg, longest) if type(arg) is str else None for arg in args[:_MAX_ARGS]]
        info = ExceptionInfo(site, self.text(text), ends_of(text, longest), tuple(raw_args), error)
        notes = peek(error, "__notes__")
        if notes is not None and type(notes) in (list, tuple):
            info.notes = tuple(self.texts(notes[:MAX_NOTES]))
            if len(info.notes) < len(notes):
                info.notes += (f"<{len(notes) - len(info.notes)} notes cut>",)
        return info

    def _link(self, error: BaseException, ancestors: tuple[int, ...]) -> ExceptionInfo | None:
        if len(self.taken) >= MAX_EXCEPTIONS or len(ancestors) >= MAX_CHAIN or id(error) in ancestors:
            return None
        try:
            return self.take(error, ancestors)
        except RecursionError:  # the stack is nearly full; keep what has been taken
            return None


def _is_exit(cls: type) -> bool:
    """Whether it ends the program, as `SystemExit` does. Then even a hidden context is kept.

    An exit says little by itself, and `from None` on the way to it only spares the user a traceback.
    """
    return any(_NAME(base) in _EXITS for base in _BASES(cls))


def _attestation(error: BaseException) -> tuple[str, bool, Any] | None:
    if not isinstance(text := peek(error, "safe_message"), str):
        return None
    return str.__str__(conceal(text, 4 * SHORT)), peek(error, "_is_separate") is True, peek(error, "_made_at")
