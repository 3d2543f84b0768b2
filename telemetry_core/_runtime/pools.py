"""Give an exception that comes back from a process pool the frames that it had in the worker.

The pool sends them as text, in a stand-in for the exception's cause. Like a crash dump, that text only
selects among trusted code.
"""

from __future__ import annotations

import os
import re
import time
from functools import lru_cache

from .._capture import ExceptionInfo, Site, named_stack
from .._capture.environment import STARTED
from .._capture.exceptions import MAX_FRAMES
from .._config.schema import Config
from .._privacy.gate import PYTHON
from .._privacy.native_crash import NativeCrash
from .._privacy.program_text import Splitter

Named = tuple[tuple[str, int, str], ...]
"""The file, line and function of each frame, outermost first."""

_STAND_INS = frozenset(
    {
        "concurrent.futures.process._RemoteTraceback",
        "joblib.externals.loky.process_executor._RemoteTraceback",
        "multiprocessing.pool.RemoteTraceback",
    }
)
_HEADING = "\nTraceback (most recent call last):\n"
_BLOCK = re.compile(r"\A((?:  .*\n)*+)")
_CLASS = re.compile(r"[\w.<>]+(: )?")
_FRAME = re.compile(r'^  File "([^"\n]*)", line (\d{1,9}), in (.*)', re.MULTILINE)


class WorkerFrames:
    def __init__(self, config: Config, splitter: Splitter) -> None:
        self._config = config
        self._splitter = splitter
        self._extended = lru_cache(maxsize=256)(self._extend)

    def add_to(self, outermost: ExceptionInfo) -> None:
        for info in outermost.walk():
            if info.cause and info.cause.type in _STAND_INS and not info.frames_cut:
                named = _frames_in(info.cause.raw_message, info.raw_message)
                if 0 < len(named) <= MAX_FRAMES - len(info.frames):
                    info.site = self._extended(info.site, named)

    def _extend(self, site: Site, named: Named) -> Site:
        config = self._config
        this_run = NativeCrash(
            id=config.session_id,
            session_id=config.session_id,
            version=config.version,
            environment=config.environment,
            python=PYTHON,
            remote=config.remote,
            pid=os.getpid(),
            cwd="",
            started=STARTED,
            import_roots=(),
            ended=time.time(),
            frames=named,
        )
        return Site(site.frames + named_stack(named, self._splitter.locate(this_run)), site.cls)


def _frames_in(text: str, message: str) -> Named:
    """Those of the last exception in a printed chain, and not those of a traceback that a message quotes."""
    blocks = text.removesuffix(f'{message}\n"""').split(_HEADING)
    frames, after = _BLOCK.split(blocks[-1], maxsplit=1)[1:]
    is_alone = len(blocks) == 2 and not blocks[0].strip('\n"')
    if is_alone or (len(blocks) > 1 and _CLASS.fullmatch(after)):
        return tuple((path, int(line), function) for path, line, function in _FRAME.findall(frames))
    return ()
