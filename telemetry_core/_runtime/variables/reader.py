"""Choose the frames to read, and read them. Every step has a limit, which also bounds the time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from itertools import islice
from types import FrameType
from typing import NamedTuple

from ..._base import TRACEBACK, raise_if_from_signal_handler
from ..._base.masking import MASK
from ..._capture import ExceptionInfo, Variable
from ..._code.variables import Chain, named_by
from .attributes import MISSING, attribute, is_data, name_of, plain_class
from .frames import starting_values
from .sensitive import ALL, sensitive_names
from .shapes import Shaper
from .showing import Display

MAX_EXCEPTIONS = 25
MAX_FRAMES = 20
MAX_PER_FRAME = 15
MAX_VARIABLES = 60

_MAX_CHAINS = 100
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

    def is_sensitive(self, name: str) -> bool:
        return ALL in self.sensitive or name.partition(".")[0] in self.sensitive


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
        named = ((place, *pair) for place in places[:MAX_FRAMES] for pair in _values(place))
        found = list(islice(named, MAX_VARIABLES))
        display = Display(
            [(name, value, place.is_sensitive(name)) for place, name, value in found], self._mask
        )
        plain: list[tuple[Variable, object]] = []
        for place, name, value in found:
            is_sensitive = place.is_sensitive(name)
            text = MASK if is_sensitive else _shown(display, name, value)
            variable = Variable(place.position, name, text, plain_class(type(value)))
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
            if depths[is_library] < MAX_FRAMES and not module.startswith(_OURS):
                yield _Place(
                    is_library, depths[is_library], info, position, live[position], sensitive[position]
                )
                depths[is_library] += 1


def _stored(outermost: ExceptionInfo) -> list[ExceptionInfo]:
    """The nearest exceptions, without those that `raise ... from` hides."""
    found = [outermost]
    for info in islice(found, MAX_EXCEPTIONS):
        found += filter(None, (info.cause, info.context, *info.members))
    return found[:MAX_EXCEPTIONS]


def _live_frames(info: ExceptionInfo) -> list[FrameType]:
    """One for each of `info.frames`. None at all if another thread has raised the exception again since."""
    live, entry = [], None if info.live is None else TRACEBACK(info.live)
    while entry is not None:
        live.append(entry.tb_frame)
        entry = entry.tb_next
    middle = len(info.frames) // 2
    del live[middle : middle + info.frames_cut]
    return live if [id(f.f_code) for f in live] == [id(f.code) for f in info.frames] else []


def _values(place: _Place) -> Iterator[tuple[str, object]]:
    chains = named_by(place.info.frames[place.position])[:_MAX_CHAINS]
    followed = map(_follow, chains, starting_values(place.live, chains))
    return islice(dict(filter(None, followed)).items(), MAX_PER_FRAME)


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


def _shown(display: Display, name: str, value: object) -> str:
    try:
        return display.show(name, value)
    except Exception as error:  # as when another thread resizes it
        raise_if_from_signal_handler(error)
        display.is_plain = False
        return f"<{name_of(type(value))}: reading raised {type(error).__name__}>"
