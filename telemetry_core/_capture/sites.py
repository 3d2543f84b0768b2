"""Places in the program. They hold code objects and offsets, never a live frame, and so no data.

All that depends on the code alone is worked out once, and kept under its `Site`.
"""

from __future__ import annotations

from .._base import SHORT, clean, peek

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import CodeType, FrameType, TracebackType
    from typing import Any

_MAX_REMEMBERED_FRAMES = 20_000
_LINE_ZERO = -1  # no instruction has an offset below this one


class Frame:
    """One instruction of one code object. It has a `path`, a `function` and a `line`."""

    __slots__ = ("code", "function", "line", "module", "offset", "path")

    def __init__(self, code: CodeType, offset: int, module: str, line: int | None = None) -> None:
        """`line` is for a frame whose `offset` does not tell it."""
        self.code = code
        self.offset = offset
        self.module = module
        """The module that the code claims to belong to. Nothing has verified it."""
        self.path = clean(code.co_filename, SHORT)
        self.function = clean(code.co_qualname, SHORT)
        if line is None:
            lines = (number for start, end, number in code.co_lines() if start <= offset < end)
            line = _LINE_ZERO - offset if self.is_line_only else next(lines, None) or code.co_firstlineno
        self.line = line

    @property
    def is_line_only(self) -> bool:
        """Whether Nuitka compiled it. Then its code is a stand-in, and its offset stands for its line."""
        return self.offset < _LINE_ZERO

    def __repr__(self) -> str:
        return f"<Frame {self.path}:{self.line} in {self.function}>"


Stack = tuple[Frame, ...]
"""Frames, outermost first."""


class Site:
    """Where a log call stands, or where an exception of one class was raised. Repeats get the same object."""

    __slots__ = ("cls", "frames", "frames_cut", "type")

    def __init__(self, frames: Stack = (), cls: type = object, frames_cut: int = 0) -> None:
        self.frames = frames
        self.frames_cut = frames_cut
        self.cls: Any = cls
        module, name = peek(cls, "__module__"), vars(type)["__qualname__"].__get__(cls)
        is_dotted = isinstance(module, str) and module != "builtins"
        self.type = clean(f"{module}.{name}" if is_dotted else name, SHORT)


NOWHERE = Site()

# Keyed by ids, because code from different files can compare equal. Each value keeps its ids in use.
_sites: dict[tuple[int, ...], Site] = {}
_frames: dict[tuple[int, int], Frame] = {}
_remembered_frames = 0


def call_site(caller: FrameType | None, depth: int) -> Site:
    """The innermost `depth` frames of the stack that ends in `caller`."""
    if caller is None:
        return NOWHERE
    # `f_lasti` is 0 in Nuitka's frames, so the slower `_offset` is asked only then.
    key: tuple[int, ...] = id(caller.f_code), caller.f_lasti or _offset(caller)
    frame: FrameType | None = caller
    while len(key) < 2 * depth and frame and (frame := frame.f_back):
        key += id(frame.f_code), frame.f_lasti or _offset(frame)
    if (site := _sites.get(key)) is None:
        places = [(caller, _offset(caller))]
        while len(places) < depth and (frame := places[-1][0].f_back):
            places.append((frame, _offset(frame)))
        site = _remember(key, Site(_stack(places[::-1])))
    return site


def definition_site(function: Any) -> Site | None:
    """Where the code of a function or a method begins. None for any other callable."""
    function = getattr(function, "__func__", function)
    if not hasattr(function, "__code__"):
        return None
    key = id(function.__code__), 0
    frame = _frame(function.__code__, 0, module_name(function.__globals__))
    return _sites.get(key) or _remember(key, Site((frame,)))


def raise_site(cls: type, traceback: TracebackType | None, limit: int) -> Site:
    """The frames of a traceback. Past `limit`, those in the middle are left out."""
    ids, entry = [id(cls)], traceback
    while entry is not None:
        # One number for each frame: the code's address plus the offset. Compiled code has no offset, so its
        # line goes into the bits above the address.
        offset = entry.tb_lasti
        ids.append(id(entry.tb_frame.f_code) + (offset if offset >= 0 else (entry.tb_lineno or 0) << 64))
        entry = entry.tb_next
    key = tuple(ids)
    site = _sites.get(key)
    if site is None or len(site.frames) > limit:
        places = []
        while traceback is not None:
            places.append((traceback.tb_frame, _offset(traceback.tb_frame, traceback)))
            traceback = traceback.tb_next
        if (cut := len(places) - limit) > 0:
            return Site(_stack(places[: limit // 2] + places[limit // 2 + cut :]), cls, cut)
        site = _remember(key, Site(_stack(places), cls))
    return site


def named_stack(named: Sequence[tuple[str, int, str]], located: Sequence[Frame | None]) -> Stack:
    """Frames that are known only by file, line and function, with those of them whose code was found."""
    return tuple(frame or _stand_in(*names) for frame, names in zip(located, named, strict=True))


def _stand_in(path: str, line: int, function: str) -> Frame:
    """For the local log. It belongs to no module, so no splitter trusts it."""
    return Frame(compile("", "", "exec").replace(co_filename=path, co_qualname=function), -1, "", line)


def module_name(module_globals: dict[str, Any]) -> str:
    """The name under which a module was imported. Some give themselves another `__name__`."""
    name = module_globals.get("__name__")
    if name not in ("__main__", "__mp_main__"):
        name = getattr(module_globals.get("__spec__"), "name", name)
    return name if type(name) is str else ""


def _offset(frame: FrameType, entry: TracebackType | None = None) -> int:
    """Where a frame stands, or stood when it was entered in a traceback. Nuitka's frames know only lines."""
    if type(frame).__name__ == "compiled_frame":
        return _LINE_ZERO - (entry.tb_lineno if entry else frame.f_lineno)
    return entry.tb_lasti if entry else frame.f_lasti


def _stack(places: list[tuple[FrameType, int]]) -> Stack:
    return tuple(_frame(frame.f_code, offset, module_name(frame.f_globals)) for frame, offset in places)


def _frame(code: CodeType, offset: int, module: str) -> Frame:
    """Sites share their frames, so that what is learnt about a frame serves them all."""
    if len(_frames) > _MAX_REMEMBERED_FRAMES:
        _frames.clear()
    key = id(code), offset
    return _frames.get(key) or _frames.setdefault(key, Frame(code, offset, module))


def _remember(key: tuple[int, ...], site: Site) -> Site:
    global _remembered_frames
    if _remembered_frames > _MAX_REMEMBERED_FRAMES:
        _sites.clear()
        _remembered_frames = 0
    _remembered_frames += len(site.frames) + 4  # the site itself weighs about as much as four
    return _sites.setdefault(key, site)
