"""What may be said about one frame: its names, its file and, in the app, its statement."""

from __future__ import annotations

import os
from functools import lru_cache
from importlib.machinery import ModuleSpec

from telemetry_core.event import Frame
from telemetry_core.sinks import OTHER_FRAME, ProgramText, SafeFrame
from telemetry_plugins._support import column_at

from .code_line import code_line
from .trust import Origin, Place, Source, Trust, compiled_names, is_programs_frame, tolerating

_STACK_NEEDED = 300  # for the deepest statement that is written out


class Frames:
    def __init__(self, trust: Trust, *, source: bool) -> None:
        self._trust = trust
        self._shows_source = source
        self._source = lru_cache(maxsize=32)(Source)
        self.safe = lru_cache(maxsize=4096)(self._safe)

    def _safe(self, frame: Frame) -> SafeFrame:
        if (place := self._trust.place(frame)) is None:
            return self._compiled(frame)
        module, in_app = place.module, place.module.origin is Origin.APP
        statement = None
        if in_app and self._shows_source and frame.line:
            statement = _optional(self._statement(place, frame.line))
        names = ProgramText(module.name), ProgramText(place.code.co_qualname)
        return SafeFrame(*names, frame.line, in_app, ProgramText(_filename(module.spec)), statement)

    def _compiled(self, frame: Frame) -> SafeFrame:
        origin = self._trust.origin(frame.module)
        if (spec := self._trust.embedded(frame.module)) and is_programs_frame(frame):
            names = ProgramText(spec.name), ProgramText(frame.code.co_qualname)
            return SafeFrame(*names, frame.line, origin is Origin.APP, ProgramText(_filename(spec)))
        spec = self._trust.spec(frame.module) if origin else None
        if spec is None or (found := compiled_names(frame.code, spec)) is None:
            return OTHER_FRAME
        function, filename = found
        names = ProgramText(spec.name), ProgramText(function)
        return SafeFrame(*names, frame.line, origin is Origin.APP, _optional(filename))

    def _statement(self, place: Place, line: int) -> str | None:
        """A file that is missing or cannot be read costs the statement, and nothing else."""
        code = place.code
        with tolerating(Exception):
            try:
                source = self._source(place.module)
                statements = source.around(code, line)
                # Columns can be turned off, and Python 3.11 gets some wrong inside f-strings.
                position = line, max(column_at(code, place.offset), source.indentation(line))
                return code_line(statements, position, in_lambda="<lambda>" in code.co_qualname)
            except RecursionError:
                _descend(_STACK_NEEDED)  # raises it again if our stack is at fault, and not the source
        return None


def _filename(spec: ModuleSpec) -> str:
    """Spelled from the module's name, so that it holds no directory of this machine."""
    if spec.name == "__main__":
        return os.path.basename(spec.origin or spec.name)
    is_package = spec.submodule_search_locations is not None
    return spec.name.replace(".", "/") + ("/__init__.py" if is_package else ".py")


def _optional(text: str | None) -> ProgramText | None:
    return ProgramText(text) if text else None


def _descend(levels: int) -> None:
    if levels:
        _descend(levels - 1)
