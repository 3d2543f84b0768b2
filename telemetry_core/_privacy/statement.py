"""Tell the statements of a function apart, without the source and, given bytecode, without their lines.

A short secret could be guessed from its hash, so a literal takes part only if it leaves anyway.
"""

from __future__ import annotations

import dis
from bisect import bisect_left
from functools import lru_cache
from types import CodeType

from .._capture import Frame

_NAMING = {*dis.hasname, *dis.haslocal, *dis.hasfree}
_OPERATORS = ("BINARY_OP", "COMPARE_OP")
MAX_BYTECODE = 100_000
"""In bytes. To decode a larger body would hold up the log call."""

Point = tuple[int, int]


def statement_key(frame: Frame, message: str) -> tuple[list[str], int]:
    """What the failing step spells, and how many steps before it in the function spell the same."""
    if len(frame.code.co_code) > MAX_BYTECODE:  # the line has to do
        return [], frame.line - frame.code.co_firstlineno
    steps = _steps(frame.code, id(frame.code))
    so_far = [step for step in steps if step.offset <= frame.offset]
    if not so_far:  # only the line is known, if that
        return [], frame.line and frame.line - frame.code.co_firstlineno
    starts = [_span(step)[0] for step in steps]

    def spelled(start: Point, end: Point) -> list[str]:
        inside = steps[bisect_left(starts, start) : bisect_left(starts, end)]
        return sorted({word for step in inside if _span(step)[1] <= end for word in _words(step, message)})

    failing = max(so_far, key=lambda step: step.offset)
    span = _span(failing)
    words = spelled(*span)
    earlier = {_span(step) for step in steps if step.opname == failing.opname and _span(step) < span}
    return words, sum(spelled(*other) == words for other in earlier)


def line_key(frame: Frame) -> int:
    """Counted from the function's start, so that edits above it change nothing. Lambdas share a name."""
    is_nameless = frame.code.co_name.startswith("<")
    return frame.line if is_nameless else frame.line - frame.code.co_firstlineno


@lru_cache(maxsize=8)
def _steps(code: CodeType, identity: int) -> list[dis.Instruction]:
    """In the order of the source. `identity` is there because different code objects can compare equal."""
    return sorted(dis.get_instructions(code), key=_span)


def _span(step: dis.Instruction) -> tuple[Point, Point]:
    line, end_line, column, end_column = step.positions or (0, 0, 0, 0)
    return (line or 0, column or 0), (end_line or 0, 1 if end_column is None else end_column)


def _words(step: dis.Instruction, message: str) -> tuple[str, ...]:
    value = step.argval
    if step.opcode in _NAMING:
        return value if type(value) is tuple else (str(value),)
    if step.opname in _OPERATORS:
        return (step.argrepr,)
    if step.opname == "LOAD_CONST" and type(value) is str and value in message:
        return (repr(value),)
    return ()
