"""Search a binary's read-only data for text: C's strings, and Rust's templates and plain strings.

Nothing ties a library's constant to the failure but the message, and part of that is data. So the constant
must open the message and be too long to be there by chance, and the shortest wins: a longer one may have
found its further words in the data.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from ..template import HOLE, Spans, Template
from .files import MARGIN, read_only_data, section_of

SPECIFIER = re.compile(r"%[-+#0]*[\d*]*(?:\.[\d*]+)?(?:ll|[lzjt])?([diuxXpcfgesSRAUVTNqQwz%])")
WORD = re.compile(r"[A-Za-z]+")
NUMERIC = ("d", "i", "u")
NUMBER = re.compile(r"-?\d{1,40}")

_BRACES = re.compile(r"\{\d?(?:[:!][^{}\s]{1,8})?\}")
_C_STRING = re.compile(rb"[ -~\n\t]+(?=\0)")
_PRINTABLE = bytes(range(0x20, 0x7F)) + b"\n"
_REST_OF_A_MESSAGE = re.compile(rb"[ -~\n]{0,400}+(?=\0)")
_FROM_A_HOLE_ON = re.compile(rb"%[ -~\n]{4,}+")
_MIN_MESSAGE, _MAX_MESSAGE = 5, 400
_MAX_LEAD = 16
"""How many bytes of holes and punctuation may stand before a constant's first word."""
_MAX_CONSTANTS = 2000
_RUST_LONG_TEXT, _RUST_HOLE = 0x80, 0xC0
_RUST_OPTIONS = {1: 4, 2: 2, 4: 2, 8: 2}
"""The bits of a hole's byte, and how many further bytes each brings: flags, width, precision, position."""


class Strings:
    """The C strings in one of the interpreter's binaries that could be messages."""

    def __init__(self, path: str) -> None:
        pieces = read_only_data(path)
        self._data = b"".join(data[start:end] if start > 1 else data[:end] for data, start, end in pieces)
        self._tails = {found.start(): found[0] for found in _FROM_A_HOLE_ON.finditer(self._data)}
        """What follows each `%`, by position. That is little of the data, so it is quick to search."""
        self._all_tails = b"\0".join(self._tails.values())

    def with_a_hole_before(self, words: str) -> Iterator[str]:
        """Those that have `words` somewhere after a `%`."""
        wanted = words.encode()
        if wanted in self._all_tails:
            for at, tail in self._tails.items():
                if tail.find(wanted) >= 0 and (message := self._message_at(at)):
                    yield message.decode()

    def endings(self, opening: str) -> Iterator[str]:
        """Each from where it has `opening`, at the start of a word, to its end."""
        wanted = opening.encode(errors="surrogatepass")
        at = self._data.find(wanted)
        while at >= 0:
            if not self._data[at - 1 : at].isalnum() and self._message_at(at):
                yield self._data[at : self._data.index(b"\0", at)].decode()
            at = self._data.find(wanted, at + 1)

    def _message_at(self, at: int) -> bytes | None:
        """The whole string that this byte is part of."""
        rest = _REST_OF_A_MESSAGE.match(self._data, at)
        if rest is None:
            return None
        before = self._data[max(at - _MAX_MESSAGE, 0) : at]
        text = before[len(before.rstrip(_PRINTABLE)) :] + rest[0]
        is_a_docstring = b"\n--\n" in text
        if _MIN_MESSAGE <= len(text) <= _MAX_MESSAGE and b" " in text and not is_a_docstring:
            return text
        return None


strings_of = lru_cache(maxsize=256)(Strings)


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
    compilers = section_of(path, b".comment", MARGIN)
    return b"rustc" in compilers or any(b"/rustc/" in data for data, _, _ in read_only_data(path))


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


def has_its_numbers(template: Template, message: str, spans: Spans) -> bool:
    holes = zip(template.holes, spans, strict=True)
    return all(NUMBER.fullmatch(message, *span) for kind, span in holes if kind in NUMERIC)


# Which of a library's constants may stand for a message


_LABEL = re.compile(r"(?:[A-Za-z]{1,20} ){1,3}Error: ")
_OPEN_END_OR_STOP = re.compile(r"(?:[ :=(\[#.]|\s['\"`])\Z")
_PUNCTUATION = re.compile(r"[,.;!?](?!\w)|[:\n]| [-(\[{'\"`]|\Z")
_COUNTS_AS_A_WORD = re.compile(r"[^\s\w]*\w\S*")
_MAX_PHRASE = 200
_MAX_NAME = 80


def opening_of(message: str, paths: tuple[str, ...]) -> str | None:
    if not paths:
        return None
    message = message[label.end() :] if (label := _LABEL.match(message)) else message
    # A constant's first word is the message's, or else it follows a hole of a word or two.
    for token in message[:_MAX_PHRASE].split()[:3]:
        if word := WORD.search(token):
            fitting = filter(None, (_fitted(each, message) for each in starting_with(word[0], paths)))
            if shortest := min(fitting, key=lambda template: (template.weight, template), default=None):
                return shortest.render()
    return _first_phrase(message, paths)


def _fitted(constant: Template, message: str) -> Template | None:
    """The constant, with a hole for the rest of the message, if it is good enough to open that."""
    for template in (constant, Template.join([constant, Template.hole()])):
        if (spans := template.match(message)) is not None:
            break
    else:
        return None
    last = constant.literals[-1]
    is_short_enough = constant.holes or _OPEN_END_OR_STOP.search(last)
    if _words(" ".join(constant.literals)) < (3 if is_short_enough else 5):
        return None
    if template is not constant and last[-1:].isalnum() and not _PUNCTUATION.match(message, spans[-1][0]):
        return None  # it stops in mid-phrase
    if not WORD.search(constant.literals[0]):
        start, end = spans[0]
        if end > _MAX_NAME or message.count(" ", start, end) > 1:
            return None  # its words lie too far in to be told from data
    if not last:  # the final hole takes the rest of the message too
        template = template._replace(holes=(*template.holes[:-1], ""))
    return template if has_its_numbers(template, message, spans) else None


def _first_phrase(message: str, paths: tuple[str, ...]) -> str | None:
    stop = _PUNCTUATION.search(message, 0, _MAX_PHRASE)
    phrase = message[: stop.start()] if stop and stop.start() < _MAX_PHRASE else ""
    if not phrase.isascii() or _words(phrase) < 5 or (found := plain_string(phrase, paths)) is None:
        return None
    return found if message[len(phrase) :] in ("", ".") else found + HOLE


def _words(text: str) -> int:
    return len(_COUNTS_AS_A_WORD.findall(text))
