"""The text constants in a binary's read-only data: C's strings, and Rust's templates and plain strings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from ..template import Template
from .sections import MARGIN, compilers_of, read_only_data

SPECIFIER = re.compile(r"%[-+#0]*[\d*]*(?:\.[\d*]+)?(?:ll|[lzjt])?([diuxXpcfgesSRAUVTNqQwz%])")
WORD = re.compile(r"[A-Za-z]+")

_BRACES = re.compile(r"\{\d?(?:[:!][^{}\s]{1,8})?\}")
_C_STRING = re.compile(rb"[ -~\n\t]+(?=\0)")
_SHORT_C_STRING = re.compile(rb"[^ -~\n]([ -~\n]{5,400})(?=\0)")
_MAX_LEAD = 16
"""How many bytes of holes and punctuation may stand before a constant's first word."""
_MAX_CONSTANTS = 2000
_RUST_LONG_TEXT, _RUST_HOLE = 0x80, 0xC0
_RUST_OPTIONS = {1: 4, 2: 2, 4: 2, 8: 2}
"""The bits of a hole's byte, and how many further bytes each brings: flags, width, precision, position."""


@lru_cache(maxsize=256)
def c_strings(path: str) -> str:
    """All that could be a message, each between two NULs."""
    found = (
        match[1]
        for data, start, end in read_only_data(path)
        for match in _SHORT_C_STRING.finditer(data)
        if start <= match.start(1) < end
    )
    kept = (text for text in found if b" " in text and b"\n--\n" not in text)  # no docstrings
    return b"\0".join([b"", *kept, b""]).decode()


@lru_cache(maxsize=128)
def starting_with(word: str, paths: tuple[str, ...]) -> tuple[Template, ...]:
    """The whole constants whose first word this is."""
    found = (template for path in paths for template in _around(word.encode(), path))
    wanted = (template for template in found if WORD.findall(" ".join(template.literals))[:1] == [word])
    return tuple(set(islice(wanted, _MAX_CONSTANTS)))


@lru_cache(maxsize=256)
def plain_string(text: str, paths: tuple[str, ...]) -> str | None:
    """The binary's copy of `text`, if it is there and written in Rust, whose strings have no ends."""
    wanted = text.encode()
    for path in filter(_is_rust, paths):
        for data, _, _ in read_only_data(path):
            if (at := data.find(wanted)) >= 0:
                return data[at : at + len(wanted)].decode()
    return None


def printf_template(text: str) -> Template:
    """Each hole is named by its conversion, such as `d`."""
    first, *rest = SPECIFIER.split(text)
    parts = [Template.text(first)]
    for kind, literal in zip(rest[::2], rest[1::2], strict=True):
        parts += [Template.text("%") if kind == "%" else Template.hole(kind), Template.text(literal)]
    return Template.join(parts)


@lru_cache(maxsize=256)
def _is_rust(path: str) -> bool:
    """A binary names its compiler, or else the paths of the compiler's own sources."""
    return b"rustc" in compilers_of(path) or any(b"/rustc/" in data for data, _, _ in read_only_data(path))


def _around(word: bytes, path: str) -> Iterator[Template]:
    """The constants that have `word` near their start."""
    for data, start, end in read_only_data(path):
        at = data.find(word, start)
        while 0 <= at < end:
            begin = data.rfind(b"\0", max(at - _MAX_LEAD, 0), at) + 1
            if at >= 3 and data[at - 3] == _RUST_LONG_TEXT and (long := _rust_template(data, at - 3)):
                yield long
            elif begin and not data[at + len(word) : at + len(word) + 1].isalpha():
                yield from filter(None, [_rust_template(data, begin) or _c_template(data, begin)])
            at = data.find(word, at + len(word))


def _c_template(data: bytes, at: int) -> Template | None:
    if (match := _C_STRING.match(data, at, at + MARGIN - _MAX_LEAD)) is None:
        return None
    return printf_template(_BRACES.sub("%s", match[0].decode().rstrip("\n")))


def _rust_template(data: bytes, at: int) -> Template | None:
    """Texts, each after its length, and holes. A NUL ends it."""
    parts, limit = list[Template](), min(len(data), at + MARGIN - _MAX_LEAD)
    while at < limit and (size := data[at]):
        at += 1
        if size >= _RUST_HOLE:
            parts.append(Template.hole())
            at += sum(length for bit, length in _RUST_OPTIONS.items() if size & bit)
            continue
        if size > _RUST_LONG_TEXT:
            return None
        if size == _RUST_LONG_TEXT:
            size, at = int.from_bytes(data[at : at + 2], "little"), at + 2
        text, at = data[at : at + size].decode(errors="replace"), at + size
        if "\0" in text or "\ufffd" in text:
            return None
        parts.append(Template.text(text))
    template = Template.join(parts)
    return template if at < limit and template.holes else None
