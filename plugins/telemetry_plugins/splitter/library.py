"""Errors that a public library makes out of sight: in compiled code, or far from where they are raised."""

from __future__ import annotations

import sys
from functools import cache

from telemetry_core.event import ExceptionInfo, Site

from .binaries import binaries_of, opening_of
from .statements import bytecode
from .statements.cython import is_public_cython
from .statements.elsewhere import made_anywhere
from .statements.expressions import Expression, as_call
from .statements.suspects import imports_behind
from .statements.wording import Wording
from .template import HOLE, Template, count_words
from .trust import Origin, Trust

RAISE_WHAT_THEY_HOLD = ("result", "throw")


class Library:
    """The libraries that may have made the errors of one site. Nothing is read until it is needed."""

    def __init__(self, site: Site, failing: Expression | None, wording: Wording, trust: Trust) -> None:
        self._site, self._failing, self._trust = site, failing, trust
        self._binaries, self._written = cache(self._find_binaries), cache(self._find_written)
        self._is_explained = bool(wording.within)
        """Whether the stack shows the statement that gave the error its words."""

    def completed(self, text: str | None, info: ExceptionInfo) -> str | None:
        """`text`, unless it lacks the complaint, as `<*>: line <*> column <*>` does, and we find that."""
        has_words = text is not None and count_words(text) >= 2
        if has_words and (self._is_explained or _opens_with_words(text)):
            return text
        first = (info.args[0] if info.args else None) or info.raw_message
        if written := next(
            (template for template in self._written() if template.match(first) is not None), None
        ):
            return written.render()
        opening = opening_of(info.raw_message, self._binaries())
        return opening if opening and (not has_words or _opens_with_words(opening)) else text

    def _find_binaries(self) -> tuple[str, ...]:
        if self._failing is None and not is_public_cython(self._site.frames[-1], self._trust):
            return ()
        suspects = [self._site.cls.__module__, self._site.frames[-1].module]
        if self._failing is not None and self._failing.op.kind != "raise":
            suspects += imports_behind(self._failing)
        return binaries_of((name for name in suspects if type(name) is str), self._trust)

    def _find_written(self) -> tuple[Template, ...]:
        if self._is_explained or (self._failing and any(map(as_call, self._failing.raised()))):
            return ()
        return (
            made_anywhere(self._site.cls, self._trust) if _is_a_librarys(self._site.cls, self._trust) else ()
        )


def library_behind(site: Site, failing: Expression | None, wording: Wording, trust: Trust) -> Library | None:
    """None where private code has raised the error, or may have made it."""
    frame = site.frames[-1]
    origin = trust.origin(frame.module)
    if origin in (Origin.APP, Origin.PRIVATE):
        call = failing and as_call(failing)
        if failing is None or bytecode.made_by_python(frame.code, frame.offset):
            return None
        if call and call.name in RAISE_WHAT_THEY_HOLD:
            return None
    elif origin is None and not _is_a_librarys(site.cls, trust):
        return None
    return Library(site, failing, wording, trust)


def _is_a_librarys(cls: type[BaseException], trust: Trust) -> bool:
    body = trust.class_body(cls)
    return bool(body and body[0].is_public and body[0].name.partition(".")[0] not in sys.stdlib_module_names)


def _opens_with_words(text: str | None) -> bool:
    return text is not None and count_words(text.partition(HOLE)[0]) > 0
