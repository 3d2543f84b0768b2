"""What a parent can know of the processes that may leave events in its outbox."""

from __future__ import annotations

import os
import sys

if sys.platform == "win32":
    import _winapi

    _NO_SUCH_PROCESS = 87  # ERROR_INVALID_PARAMETER


def has_children() -> bool:
    """True where the system cannot tell. No child is reaped."""
    if sys.platform == "linux":
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except OSError as error:
            return not isinstance(error, ChildProcessError)
    return True


def has_ended(pid: int) -> bool:
    """False where the system cannot tell."""
    if sys.platform == "win32":
        try:
            process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
        except OSError as error:
            return error.winerror == _NO_SUCH_PROCESS
        try:
            return _winapi.WaitForSingleObject(process, 0) == _winapi.WAIT_OBJECT_0
        finally:
            _winapi.CloseHandle(process)
    else:
        try:
            os.kill(pid, 0)  # sends nothing
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False


def may_patch_later() -> bool:
    """Whether a child may yet let gevent or eventlet patch `ssl`, and be warned that it came too late."""
    gevent = getattr(sys.modules.get("gevent.monkey"), "saved", None)
    eventlet = getattr(sys.modules.get("eventlet.patcher"), "already_patched", None)
    return "ssl" not in sys.modules and {} in (gevent, eventlet)
