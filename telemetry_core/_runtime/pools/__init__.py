"""Give an exception that comes back from a process pool the frames that it had in the worker.

The pool sends them as text, in a stand-in for the exception's cause. Like a crash dump, that text only
selects among trusted code.
"""

from __future__ import annotations

import os
import time
from functools import lru_cache

from ..._capture import ExceptionInfo, Frame, Site, named_stack
from ..._capture.exceptions import MAX_FRAMES
from ..._config.schema import Config
from ..._privacy.gate import PYTHON
from ..._privacy.splitter import NativeCrash, Splitter
from ..._system.environment import beginning
from .printed import PrintedFrame, frames_of, offset_of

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

    def add_to(self, outermost: ExceptionInfo) -> None:
        for info in outermost.walk():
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
