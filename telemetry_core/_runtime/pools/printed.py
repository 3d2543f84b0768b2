"""Read a traceback as Python prints it."""

from __future__ import annotations

import linecache
import re
from traceback import FrameSummary, StackSummary
from typing import NamedTuple

from ..._capture import ExceptionInfo, Frame
from ..._capture.exceptions import MAX_NOTES
from ..._code.steps import Span, failing_offsets

_HEADING = "\nTraceback (most recent call last):\n"
_BLOCK = re.compile(r"((?:  .*\n)*+)([\w.<>]*)(?:: )?")
_FRAME = re.compile(r'^(  File "([^"\n]*)", line (\d{1,9}), in (.*)\n(?:    .*\n)*+)(  \[)?', re.MULTILINE)
_COMPARED = 100
_MAX_SPANS = 100
_MAX_SOURCE = 5_000
_ODD_ESCAPE = re.compile(r"""\\[^\\'"abfnrtvxNuU0\n]""")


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
    offsets = failing_offsets(frame.code, frame.line, cls)
    if len(offsets) > _MAX_SPANS or not all(_can_print(printed.path, span) for span in offsets):
        return -1
    fitting = [offset for span, offset in offsets.items() if _text(printed, span) == printed.text]
    return fitting[0] if len(fitting) == 1 else -1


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
