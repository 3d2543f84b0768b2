"""Tell the statements of a function apart, without the source and, given bytecode, without their lines.

A short secret could be guessed from its hash, so a literal takes part only if it leaves anyway.
"""

from __future__ import annotations

from bisect import bisect_left
from operator import itemgetter

from .._capture import Frame
from .steps import NAMING, Step, is_too_large, steps_of

Point = tuple[int, int]


def statement_key(frame: Frame, message: str) -> tuple[list[str], int]:
    """What the failing step spells, and how many steps before it in the function spell the same."""
    if is_too_large(frame.code):  # the line has to do
        return [], frame.line - frame.code.co_firstlineno
    steps = steps_of(frame.code)
    so_far = [step for step in steps if step.offset <= frame.offset]
    if not so_far:  # only the line is known, if that
        return [], frame.line and frame.line - frame.code.co_firstlineno
    worded = sorted((*_span(step), word) for step in steps for word in _words(step, message))

    def spelled(start: Point, end: Point) -> list[str]:
        first, last = (bisect_left(worded, point, key=itemgetter(0)) for point in (start, end))
        return sorted({word for _, its_end, word in worded[first:last] if its_end <= end})

    failing = so_far[-1]
    span = _span(failing)
    words = spelled(*span)
    alike = {_span(step) for step in steps if step.name == failing.name}
    return words, sum(spelled(*other) == words for other in alike if other < span)


def line_key(frame: Frame) -> int:
    """Counted from the function's start, so that edits above it change nothing. Lambdas share a name."""
    is_nameless = frame.code.co_name.startswith("<")
    return frame.line if is_nameless else frame.line - frame.code.co_firstlineno


def _span(step: Step) -> tuple[Point, Point]:
    line, end_line, column, end_column = step.span
    return (line or 0, column or 0), (end_line or 0, 1 if end_column is None else end_column)


def _words(step: Step, message: str) -> tuple[str, ...]:
    value = step.value
    if step.opcode in NAMING or step.name in ("BINARY_OP", "COMPARE_OP"):
        return value if type(value) is tuple else (value,)
    if step.name == "LOAD_CONST" and type(value) is str and value in message:
        return (repr(value),)
    return ()
