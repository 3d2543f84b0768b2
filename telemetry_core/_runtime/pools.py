"""Give an exception that comes back from a process pool the frames that it had in the worker.

The pool sends them as text, in a stand-in for the exception's cause. Like a crash dump, that text only
selects among trusted code.
"""

from __future__ import annotations

import linecache
import os
import re
import time
from collections.abc import Iterable
from functools import lru_cache
from traceback import FrameSummary, StackSummary
from typing import NamedTuple

from .._capture import ExceptionInfo, Frame, Site, named_stack
from .._capture.exceptions import MAX_FRAMES, MAX_NOTES
from .._code.steps import Span, failing_offsets
from .._config.schema import Config
from .._privacy.gate import PYTHON
from .._privacy.splitter import NativeCrash, Splitter
from .._system.environment import beginning

_STAND_INS = frozenset(
    {
        "concurrent.futures.process._RemoteTraceback",
        "joblib.externals.loky.process_executor._RemoteTraceback",
        "multiprocessing.pool.RemoteTraceback",
    }
)
_EXACT_FRAMES = 50


class WorkerFrames:
    def __init__(self, config: Config, splitter: Splitter) -> None:
        self._config = config
        self._splitter = splitter
        self._extended = lru_cache(maxsize=64)(self._extend)

    def add_to(self, infos: Iterable[ExceptionInfo]) -> None:
        for info in infos:
            if info.cause and info.cause.type in _STAND_INS and (printed := frames_of(info, info.cause)):
                info.site = self._extended(info.site, printed)

    def _extend(self, site: Site, printed: tuple[PrintedFrame, ...]) -> Site:
        kept = printed[-max(MAX_FRAMES - len(site.frames), 1) :]
        distinct = list(set(kept))
        named = tuple((each.path, each.line, each.function) for each in distinct)
        located = zip(self._splitter.locate(self._as_a_crash(named)), distinct, strict=True)
        innermost = set(kept[-_EXACT_FRAMES:])
        exact = []
        for frame, each in located:
            offset = offset_of(frame, each, site.cls) if frame and each in innermost else -1
            exact.append(frame and Frame(frame.code, offset, frame.module, frame.line))
        frames = dict(zip(distinct, named_stack(named, exact), strict=True))
        cut = site.frames_cut + len(printed) - len(kept)
        return Site((*site.frames, *(frames[each] for each in kept)), site.cls, cut)

    def _as_a_crash(self, named: tuple[tuple[str, int, str], ...]) -> NativeCrash:
        config = self._config
        return NativeCrash(
            id=config.session_id,
            session_id=config.session_id,
            version=config.version,
            environment=config.environment,
            python=PYTHON,
            remote=config.remote,
            pid=os.getpid(),
            cwd="",
            started=beginning.time,
            import_roots=(),
            ended=time.time(),
            frames=named,
        )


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
