"""Read a traceback as Python prints it."""

from __future__ import annotations

import re
from dis import opname
from traceback import FrameSummary, StackSummary
from typing import Any, NamedTuple

from ..._capture import ExceptionInfo, Frame

_HEADING = "\nTraceback (most recent call last):\n"
_BLOCK = re.compile(r"((?:  .*\n)*+)([\w.<>]*)(?:: )?")
_FRAME = re.compile(r'^(  File "([^"\n]*)", line (\d{1,9}), in (.*)\n(?:    .*\n)*+)(  \[)?', re.MULTILINE)
_COMPARED = 100
_MAX_SPANS = 100
_CANNOT_FAIL = ("CACHE", "EXTENDED_ARG", "RETURN")
_LIKELIEST = ("RAISE", "CALL", "BINARY", "STORE_SUBSCR", "DELETE", "LOAD_ATTR", "LOAD_METHOD", "")
"""Among the steps of one expression."""


class PrintedFrame(NamedTuple):
    text: str
    path: str
    line: int
    function: str


def frames_of(info: ExceptionInfo, printout: ExceptionInfo) -> tuple[PrintedFrame, ...]:
    """Those of the last exception in a printed chain, if that is `info`."""
    quoted = "\n".join((info.raw_message, *info.notes)).count(_HEADING)
    blocks = printout.raw_message.split(_HEADING)[1:]
    if info.members or len(blocks) <= quoted or not (found := _BLOCK.match(block := blocks[-1 - quoted])):
        return ()
    if found[2].rpartition(".")[2] != info.type.rpartition(".")[2]:
        return ()
    # A cut can take the last heading with it, and leave a cause of the same class in its place.
    may_be_cut = printout.message != printout.raw_message
    if may_be_cut and not block.startswith(info.raw_message[:_COMPARED], found.end()):
        return ()
    frames = []
    for text, path, line, function, repeats in _FRAME.findall(found[1]):
        frames.append(PrintedFrame(text, path, int(line), function))
        if repeats:  # "Previous line repeated", perhaps at another of its steps
            frames.append(PrintedFrame("", path, int(line), function))
    return tuple(frames)


def at_its_step(frame: Frame, printed: PrintedFrame) -> Frame:
    """The step that Python would underline just so. If several expressions fit, only the line is known.

    A guess would not do: the data could then choose among the literals of steps that were never reached.
    """
    steps: dict[Any, list[tuple[str, int]]] = {}
    for index, (opcode, span) in enumerate(
        zip(frame.code.co_code[::2], frame.code.co_positions(), strict=False)
    ):
        if span[0] == frame.line and not opname[opcode].startswith(_CANNOT_FAIL):
            steps.setdefault(span, []).append((opname[opcode], 2 * index))
    fitting = [span for span in steps if len(steps) <= _MAX_SPANS and _text(printed, span) == printed.text]
    offset = -1
    if len(fitting) == 1:
        offset = next(at for kind in _LIKELIEST for name, at in steps[fitting[0]] if name.startswith(kind))
    found = Frame(frame.code, offset, frame.module)
    found.line = frame.line
    return found


def _text(printed: PrintedFrame, span: tuple[int, int, int, int]) -> str:
    line, end_line, column, end_column = span
    summary = FrameSummary(
        printed.path, line, printed.function, end_lineno=end_line, colno=column, end_colno=end_column
    )
    return StackSummary().format_frame_summary(summary)
