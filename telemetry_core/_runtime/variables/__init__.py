"""The values that failing statements name. Loaded only if the config asks for them.

This module chooses the frames and reads them, leaving them undisturbed. Every step has a limit, which also
bounds the time. `showing` makes a value a short, masked text, and `shapes` takes away its letters and digits.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from inspect import CO_OPTIMIZED, getargs
from itertools import islice
from traceback import walk_stack, walk_tb
from types import FrameType
from typing import NamedTuple

from ..._base import TRACEBACK
from ..._base.attributes import CLASS_DICT, MISSING, MRO, attribute, declared_by
from ..._base.text import MASK
from ..._capture import ExceptionInfo, Variable
from ..._code.statements import Chain, named_by
from .shapes import Shaper
from .showing import Display, is_data

MAX_EXCEPTIONS = 25
MAX_FRAMES = 20
MAX_PER_FRAME = 15
MAX_VARIABLES = 60

_MAX_CHAINS = 100
_CLASS_HOOKS = ("__eq__", "__flags__", "__getattribute__", "__hash__", "__mro__", "__name__")
_OURS = ("telemetry_core.", "telemetry_plugins.")
_is_reading = ContextVar("telemetry_reading_variables", default=False)


class _Place(NamedTuple):
    is_library: bool
    depth: int
    """How many frames of the same kind, app's or library's, lie further in."""
    info: ExceptionInfo
    position: int
    live: FrameType
    sensitive: frozenset[str]


class VariableReader:
    def __init__(
        self, packages: tuple[str, ...], mask: Callable[[str], str] | None = None, shapes: bool = False
    ) -> None:
        """`packages` only decide which frames come first. What may leave is for the gate to say."""
        self._app = tuple(f"{package}." for package in (*packages, "__main__", "__mp_main__"))
        self._mask = mask
        self._wants_shapes = shapes

    def read(self, outermost: ExceptionInfo) -> None:
        """Fill in the `variables` of each exception of the chain."""
        if _is_reading.get():  # a mask that logs an error would do so again for each of its variables
            return
        token = _is_reading.set(True)
        try:
            self._read(outermost)
        finally:
            _is_reading.reset(token)

    def _read(self, outermost: ExceptionInfo) -> None:
        places = [place for info in _stored(outermost) for place in self._places(info)]
        places.sort(key=lambda place: (place.is_library, place.depth))
        named = ((place, each) for place in places[:MAX_FRAMES] for each in _values(place))
        found = list(islice(named, MAX_VARIABLES))
        display = Display([each for _, each in found], self._mask)
        plain: list[tuple[Variable, object]] = []
        for place, (name, value, is_sensitive) in found:
            text = MASK if is_sensitive else display.show(name, value)
            nearest_plain_class = next(filter(_is_plain, MRO(type(value))))
            variable = Variable(place.position, name, text, nearest_plain_class)
            place.info.variables += (variable,)
            if display.is_plain and not is_sensitive:
                plain.append((variable, value))
        if self._wants_shapes:  # only now are all the event's credentials known
            shaper = Shaper(display.credentials)
            for variable, value in plain:
                variable.shape = shaper.shape(value)

    def _places(self, info: ExceptionInfo) -> Iterator[_Place]:
        live, depths = _live_frames(info), {True: 0, False: 0}
        sensitive = sensitive_names(live)
        for position in reversed(range(len(live))):
            module = f"{info.frames[position].module}."
            is_library = not module.startswith(self._app)
            depth = depths[is_library]
            if depth < MAX_FRAMES and not module.startswith(_OURS):
                yield _Place(is_library, depth, info, position, live[position], sensitive[position])
                depths[is_library] += 1


def _stored(outermost: ExceptionInfo) -> list[ExceptionInfo]:
    """The nearest exceptions, without those that `raise ... from` hides."""
    found = [outermost]
    for info in islice(found, MAX_EXCEPTIONS):
        found += filter(None, (info.cause, info.context, *info.members))
    return found[:MAX_EXCEPTIONS]


def _live_frames(info: ExceptionInfo) -> list[FrameType]:
    """One for each of `info.frames`. None at all if another thread has raised the exception again since."""
    traceback = None if info.live is None else TRACEBACK(info.live)
    live = [frame for frame, _ in walk_tb(traceback)]
    middle = len(info.frames) // 2
    del live[middle : middle + info.frames_cut]
    return live if [id(f.f_code) for f in live] == [id(f.code) for f in info.frames] else []


def _values(place: _Place) -> Iterator[tuple[str, object, bool]]:
    """The name and value of each variable, and whether the program has declared it sensitive."""
    chains = named_by(place.info.frames[place.position])[:_MAX_CHAINS]
    local = _locals(place.live) if any(chain.scope != "global" for chain in chains) else None
    followed = (_follow(chain, _starting_value(chain, place.live, local)) for chain in chains)
    for name, value in islice(dict(filter(None, followed)).items(), MAX_PER_FRAME):
        yield name, value, ALL in place.sensitive or name.partition(".")[0] in place.sensitive


def _follow(chain: Chain, value: object) -> tuple[str, object] | None:
    """The longest start of the chain that is data and can be read: `order` for `order.save()`."""
    name = chain.variable
    is_wanted = is_data(value) or (chain.scope == "local" and value is not MISSING)
    longest = (name, value) if is_wanted else None
    for step in chain.attributes:
        if value is MISSING:
            break
        name, value = f"{name}.{step}", attribute(value, step)
        if is_data(value):
            longest = name, value
    return longest


def _is_plain(cls: type) -> bool:
    """Whether the class can be hashed, compared and asked its name without running code."""
    meta = type(cls)
    if any(declared_by(meta, hook) is not declared_by(type, hook) for hook in _CLASS_HOOKS):
        return False
    modules = (CLASS_DICT(owner).get("__module__", "") for owner in (cls, meta) if owner is not type)
    return all(type(module) is str for module in modules)


# A frame's variables, read so that the frame is left as it was


_HAS_SNAPSHOTS = sys.version_info < (3, 13)
"""Before 3.13, `f_locals` copies a function's variables into a dict that the frame keeps."""
_UNSHARED = 3  # the frame's reference to that dict, ours, and that of getrefcount()


def _starting_value(chain: Chain, frame: FrameType, local: Mapping[str, object] | None) -> object:
    """The value of the chain's variable, or `MISSING`."""
    if chain.scope != "global":
        if local is None:
            return MISSING
        if chain.scope == "local" or chain.variable in local:
            return local.get(chain.variable, MISSING)
    return dict.get(frame.f_globals, chain.variable, MISSING)


def _locals(frame: FrameType) -> Mapping[str, object] | None:
    """None if reading them could do harm."""
    code = frame.f_code
    if _may_be_running_in_parallel(frame):
        return None
    if not code.co_flags & CO_OPTIMIZED:  # a module or a class
        if _HAS_SNAPSHOTS and code.co_cellvars:  # they would be written to the class's namespace
            return None
        return frame.f_locals if type(frame.f_locals) is dict else None
    if not _HAS_SNAPSHOTS:
        return frame.f_locals
    if "locals" in code.co_names or "vars" in code.co_names:  # the function may be using that very dict
        return None
    snapshot = frame.f_locals
    found = snapshot.copy()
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
    return all(caller is not frame for caller, _ in walk_stack(sys._getframe(1)))


# The variables that Django's `@sensitive_variables` declares secret, in a function and its callees


ALL = "*"

_WRAPPER = "sensitive_variables_wrapper"


def sensitive_names(frames: list[FrameType]) -> list[frozenset[str]]:
    """For each frame of a traceback, the names to mask. `ALL` among them stands for every name."""
    django = sys.modules.get("django.views.decorators.debug")
    if django is None or not frames:
        return [frozenset()] * len(frames)
    coroutines = attribute(django, "coroutine_functions_to_sensitive_variables")
    names: frozenset[str] = frozenset()
    for caller, _ in walk_stack(frames[0]):
        names |= _declared_by(caller, coroutines)
    found = []
    for frame in frames:
        names |= _declared_by(frame, coroutines)
        # A wrapper holds the same values without their names, in its `*args` and `**kwargs`.
        starred = getargs(frame.f_code)[1:] if names else ()
        found.append(names.union(filter(None, starred)))
    return found


def _declared_by(frame: FrameType, coroutines: object) -> frozenset[str]:
    code = frame.f_code
    if code.co_name == _WRAPPER:
        wrapper = _starting_value(Chain("local", _WRAPPER), frame, _locals(frame))
        declared = attribute(wrapper, "sensitive_variables")
    elif type(coroutines) is dict:  # Django does not wrap a coroutine, but notes where it is written
        declared = coroutines.get(hash(f"{code.co_filename}:{code.co_firstlineno}"), ())
    else:
        declared = ()
    if type(declared) is not tuple:  # no names were given, or they cannot be read
        return frozenset({ALL})
    return frozenset(name for name in declared if type(name) is str)
