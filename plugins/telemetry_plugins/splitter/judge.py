"""The splitter that the pipeline consults. Whatever it cannot prove to be program text, it withholds."""

from __future__ import annotations

from functools import lru_cache

from telemetry_core.config import Config
from telemetry_core.event import Event, ExceptionInfo, Frame, Stack
from telemetry_core.sinks import OTHER_FRAME, SafeFrame

from .trust import Trust


class Judge:
    def __init__(self, config: Config) -> None:
        self._trust = Trust(config)
        self._frames = lru_cache(maxsize=1024)(self._judge_frames)
        self._class_name = lru_cache(maxsize=1024)(self._judge_class)

    def frames(self, stack: Stack) -> tuple[SafeFrame, ...]:
        return self._frames(stack)

    def class_name(self, cls: type[BaseException]) -> str:
        return self._class_name(cls)  # type: ignore[arg-type]

    def exception_message(self, exception: ExceptionInfo, event: Event) -> str | None:
        return exception.attested

    def call_message(self, event: Event) -> str | None:
        return event.raw_message if event.attested_message else None

    def is_program_text(self, name: str, site: Frame | None) -> bool:
        place = site and self._trust.place(site)
        constants = place.code.co_consts if place else ()
        return any(name == c or (isinstance(c, tuple) and name in c) for c in constants)

    def is_logger_name(self, name: str, site: Frame | None) -> bool:
        return self._trust.is_module(name)

    def _judge_frames(self, stack: Stack) -> tuple[SafeFrame, ...]:
        frames: list[SafeFrame] = []
        for frame in stack:
            if (place := self._trust.place(frame)) is not None:
                frames.append(
                    SafeFrame(place.module.name, place.code.co_qualname, frame.line, place.module.in_app)
                )
            elif frames[-1:] != [OTHER_FRAME]:  # even their number says something about foreign code
                frames.append(OTHER_FRAME)
        return tuple(frames)

    def _judge_class(self, cls: type[BaseException]) -> str:
        bases = (base for base in cls.__mro__ if issubclass(base, BaseException))
        return next(filter(None, map(self._trust.class_name, bases)))
