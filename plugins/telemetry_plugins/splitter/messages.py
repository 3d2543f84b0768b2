"""Choose the template that accounts for a message, or nothing.

The candidates come from the site's code alone, and are read once. The message only selects among them: first
a template for the whole of it, then one for an argument or a part, and last a library's own constants.
"""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Callable
from functools import lru_cache
from types import CodeType

from telemetry_core import TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS as AttestedError
from telemetry_core.event import Event, ExceptionInfo, Frame, Site, Stack
from telemetry_core.sinks import ProgramText

from .binaries.formats import BUILTIN_TYPES, Formats, Names
from .facts.titles import titled
from .library import Library, is_public_cython, may_be_a_librarys, raised_in_cython
from .statements import bytecode
from .statements.expressions import Call, Expression, as_call, statement
from .statements.logged import exception_given_to, logged_by
from .statements.raised import callee_at, key_of, linked_by, made_by, raised_by
from .statements.sources import keywords_of
from .statements.texts import Wording
from .template import HOLE, Template, count_words
from .trust import Trust

_FRAMES = 5
_RAISE_WHAT_THEY_HOLD = ("result", "throw")
# The interpreter builds these around a value of the program's, with no format of its own.
_CARRY_DATA = (KeyError, StopIteration, StopAsyncIteration, SystemExit, Warning)
_ERRNO = re.compile(r"\[Errno (-?\d{1,9})\] ")
_ERRNO_NUMBERS = {str(number): number for number in errno.errorcode}
_RUST_ERRNO = re.compile(r"[^(]{1,80}\(os error ")
# socket.gaierror has codes of its own, whose texts Python does not offer.
_RESOLVER_TEXTS = (
    "Name or service not known",
    "No address associated with hostname",
    "Temporary failure in name resolution",
    "getaddrinfo failed",
    "nodename nor servname provided, or not known",
)


class _Candidates:
    """The templates that one site may give. Its usual one is tried first, by one quick test."""

    def __init__(
        self, wording: Wording, c_formats: Formats | None = None, *, has_a_usual: bool = False
    ) -> None:
        self.wording = wording
        self.wraps = wording.wraps  # worked out once, and not for each event
        self.c_formats = c_formats
        """The interpreter's formats, if C code raises there."""
        self.library: Library | None = None
        self.usual: tuple[Callable[[str], object], ProgramText] | None = None
        """A test, and the text that leaves if a message passes: private code's first, or C's latest match."""
        if has_a_usual and wording.whole and not wording.is_public and not self.wraps:
            self.usual = wording.whole[0].fits, ProgramText(wording.whole[0].render())

    def usual_text(self, message: str) -> ProgramText | None:
        if self.usual is None:
            return None
        fits, text = self.usual
        return text if fits(message) else None


class Messages:
    def __init__(self, trust: Trust, names: Names) -> None:
        self._trust = trust
        self._names = names
        self._raised = lru_cache(maxsize=1024)(self._read_raise)
        self._logged = lru_cache(maxsize=1024)(self._read_log_call)
        self._keys = lru_cache(maxsize=1024)(self._read_keys)

    def call_at(self, stack: Stack) -> Call | None:
        found = self._statement(stack)
        return found and as_call(found)

    def of_call(self, event: Event) -> ProgramText | None:
        candidates = self._logged(event.site, event.logger is not None)
        wording, message = candidates.wording, event.raw_message
        usual = candidates.usual_text(message)
        if usual is not None:
            return usual
        wrapped = self._repeated(event.exception, message, event) if candidates.wraps else None
        text = _choose(wording, message, wrapped)
        return _program_text(self._completed(text, wording, message, event.exception, event))

    def of_exception(self, exception: ExceptionInfo, event: Event) -> ProgramText | None:
        info, site, message = exception, exception.site, exception.raw_message
        if info.attested is not None and _attestation_holds(site.cls, *info.attested[1:]):
            return ProgramText(info.attested[0])
        if not message or not bytecode.UNDERSTOOD:
            return _program_text(titled(None, info))
        candidates = self._raised(site) if site.frames else _Candidates(self._unraised(info, event))
        usual = None if info.safe_facts else candidates.usual_text(message)
        if usual is not None:
            return usual
        wording, c_formats = candidates.wording, candidates.c_formats
        linked = info.cause or info.context or info.suppressed
        wrapped = self._repeated(linked, message, event) if candidates.wraps else None
        text = _as_a_whole(info, message, wording, c_formats, wrapped)
        text = text or self._from_arguments(info, wording, c_formats)
        if c_formats and c_formats.usual and not wording.whole and site.cls.__str__ is BaseException.__str__:
            fits, rendered = c_formats.usual
            candidates.usual = fits, ProgramText(rendered)
        text = self._completed(text, wording, message, linked, event)
        if candidates.library is not None:
            repeated = self._repeated(linked, message, event) if text is None else None
            text = repeated or candidates.library.completed(text, info)
        return _program_text(titled(text, info))

    def _completed(
        self, text: str | None, wording: Wording, message: str, linked: ExceptionInfo | None, event: Event
    ) -> str | None:
        """What is left to try when no template with two words accounts for the whole message."""
        if text is not None and (not wording.is_public or count_words(text) >= 2):
            return text
        # A library often passes on another error's text, with no words of its own.
        if wording.is_public and (inner := self._repeated(linked, message, event)):
            return inner
        found = [template for template in wording.within if template.is_in(message)]
        opening = min(found, key=lambda t: not message.startswith(t.literals[0]), default=None)
        wrapped = self._repeated(linked, message, event) if wording.wraps else None
        if opening:
            return opening.render(wrapped)
        return text or ", ".join(template.render_names(wrapped) for template in wording.names) or None

    def _repeated(self, linked: ExceptionInfo | None, message: str, event: Event) -> str | None:
        """The title of the linked exception, if `message` repeats its text."""
        if linked is None or not (text := linked.raw_message):
            return None
        is_repeated = text in message or repr(text)[1:-1] in message
        return self.of_exception(linked, event) if is_repeated else None

    def _from_arguments(self, info: ExceptionInfo, wording: Wording, c_formats: Formats | None) -> str | None:
        """Some classes show their arguments quoted or decorated, in ways that depend on the data."""
        first = info.args[0] if info.args else None
        if first and issubclass(info.site.cls, SyntaxError | BaseExceptionGroup):
            return _as_a_whole(info, first, wording, c_formats)
        if first and issubclass(info.site.cls, KeyError) and len(info.args) == 1:
            keys = self._keys(info.frames[-_FRAMES:])
            text = next((key for key in keys if key == first), None) or _choose(wording, first)
            return text and f"'{text}'"
        if len(info.args) > 1 and info.raw_message.startswith("("):
            # One of them is the message, and the others are what it speaks of.
            known = (text for arg in info.args if arg and (text := _choose(wording, arg)))
            return next((f"('{text}', {HOLE})" for text in known), None)
        return None

    def _unraised(self, info: ExceptionInfo, event: Event) -> Wording:
        """For an exception without frames: made in the log call, or along with the one that links to it."""
        assert event.exception is not None
        if info is event.exception:
            call = self.call_at(event.site.frames)
            return made_by(exception_given_to(call) if call else (), info.site.cls, self._trust)
        for parent in event.exception.walk():
            is_linked = info is parent.cause or info in parent.members
            if is_linked and (raising := self._statement(parent.frames[-_FRAMES:])):
                member = None if info is parent.cause else parent.members.index(info)
                return made_by(linked_by(raising, member), info.site.cls, self._trust)
        return made_by((), info.site.cls, self._trust)

    def _statement(self, stack: Stack) -> Expression | None:
        return statement([self._trust.place(frame) for frame in stack]) if bytecode.UNDERSTOOD else None

    def _read_raise(self, site: Site) -> _Candidates:
        failing = self._statement(site.frames[-_FRAMES:])
        wording = raised_by(failing, site.cls, self._trust)
        operands = self._operands(site.frames[-1])
        if failing is None and is_public_cython(site.frames[-1], self._trust):
            wording, operands = raised_in_cython(site.frames[-1], wording), frozenset()
        carries_data = issubclass(site.cls, _CARRY_DATA)
        if operands is None or carries_data:
            candidates = _Candidates(wording, has_a_usual=not issubclass(site.cls, OSError))
        else:
            candidates = _Candidates(wording, Formats(site.cls, operands, self._names))
        is_made_in_c = failing is not None and operands is not None
        if not carries_data and may_be_a_librarys(site, self._trust, is_made_in_c=is_made_in_c):
            candidates.library = Library(site, failing, wording, self._trust)
        return candidates

    def _read_log_call(self, site: Site, formats_itself: bool) -> _Candidates:
        call = self.call_at(site.frames[-_FRAMES:])
        wording = logged_by(call, formats_itself=formats_itself) if call else Wording()
        return _Candidates(wording, has_a_usual=True)

    def _read_keys(self, stack: Stack) -> list[str]:
        statements = filter(None, (self._statement((frame,)) for frame in stack))
        return list(filter(None, map(key_of, statements)))

    def _operands(self, frame: Frame) -> frozenset[str] | None:
        """For an error made in C: the names, or the operator, that the instruction carries. Else None."""
        if bytecode.made_by_python(frame.code, frame.offset):
            return None
        if (failing := self._statement((frame,))) is None:
            return frozenset()
        if (call := as_call(failing)) is not None:
            return None if call.name in _RAISE_WHAT_THEY_HOLD else frozenset((call.name, *keywords_of(call)))
        kind, arg = failing.op[:2]
        return frozenset([arg] if kind != "const" and isinstance(arg, str) else [])


def _attestation_holds(cls: type, is_separate: bool, made_at: tuple[CodeType, int] | None) -> bool:
    """Attestation does not spread to `type(error)(...)`, nor to a subclass that gives no text of its own."""
    if made_at is None or not bytecode.UNDERSTOOD:  # it came from another process, perhaps
        return is_separate and cls is AttestedError
    callee = callee_at(*made_at)
    if not is_separate:
        return callee == AttestedError.__name__
    return bool(callee) if cls is AttestedError else callee == "__init__"


def _program_text(text: str | None) -> ProgramText | None:
    return None if text is None else ProgramText(text)


def _as_a_whole(
    info: ExceptionInfo, message: str, wording: Wording, c_formats: Formats | None, wrapped: str | None = None
) -> str | None:
    if message.startswith("[Errno ") and _tells_of_the_system(info, wording):
        return _system_error(info, message, wording)
    if c_formats is not None and (system := _rust_system_error(message)):
        return system
    if c_formats is None:
        return _choose(wording, message, wrapped)
    for template in wording.whole:
        if (spans := template.match(message)) is not None:  # C code made a Python class's instance
            if template.literals[0] or not spans:
                return template.render()
            return (c_formats.choose(message[: spans[0][1]]) or HOLE) + template.render().removeprefix(HOLE)
    return c_formats.choose(message)


def _choose(wording: Wording, message: str, wrapped: str | None = None) -> str | None:
    for template in wording.whole:
        if (spans := template.match(message)) is not None:
            names_a_type = wording.is_public and any(name.endswith("__name__") for name in template.holes)
            types = BUILTIN_TYPES if names_a_type else {}
            return template.filled([types.get(message[start:end], HOLE) for start, end in spans], wrapped)
    return None


def _tells_of_the_system(info: ExceptionInfo, wording: Wording) -> bool:
    repeats_one = wording.is_public and any(issubclass(linked.site.cls, OSError) for linked in info.walk())
    return repeats_one or (issubclass(info.site.cls, OSError) and info.args[:1] == (None,))


def _rust_system_error(message: str) -> str | None:
    """`No such file or directory (os error 2): name`."""
    match = _RUST_ERRNO.match(message)
    for number in errno.errorcode if match else ():
        if message.startswith(text := f"{os.strerror(number)} (os error {number})"):
            return text if len(message) == len(text) else text + HOLE
    return None


def _system_error(info: ExceptionInfo, message: str, wording: Wording) -> str | None:
    """`[Errno 2] No such file or directory: 'name'`, in an OSError or in whatever repeats one."""
    match = _ERRNO.match(message)
    if match is None:
        return None
    number = _ERRNO_NUMBERS.get(match[1])
    standard = os.strerror(number) if number else None
    if number and standard and not message.startswith(standard, match.end()):
        is_a_fact = any(each.facts.get("errno") == errno.errorcode[number] for each in info.walk())
        if not is_a_fact:
            number = None  # the app's `OSError(age, "is too young")`
    templates = _system_templates(number, standard, wording.whole)
    return next(text for template, text in templates if template.fits(message))


@lru_cache(maxsize=256)
def _system_templates(
    number: int | None, standard: str | None, own: tuple[Template, ...]
) -> list[tuple[Template, str]]:
    """What an error of the system may say, each with its rendered text. The last ones fit any complaint."""
    prefix = Template.text(f"[Errno {number}] ") if number else Template(("[Errno ", "] "), ("",))
    known = map(Template.text, filter(None, (standard, *_RESOLVER_TEXTS)))
    endings = Template.text(""), Template((": ", ""), ("",))
    templates = [
        Template.join([prefix, text, ending])
        for text in (*known, *own, Template.hole())
        for ending in endings
    ]
    return [(template, template.render()) for template in templates]
