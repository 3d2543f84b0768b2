"""The logging libraries that plugins are recording, and how a call that crosses several is recorded once.

The library that the program called records the call, because only there is the template to be found. When
it passes the call on, the next library sees that on the stack, and records nothing.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import FrameType, SimpleNamespace
from typing import Any, NamedTuple, cast

from msgspec import Struct

from .._base import ignoring
from .._capture import LEVELS
from .._code.steps import awaited_call
from .._config.schema import Config, Level

_MAX_FRAMES_BETWEEN = 30


class Delivery(NamedTuple):
    """A call that a logging library is handing to its handlers."""

    level: int
    text: str
    event_id: str | None = None


class _Watch(NamedTuple):
    source: Source
    rank: int
    ignored: tuple[str, ...]


_watches: list[_Watch] = []
"""While one pipeline replaces another, a source has two. The later one counts."""


class Source:
    """A logging library whose calls a plugin records.

    Args:
        package: The library's top-level package.
        delivery_in: Given a frame, the call that the library is handing to its handlers there, or None.
        method: A class, the name of a method, and a function that wraps that method. The wrapper is in
            place while the source is watched.
    """

    class Options(Struct, frozen=True):
        """The plugin's table in the config. Derive from it to add options."""

        level: Level = "error"
        ignore: tuple[str, ...] = ()
        """Loggers to leave out, with their children. One that has no name goes by the calling module's."""

    def __init__(
        self,
        package: str,
        delivery_in: Callable[[FrameType], Delivery | None],
        method: tuple[type, str, Callable[[Any], Any]] | None = None,
    ) -> None:
        self.package = package
        self._delivery_in = delivery_in
        self._method = method
        self._watch: _Watch | None = None
        self._original = self._wrapper = None

    def start(self, config: Config, options: Options | None = None) -> Callable[[], None]:
        """Start to want calls. Returns the function that stops, for `telemetry_start`.

        By default, the options are the table that has the package's name.
        """
        options = options or config.options(self.package, Source.Options)
        rank = max(LEVELS[options.level], LEVELS[config.level])
        self._put_wrapper_in()
        self._watch = watch = _Watch(self, rank, tuple(f"{name}." for name in options.ignore))
        _watches.append(watch)

        def stop() -> None:
            _watches.remove(watch)
            self._watch = next((each for each in reversed(_watches) if each.source is self), None)
            if self._watch is None:
                self._take_wrapper_out()

        return stop

    def wants(self, level: int, logger: str | None = None) -> bool:
        """Whether the source is watched at this level, and this logger is not ignored."""
        watch = self._watch
        if watch is None or level < watch.rank:
            return False
        return logger is None or not watch.ignored or not f"{logger}.".startswith(watch.ignored)

    def relayed_from(
        self, level: int, text: Callable[[], str], exc: BaseException | None = None
    ) -> Delivery | None:
        """The call of another watched library that the present call merely passes on, if there is one.

        A handler may also log on its own account. That shows in another text, a higher level, or an
        exception that the handler itself has caught.
        """
        if len(_watches) < 2:
            return None
        others = [watch.source for watch in _watches if watch.source is not self]
        frame = caller = direct_caller_of(self.package)
        caught_in = exc.__traceback__.tb_frame if exc is not None and exc.__traceback__ else None
        for _ in range(_MAX_FRAMES_BETWEEN):
            if frame is None or frame is caught_in:
                break
            for other in others:
                found = other._delivery_in(frame)
                if found is None or not other.wants(found.level):
                    continue
                if frame is caller or (level <= found.level and found.text in text()):
                    return found
            frame = frame.f_back
        return None

    def _put_wrapper_in(self) -> None:
        if self._method is not None and self._wrapper is None:
            owner, name, wrap = self._method
            self._original = getattr(owner, name)
            self._wrapper = wrap(self._original)
            setattr(owner, name, self._wrapper)

    def _take_wrapper_out(self) -> None:
        """If another library has wrapped ours since, ours has to stay. It then wants nothing."""
        if self._method is not None and getattr(*self._method[:2]) is self._wrapper:
            setattr(*self._method[:2], self._original)
            self._wrapper = None


def is_watched(package: str, level: int) -> bool:
    return any(watch.source.package == package and watch.source.wants(level) for watch in _watches)


_WRAPPERS = ("sentry_sdk", "telemetry_plugins")  # which stand between two frames of a library


def package_of(frame: FrameType | None) -> str:
    return _package_named(frame.f_globals.get("__name__")) if frame else ""


@lru_cache(maxsize=4096)
def _package_named(module: object) -> str:
    return str(module).partition(".")[0]


def direct_caller_of(package: str, frame: FrameType | None = None) -> FrameType | None:
    """The frame that called into `package`, on the way to `frame` or else to here."""
    frame = frame or sys._getframe(1)
    has_entered = False
    while frame is not None:
        its_package = _package_named(frame.f_globals.get("__name__"))
        if its_package == package:
            has_entered = True
        elif has_entered and its_package not in _WRAPPERS:
            break
        frame = frame.f_back
    return frame


def caller_of_structlog(frame: FrameType | None = None) -> FrameType | None:
    """Like `direct_caller_of`, but also for structlog's async methods, which work on a pool's thread."""
    caller = direct_caller_of("structlog", frame)
    if package_of(caller) == "concurrent":
        noted = getattr(sys.modules.get("structlog.contextvars"), "_ASYNC_CALLING_STACK", None)
        if noted is not None and (awaiting := noted.get(None)) is not None:
            return _at_the_awaited_call(awaiting)
    return caller


def _at_the_awaited_call(frame: FrameType) -> FrameType:
    """A stand-in for a frame that waits in `await call()`, as it was while it made the call."""
    offset = awaited_call(frame.f_code, frame.f_lasti)
    stand_in = SimpleNamespace(
        f_code=frame.f_code, f_lasti=offset, f_lineno=frame.f_lineno, f_globals=frame.f_globals, f_back=None
    )
    return cast(FrameType, stand_in)


def unpack_event_dict(event_dict: Mapping[str, Any]) -> tuple[object, BaseException | None, dict[str, Any]]:
    """The message, the exception and the fields of one of structlog's event dictionaries."""
    fields = dict(event_dict)
    message, exc = fields.pop("event", ""), _exception(fields.pop("exc_info", None))
    if isinstance(message, str) and (args := fields.get("positional_args")):
        with ignoring(Exception):  # they do not fit, or a processor has filled them in already
            message %= args[0] if len(args) == 1 and isinstance(args[0], Mapping) else args
            del fields["positional_args"]
    # The event has these of its own.
    if type(fields.get("level")) is str and fields["level"] in LEVELS:
        del fields["level"]
    if exc is not None and type(fields.get("exception")) in (str, list):
        del fields["exception"]
    return message, exc, fields


def exception_given_to_structlog(frame: FrameType) -> BaseException | None:
    """For structlog's frame that calls `logging`. A processor may have made the exception into text."""
    return _exception(frame.f_locals.get("event_kw", {}).get("exc_info"))


def _exception(exc_info: object) -> BaseException | None:
    if isinstance(exc_info, tuple) and len(exc_info) == 3:
        return exc_info[1] if isinstance(exc_info[1], BaseException) else None
    if isinstance(exc_info, BaseException):
        return exc_info
    return sys.exception() if exc_info else None
