"""Carry the program's beginning, and a parcel, to each worker that `multiprocessing` starts afresh.

The environment would not do, because other programs inherit it. `multiprocessing` has no hook for this, but
it pickles a dict of preparation data for each spawned or forkserver worker, and ignores keys that it does
not know. The worker unpickles that dict first of all, and then calls `prepare`, which imports the main
module. We take the beginning before that import, and open the parcel after it, when the app's classes exist.

Nothing here may keep a worker from starting.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from traceback import walk_stack
from typing import Any

from .._base import ignoring, raise_if_from_signal_handler
from .environment import beginning
from .imports import ImportWatch
from .notices import notice
from .process import after_fork, in_starting_worker, in_worker

# Text, because a pickled function that the worker cannot import would end it. It has not even been given its
# parent's `sys.path` at that point.
_ARRIVAL = """
import sys
own_path, sys.path = sys.path, path
try:
    from telemetry_core._system.spawning import arrive
    arrive(beginning, parcel)
except Exception as error:
    if sys.stderr is not None:
        print(f"telemetry-core: a worker records nothing: {type(error).__name__}", file=sys.stderr)
finally:
    sys.path = own_path
"""

_pack: Callable[[], bytes | None] | None = None
_is_added = False


def hand_to_workers(pack: Callable[[], bytes | None]) -> ImportWatch:
    """Ask `pack`, as each worker starts, for a pickled function that the worker is to call."""
    global _pack
    _pack = pack
    return ImportWatch("multiprocessing.spawn", _add_to_the_preparation_data)


def _add_to_the_preparation_data(spawn: Any) -> None:
    """Once and for good, because other libraries may wrap the same function."""
    global _is_added
    if _is_added:
        return
    _is_added = True
    original = spawn.get_preparation_data

    def get_preparation_data(*args: Any, **options: Any) -> Any:
        data = original(*args, **options)
        data["telemetry_core"] = _WhenPickled(lambda: _depart(list(data.get("sys_path", ()))))
        return data

    spawn.get_preparation_data = get_preparation_data


class _WhenPickled:
    """Calls back as it is pickled. The callback may return how the worker is to unpickle it."""

    def __init__(self, callback: Callable[[], tuple[Any, ...] | None]) -> None:
        self._callback = callback

    def __reduce__(self) -> tuple[Any, ...]:
        return self._callback() or (bool, ())


def _depart(path: list[str]) -> tuple[Any, ...] | None:
    """Packs during the pickling, which is when a plugin's queues and locks allow it too."""
    import pickle

    try:
        names = {"path": path, "beginning": pickle.dumps(beginning), "parcel": _pack and _pack()}
    except Exception as error:
        _report(error)
        return None
    return exec, (_ARRIVAL, names)


def arrive(parents_beginning: bytes, parcel: bytes | None) -> None:
    """Runs in the worker, before any of the app's code."""
    import pickle
    from multiprocessing import spawn

    beginning.inherit(pickle.loads(parents_beginning))
    _add_to_the_preparation_data(spawn)  # its own workers need the beginning, even if it gets no settings
    if parcel is None:
        return
    original = spawn.prepare

    def prepare(data: Any) -> None:
        spawn.prepare = original
        try:
            original(data)
        finally:  # a main module that fails to import is a crash to record
            try:
                pickle.loads(parcel)()
            except Exception as error:
                _report(error)

    spawn.prepare = prepare


def on_spawn(callback: Callable[[], None]) -> None:
    """Call back whenever `multiprocessing`, if it is loaded, starts a process without forking this one.

    It pickles the current process's settings for each such child. So do pools that are built on it and
    start their workers in their own way, such as joblib's.
    """
    with ignoring(KeyError, AttributeError):
        sys.modules["multiprocessing.process"].current_process()._config[__name__] = _WhenPickled(callback)


def begin_with_the_parent() -> None:
    """For a worker whose parent never called `configure()`, and so handed it nothing. Only Linux tells."""
    if sys.platform != "linux" or _is_added or not (in_worker() or in_starting_worker()):
        return
    parent = sys.modules["multiprocessing.process"].parent_process()
    with ignoring(OSError), open(f"/proc/{parent.pid if parent else os.getppid()}/stat", "rb") as status:
        ticks_since_boot = int(status.read().rpartition(b")")[2].split()[19]) + 1  # rounded up
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks_since_boot / os.sysconf("SC_CLK_TCK")
        beginning.time = min(beginning.time, time.time() - age)


def distrust_in_a_fork_server() -> None:
    """A fork server imports the app's modules for its workers, and is never told when the program began.

    So any file may be generated, as far as it knows. Each worker is told, soon after its fork.
    """
    if not beginning.time or not _is_fork_server():
        return
    own_time, beginning.time = beginning.time, 0.0

    def restore() -> None:
        beginning.time = beginning.time or own_time

    after_fork(restore)


def _is_fork_server() -> bool:
    frames = (frame for frame, _ in walk_stack(sys._getframe()))
    servers = [
        f.f_code.co_name for f in frames if f.f_globals.get("__name__") == "multiprocessing.forkserver"
    ]
    return bool(servers) and "_serve_one" not in servers  # which runs in a worker


def _report(error: Exception) -> None:
    raise_if_from_signal_handler(error)
    notice(__name__, f"a worker could not be given its parent's settings: {type(error).__name__}")
