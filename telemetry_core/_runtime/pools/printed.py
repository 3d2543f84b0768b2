"""Read a traceback as Python prints it."""

from __future__ import annotations

import linecache
import re
from dis import opname
from traceback import FrameSummary, StackSummary
from typing import Any, NamedTuple

from ..._capture import ExceptionInfo, Frame
from ..._capture.exceptions import MAX_NOTES

_HEADING = "\nTraceback (most recent call last):\n"
_BLOCK = re.compile(r"((?:  .*\n)*+)([\w.<>]*)(?:: )?")
_FRAME = re.compile(r'^(  File "([^"\n]*)", line (\d{1,9}), in (.*)\n(?:    .*\n)*+)(  \[)?', re.MULTILINE)
_COMPARED = 100
_MAX_SPANS = 100
_MAX_SOURCE = 5_000
_ODD_ESCAPE = re.compile(r"""\\[^\\'"abfnrtvxNuU0\n]""")
_HARMLESS = (
    "CACHE", "COPY", "EXTENDED_ARG", "JUMP", "KW_NAMES", "LOAD_ASSERTION_ERROR", "LOAD_COMMON_CONSTANT",
    "LOAD_CONST", "LOAD_SMALL_INT", "NOP", "NOT_TAKEN", "POP_", "PRECALL", "PUSH_NULL", "RERAISE", "RETURN",
    "SWAP", "TO_BOOL",
)  # fmt: skip

Span = tuple[int, int, int, int]


class PrintedFrame(NamedTuple):
    text: str
    path: str
    line: int
    function: str


def frames_of(info: ExceptionInfo, printout: ExceptionInfo) -> tuple[PrintedFrame, ...]:
    """Those of the last exception in a printed chain, if that is `info`."""
    if info.members or len(info.notes) > MAX_NOTES:
        return ()
    notes = (note for note in info.notes if _HEADING in f"\n{note}" and note in printout.message)
    quoted = "\n".join((info.raw_message, *notes)).count(_HEADING)
    blocks = printout.raw_message.split(_HEADING)[1:]
    if len(blocks) <= quoted or not (found := _BLOCK.match(block := blocks[-1 - quoted])):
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


def offset_of(frame: Frame, printed: PrintedFrame, cls: type) -> int:
    """That of the one step which Python would underline just so, or else -1, for the line as a whole.

    A guess would not do: the data could then choose among the literals of steps that were never reached.
    """
    steps: dict[Any, dict[str, int]] = {}
    code = frame.code
    for index, (opcode, span) in enumerate(zip(code.co_code[::2], code.co_positions(), strict=False)):
        if span[0] == frame.line and not opname[opcode].startswith(_HARMLESS):
            steps.setdefault(span, {}).setdefault(opname[opcode], 2 * index)
    if len(steps) > _MAX_SPANS or not all(_can_print(printed.path, span) for span in steps):
        return -1
    fitting = [kinds for span, kinds in steps.items() if _text(printed, span) == printed.text]
    if len(fitting) != 1:
        return -1
    (kinds,) = fitting
    if cls is AssertionError and "RAISE_VARARGS" in kinds:  # which shares the span of the assert's test
        return kinds["RAISE_VARARGS"]
    # An augmented assignment reads and stores at one place.
    offsets = [at for name, at in kinds.items() if len(kinds) == 1 or not name.startswith("STORE")]
    return offsets[0] if len(offsets) == 1 else -1


def _can_print(path: str, span: Span) -> bool:
    """Printing parses the source, which takes time, and warns the host of an escape such as `\\d`."""
    source = "".join(linecache.getlines(path)[span[0] - 1 : span[1]])
    return len(source) <= _MAX_SOURCE and not _ODD_ESCAPE.search(source)


def _text(printed: PrintedFrame, span: Span) -> str:
    line, end_line, column, end_column = span
    summary = FrameSummary(
        printed.path, line, printed.function, end_lineno=end_line, colno=column, end_colno=end_column
    )
    return StackSummary().format_frame_summary(summary)
