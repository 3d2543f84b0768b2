"""Choose the template that accounts for a message, or nothing."""

from __future__ import annotations

import errno
import os
import re
import sys
from collections.abc import Callable
from functools import lru_cache
from itertools import chain, product

from telemetry_core.event import Event, ExceptionInfo, Frame, Stack, snapshot_exception

from . import bytecode
from .c_errors import BUILTIN_TYPES, c_message
from .candidates import (
    Texts,
    callee_of,
    keys_of,
    logged_by,
    names_in,
    operands_of,
    phrases_logged_by,
    phrases_raised_by,
    raised_by,
    wrapped_by_class,
)
from .expressions import Expression, statement
from .names import is_message_name
from .template import HOLE, Template, best_first, count_words
from .trust import Trust

Around = tuple[Template, Template]

_FRAMES = 3
_NOTHING = Template.text("")
_HOLES_AROUND: list[Around] = list(
    product(
        [_NOTHING, Template(("", " "), ("",)), Template.hole()],
        [_NOTHING, Template((" ", ""), ("",)), Template.hole()],
    )
)
# The interpreter builds these around a value of the program's, with no format of its own.
_CARRY_DATA = (KeyError, StopIteration, StopAsyncIteration, SystemExit, Warning)
_RAISE_WHAT_THEY_HOLD = ("result", "throw")
_ERRNO = re.compile(r"\[Errno (-?\d{1,9})\] ")
# socket.gaierror has codes of its own, whose texts Python does not offer.
_RESOLVER_TEXTS = (
    "Name or service not known",
    "No address associated with hostname",
    "Temporary failure in name resolution",
    "getaddrinfo failed",
    "nodename nor servname provided, or not known",
)


class Messages:
    def __init__(self, trust: Trust) -> None:
        self._trust = trust
        self._raised = lru_cache(maxsize=2048)(self._read_raise)
        self._logged = lru_cache(maxsize=2048)(self._read_call)
        self._raised_phrases = lru_cache(maxsize=512)(self._read_raised_phrases)
        self._logged_phrases = lru_cache(maxsize=512)(self._read_logged_phrases)
        self._names = lru_cache(maxsize=4096)(self._read_names)

    def spelled_out(self, site: Frame) -> frozenset[str]:
        return self._names(site, names_in)

    def of_call(self, event: Event) -> str | None:
        message, site = event.raw_message, (event.stack, event.logger is not None)
        templates = self._logged(*site)
        if _tells(text := _choose(templates, message)):
            return text
        return (
            _around_a_phrase(message, templates, self._logged_phrases(*site))
            or self._around_a_link(message, templates, event.exception or _being_handled(), event)
            or text
        )

    def of_exception(self, info: ExceptionInfo, event: Event) -> str | None:
        if info.attested is not None or not info.raw_message:
            return info.attested
        if not bytecode.UNDERSTOOD:
            return None
        # An exception that was never raised may have been made along with the outermost, or in the log call.
        stack = (info.frames or (event.exception and event.exception.frames) or event.stack)[-_FRAMES:]
        templates = self._raised(info.cls, stack)  # type: ignore[arg-type]
        text = self._as_a_whole(info, info.raw_message, templates) or self._from_arguments(info, templates)
        if _tells(text):
            return text
        linked = info.cause or info.context or info.suppressed
        return (
            self._around_a_link(info.raw_message, templates, linked, event)
            or _around_a_phrase(info.raw_message, templates, self._raised_phrases(info.cls, stack))  # type: ignore[arg-type]
            or text
        )

    def _around_a_link(
        self, message: str, templates: tuple[Template, ...], linked: ExceptionInfo | None, event: Event
    ) -> str | None:
        """A wrapper with no words of its own, as in `raise X(f"{error} in {name}")`, takes the link's."""
        if linked is None or not linked.raw_message:
            return None
        quoted = linked.raw_message if linked.raw_message in message else repr(linked.raw_message)[1:-1]
        if (around := _surroundings(message, templates, Template.text(quoted))) is None:
            return None
        inner = self.of_exception(linked, event)
        return inner and _rendered(around, Template.text(inner))

    def _as_a_whole(self, info: ExceptionInfo, message: str, templates: tuple[Template, ...]) -> str | None:
        repeats_the_system = message.startswith("[Errno ") and any(
            issubclass(i.cls, OSError) for i in info.walk()
        )
        if repeats_the_system and (system := _system_error(message, templates)) is not None:
            return system
        if not self._made_in_c(info):
            return _choose(templates, message)
        operands = self._names(info.frames[-1], operands_of)

        def from_c(name: str, text: str) -> str | None:
            return c_message(text, operands, about_types=False) if is_message_name(name) else None

        for template in templates:
            if (spans := template.match(message)) is not None:  # C code made a Python class's instance
                return template.render_filled(message, spans, from_c)
        return c_message(message, operands, about_types=issubclass(info.cls, TypeError | AttributeError))

    def _made_in_c(self, info: ExceptionInfo) -> bool:
        if not info.frames or _made_by_python(info.frames[-1]) or issubclass(info.cls, _CARRY_DATA):
            return False
        return self._names(info.frames[-1], callee_of).isdisjoint(_RAISE_WHAT_THEY_HOLD)

    def _from_arguments(self, info: ExceptionInfo, templates: tuple[Template, ...]) -> str | None:
        """Some classes show their arguments quoted or decorated, in ways that depend on the data."""
        first = info.args[0] if info.args else None
        if first and issubclass(info.cls, SyntaxError | BaseExceptionGroup):
            return self._as_a_whole(info, first, templates)
        if first and issubclass(info.cls, KeyError) and len(info.args) == 1:
            keys = (key for frame in info.frames[-_FRAMES:] for key in self._names(frame, keys_of))
            text = next((key for key in keys if key == first), None) or _choose(templates, first)
            return text and f"'{text}'"
        if len(info.args) > 1 and info.raw_message.startswith("("):
            # One of them is the message, and the others are what it speaks of.
            known = (text for arg in info.args if arg and (text := _choose(templates, arg)))
            return next((f"('{text}', {HOLE})" for text in known), None)
        return None

    def _statement(self, stack: Stack) -> Expression | None:
        return statement([self._trust.place(frame) for frame in stack]) if bytecode.UNDERSTOOD else None

    def _read_raise(self, cls: type[BaseException], stack: Stack) -> tuple[Template, ...]:
        failing = self._statement(stack)
        return best_first(
            wrapped_by_class(cls, raised_by(failing) if failing else Texts([], []), self._trust)
        )

    def _read_call(self, stack: Stack, formatted_later: bool) -> tuple[Template, ...]:
        call = self._statement(stack)
        return best_first(logged_by(call, formatted_later=formatted_later) if call else ())

    def _read_raised_phrases(self, cls: type[BaseException], stack: Stack) -> tuple[Template, ...]:
        return best_first(phrases_raised_by(self._statement(stack), cls, self._trust))

    def _read_logged_phrases(self, stack: Stack, formatted_later: bool) -> tuple[Template, ...]:
        call = self._statement(stack)
        return best_first(phrases_logged_by(call, formatted_later=formatted_later) if call else ())

    def _read_names(self, frame: Frame, read: Callable[[Expression], frozenset[str]]) -> frozenset[str]:
        found = self._statement((frame,))
        return read(found) if found else frozenset()


@lru_cache(maxsize=4096)
def _made_by_python(frame: Frame) -> bool:
    return bytecode.made_by_python(frame.code, frame.offset)


def _choose(templates: tuple[Template, ...], message: str) -> str | None:
    for template in templates:
        if (spans := template.match(message)) is not None:
            if "__name__" not in template.holes:
                return template.render()
            return template.render_filled(message, spans, _type_name)
    return None


def _being_handled() -> ExceptionInfo | None:
    """As in `except Exception as error: log.error(f"Error: {error}")`."""
    error = sys.exception()
    return snapshot_exception(error) if error else None


def _tells(text: str | None) -> bool:
    return text is not None and count_words(text) >= 2


def _around_a_phrase(
    message: str, templates: tuple[Template, ...], phrases: tuple[Template, ...]
) -> str | None:
    """One that opens the message comes first: a later one is more likely a hint."""
    found = [(around, phrase) for phrase in phrases if (around := _surroundings(message, templates, phrase))]
    return _rendered(*min(found, key=lambda pair: pair[0][0] != _NOTHING)) if found else None


def _surroundings(message: str, templates: tuple[Template, ...], inner: Template) -> Around | None:
    """What stands before and after `inner`: the rest of the statement's own template, or else holes."""
    if Template.join([Template.hole(), inner, Template.hole()]).match(message) is None:
        return None
    own = (template.around(index) for template in templates for index in range(len(template.holes)))
    return next(
        (before, after)
        for before, after in chain(own, _HOLES_AROUND)
        if Template.join([before, inner, after]).match(message) is not None
    )


def _rendered(around: Around, inner: Template) -> str:
    return Template.join([around[0], inner, around[1]]).render().replace(HOLE * 2, HOLE)


def _type_name(name: str, text: str) -> str | None:
    return BUILTIN_TYPES.get(text) if name == "__name__" else None


def _system_error(message: str, templates: tuple[Template, ...]) -> str | None:
    """`[Errno 2] No such file or directory: 'name'`, in an OSError or in whatever repeats one."""
    if (match := _ERRNO.match(message)) is None:
        return None
    number = next((known for known in errno.errorcode if str(known) == match[1]), None)
    standard = [os.strerror(number)] if number else []
    prefix = Template.text(f"[Errno {number}] ") if number else Template(("[Errno ", "] "), ("",))
    texts = (*map(Template.text, (*standard, *_RESOLVER_TEXTS)), *templates, Template.hole())
    endings = (_NOTHING, Template((": ", ""), ("",)))
    whole = (Template.join([prefix, text, ending]) for text in texts for ending in endings)
    return next(template.render() for template in whole if template.match(message) is not None)
