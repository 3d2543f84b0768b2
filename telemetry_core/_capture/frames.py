"""Places in the program. A `Frame` holds a code object and an offset, never a live frame."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType, TracebackType
    from typing import Any

_MAX_INTERNED = 20_000


class Frame:
    """One instruction of one code object. Frames are interned, so stacks make cheap cache keys."""

    __slots__ = ("code", "line", "module", "offset")

    def __init__(self, code: CodeType, offset: int, module: str) -> None:
        self.code = code
        self.offset = offset
        self.module = module
        """The module that the code claims to belong to. Nothing has verified it."""
        lines = (line for start, end, line in code.co_lines() if start <= offset < end)
        self.line = next(lines, None) or code.co_firstlineno

    @property
    def path(self) -> str:
        return self.code.co_filename

    @property
    def function(self) -> str:
        return self.code.co_qualname

    def __repr__(self) -> str:
        return f"<Frame {self.path}:{self.line} in {self.function}>"


Stack = tuple[Frame, ...]
"""Outermost first."""

# Keyed by id, because code from different files can compare equal. The value keeps the code alive.
_interned: dict[tuple[int, int], Frame] = {}


def frame_at(frame: FrameType) -> Frame:
    """Where a running frame stands now."""
    return _interned.get((id(frame.f_code), frame.f_lasti)) or _intern(frame, frame.f_lasti)


def call_stack(frame: FrameType | None, depth: int) -> Stack:
    """The innermost `depth` frames of the stack that ends in `frame`."""
    frames = []
    while frame is not None and depth:
        frames.append(frame_at(frame))
        frame, depth = frame.f_back, depth - 1
    return tuple(frames[::-1])


def traceback_stack(traceback: TracebackType | None, limit: int) -> tuple[Stack, int]:
    """The frames of a traceback, and how many were cut from its middle."""
    frames = []
    while traceback is not None:
        frame, offset = traceback.tb_frame, traceback.tb_lasti
        frames.append(_interned.get((id(frame.f_code), offset)) or _intern(frame, offset))
        traceback = traceback.tb_next
    if (cut := len(frames) - limit) <= 0:
        return tuple(frames), 0
    return (*frames[: limit // 2], *frames[-limit // 2 :]), cut


def module_name(module_globals: dict[str, Any]) -> str:
    """The name under which a module was imported. Some give themselves another `__name__`."""
    name = module_globals.get("__name__")
    if name not in ("__main__", "__mp_main__"):
        name = getattr(module_globals.get("__spec__"), "name", name)
    return name if type(name) is str else ""


def _intern(frame: FrameType, offset: int) -> Frame:
    if len(_interned) >= _MAX_INTERNED:
        _interned.clear()
    made = Frame(frame.f_code, offset, module_name(frame.f_globals))
    _interned[id(frame.f_code), offset] = made
    return made
