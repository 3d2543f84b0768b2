"""Read a frame's variables, and leave the frame as it was."""

from __future__ import annotations

import gc
import sys
from collections.abc import Collection
from inspect import CO_OPTIMIZED
from types import FrameType

from ..._code.variables import Chain
from .attributes import MISSING

_HAS_SNAPSHOTS = sys.version_info < (3, 13)
"""Before 3.13, `f_locals` copies a function's variables into a dict that the frame keeps."""
_UNSHARED = 3  # the frame's reference to that dict, ours, and that of getrefcount()


def starting_values(frame: FrameType, chains: Collection[Chain]) -> list[object]:
    """The value of each chain's variable, or `MISSING`."""
    names = {chain.variable for chain in chains if chain.scope != "global"}
    local = _locals(frame, names) if names else {}

    def value(chain: Chain) -> object:
        if chain.scope != "global":
            if local is None:
                return MISSING
            if chain.scope == "local" or chain.variable in local:
                return local.get(chain.variable, MISSING)
        return dict.get(frame.f_globals, chain.variable, MISSING)

    return list(map(value, chains))


def _locals(frame: FrameType, names: set[str]) -> dict[str, object] | None:
    """None if reading them could do harm."""
    if _may_be_running_in_parallel(frame):
        return None
    if not frame.f_code.co_flags & CO_OPTIMIZED:
        return _of_a_module_or_class(frame, names)
    if _HAS_SNAPSHOTS:
        return _through_a_snapshot(frame, names)
    proxy = frame.f_locals
    return {name: value for name in names if (value := proxy.get(name, MISSING)) is not MISSING}


def _of_a_module_or_class(frame: FrameType, names: set[str]) -> dict[str, object] | None:
    if _HAS_SNAPSHOTS and frame.f_code.co_cellvars:  # they would be written to the class's namespace
        return None
    namespace = frame.f_locals
    return {name: namespace[name] for name in names if name in namespace} if type(namespace) is dict else None


def _through_a_snapshot(frame: FrameType, names: set[str]) -> dict[str, object] | None:
    code = frame.f_code
    if "locals" in code.co_names or "vars" in code.co_names:  # the function may be using that very dict
        return None
    snapshot = frame.f_locals
    found = {name: snapshot[name] for name in names if name in snapshot}
    # Left full, it would keep objects alive. But under a debugger, Python copies it back into the frame.
    is_traced = any(hook is not None for hook in (frame.f_trace, sys.gettrace(), sys.getprofile()))
    if not is_traced and sys.getrefcount(snapshot) == _UNSHARED:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            snapshot.pop(name, None)
    return found


def _may_be_running_in_parallel(frame: FrameType) -> bool:
    """Without the GIL, it is not safe to read the locals of a frame that another thread is running."""
    if getattr(sys, "_is_gil_enabled", lambda: True)():
        return False
    if any(part is frame.f_code for part in gc.get_referents(frame)):  # only a finished frame owns its code
        return False
    caller = sys._getframe().f_back
    while caller is not None and caller is not frame:
        caller = caller.f_back
    return caller is None
