"""The exceptions of an event. Where nothing more is to be said, they are a shape plus messages."""

from __future__ import annotations

from .._base import ARGS, CAUSE, CONTEXT, HIDES_CONTEXT, TRACEBACK, is_clean, peek
from .._base import TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS as AttestedError
from .exceptions import ExceptionInfo, is_exit, snapshot_exception
from .sites import Site

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    Key = tuple[object, ...]

_LONGEST = 5
_LONGEST_KEY = 200
_MAX_SHAPES = 500
_PLAIN_STR = BaseException.__str__
_SAY_MORE = (AttestedError, BaseExceptionGroup)


class Shape:
    """A row of exceptions without their data: their `sites`, the outermost first, and their `links`.

    A link names the attribute that leads to the next exception. The last one is empty.
    """

    __slots__ = ("links", "sites")

    def __init__(self, sites: tuple[Site, ...], links: tuple[str, ...]) -> None:
        self.sites = sites
        self.links = links

    def key(self) -> Key:
        """What `Chain._read_row` gives for exceptions of this shape."""
        key: list[object] = []
        for site, link in zip(self.sites, self.links, strict=True):
            key += id(site.cls), *(id(frame.code) + frame.offset for frame in site.frames), link
        return tuple(key[:-1])

    def filled(self, messages: Sequence[str]) -> ExceptionInfo:
        infos = [
            ExceptionInfo(site, text, text, (text,)) for site, text in zip(self.sites, messages, strict=True)
        ]
        for outer, link, inner in zip(infos, self.links, infos[1:], strict=False):
            setattr(outer, link, inner)
        return infos[0]


_shapes: dict[Key, Shape] = {}


class Chain:
    """Most failures are a few exceptions in a row, each with one short message and nothing else.

    A repeat of such a failure is only a `shape`, under which the gate keeps its work, and its own
    `messages`. It gets a `tree` of `ExceptionInfo` if somebody asks for one. Any other chain gets its tree at
    once. From the moment that there is a tree, it alone counts.
    """

    __slots__ = ("errors", "messages", "shape", "tree")

    errors: list[Any]
    """The live exceptions, in the order of `walk()`. They are held until the hooks have seen them."""
    messages: list[str]
    """Raw. For a chain that had its tree from the start, only the outermost one."""
    shape: Shape
    tree: ExceptionInfo | None

    def __init__(self, outermost: BaseException) -> None:
        key = self._read_row(outermost)
        if shape := _shapes.get(key):
            self.shape, self.tree = shape, None
            return
        self.tree = snapshot_exception(outermost)
        infos = self.tree.walk()
        if 0 < len(key) < _LONGEST_KEY:
            _remember(key, infos)
        self.errors, self.messages = [info.live for info in infos], [self.tree.raw_message]

    @property
    def site(self) -> Site:
        return self.tree.site if self.tree else self.shape.sites[0]

    def unfold(self) -> ExceptionInfo:
        if self.tree is None:
            self.tree = self.shape.filled(self.messages)
            for info, error in zip(self.tree.walk(), self.errors, strict=False):
                info.live = error
        return self.tree

    def let_go(self) -> None:
        """Of the live exceptions, and so of the frames and locals that they hold."""
        self.errors = []
        if self.tree is not None:
            for info in self.tree.walk():
                info.live = None

    def _read_row(self, error: BaseException) -> Key:
        """Fill in `errors` and `messages`, and return their shape's key. It is empty if they have none."""
        key: list[object] = []
        errors = self.errors = []
        messages = self.messages = []
        while len(errors) < _LONGEST:
            cls, args = type(error), ARGS(error)
            says_its_argument = cls.__str__ is _PLAIN_STR and len(args) == 1 and type(args[0]) is str
            if not says_its_argument or peek(error, "__notes__") is not None:
                break
            errors.append(error)
            messages += args
            key.append(id(cls))
            entry = TRACEBACK(error)
            while entry is not None:
                key.append(id(entry.tb_frame.f_code) + entry.tb_lasti)  # an address inside the code object
                entry = entry.tb_next
            if (linked := CAUSE(error)) is not None:
                key.append("cause")
            elif (linked := CONTEXT(error)) is not None:
                key.append("suppressed" if HIDES_CONTEXT(error) else "context")
            else:
                return tuple(key) if is_clean("".join(messages)) else ()
            error = linked
        return ()


def _remember(key: Key, infos: list[ExceptionInfo]) -> None:
    """The shape's sites keep the ids in its key from being reused."""
    shape = Shape(tuple(info.site for info in infos), tuple(map(_link_of, infos)))
    # Compiled code has no offsets, so the key does not tell its lines apart.
    has_offsets = all(frame.offset >= 0 for site in shape.sites for frame in site.frames)
    is_special = any(is_exit(site.cls) or issubclass(site.cls, _SAY_MORE) for site in shape.sites)
    # The keys differ if the snapshot was cut short, or if another thread raised the same exception meanwhile.
    if has_offsets and not is_special and key == shape.key():
        if len(_shapes) >= _MAX_SHAPES:
            _shapes.clear()
        _shapes[key] = shape


def _link_of(info: ExceptionInfo) -> str:
    return next((link for link in ("cause", "context", "suppressed") if getattr(info, link)), "")
