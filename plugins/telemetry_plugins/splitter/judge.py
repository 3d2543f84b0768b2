"""The splitter that the pipeline consults. Whatever it cannot prove to be program text, it withholds."""

from __future__ import annotations

from functools import lru_cache

from telemetry_core.config import Config
from telemetry_core.event import Event, ExceptionInfo, Frame, Stack
from telemetry_core.sinks import OTHER_FRAME, SafeFrame

from .candidates import names_a_logger
from .messages import Messages
from .origins import Origin
from .tokens import mask_tokens
from .trust import Trust


class Judge:
    def __init__(self, config: Config) -> None:
        self._trust = Trust(config)
        self._messages = Messages(self._trust)
        self._frames = lru_cache(maxsize=1024)(self._judge_frames)
        self._logger_name = lru_cache(maxsize=1024)(self._judge_logger_name)
        self._class_name = lru_cache(maxsize=1024)(self._judge_class)

    def frames(self, stack: Stack) -> tuple[SafeFrame, ...]:
        return self._frames(stack)

    def class_name(self, cls: type[BaseException]) -> str:
        return self._class_name(cls)  # type: ignore[arg-type]

    def exception_message(self, exception: ExceptionInfo, event: Event) -> str | None:
        return _masked(self._messages.of_exception(exception, event))

    def call_message(self, event: Event) -> str | None:
        return _masked(event.raw_message if event.attested_message else self._messages.of_call(event))

    def is_program_text(self, name: str, site: Frame | None) -> bool:
        return site is not None and name in self._messages.spelled_out(site)

    def is_logger_name(self, name: str, site: Frame | None) -> bool:
        return self._logger_name(name, site)

    def _judge_logger_name(self, name: str, site: Frame | None) -> bool:
        place = self._trust.place(site) if site else None
        # Not just any module's name: `email` and `calendar` are words too.
        same_package = place is not None and place.module.name.partition(".")[0] == name.partition(".")[0]
        if self._trust.is_module(name) and (same_package or self._trust.origin(name) is Origin.APP):
            return True
        return place is not None and names_a_logger(place.module, name)

    def _judge_frames(self, stack: Stack) -> tuple[SafeFrame, ...]:
        frames: list[SafeFrame] = []
        for frame in stack:
            if (place := self._trust.place(frame)) is not None:
                in_app = place.module.origin is Origin.APP
                frames.append(SafeFrame(place.module.name, place.code.co_qualname, frame.line, in_app))
            elif frames[-1:] != [OTHER_FRAME]:  # even their number says something about foreign code
                frames.append(OTHER_FRAME)
        return tuple(frames)

    def _judge_class(self, cls: type[BaseException]) -> str:
        bases = (base for base in cls.__mro__ if issubclass(base, BaseException))
        return next(filter(None, map(self._trust.class_name, bases)))


def _masked(text: str | None) -> str | None:
    if text is None:
        return None
    return _masked_template(text) if len(text) < 1000 else mask_tokens(text)


_masked_template = lru_cache(maxsize=2048)(mask_tokens)
