"""Templates for errors raised in C, taken from the format strings of the running interpreter."""

from __future__ import annotations

import builtins
import re
import types
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from ..template import Spans, Template, best_first
from ..trust import HEAP_TYPE
from .constants import interpreter_texts

_DEFINED: list[object] = [*vars(builtins).values(), *vars(types).values(), type({}.keys()), type({}.values())]
BUILTIN_TYPES = {
    cls.__name__: cls.__name__
    for cls in _DEFINED
    if isinstance(cls, type) and cls.__module__ == "builtins" and not cls.__flags__ & HEAP_TYPE
}
"""Maps each name to our own copy of it."""

# Messages that are put together from pieces, or come from a library that the search does not cover.
_SHAPES = """
%d validation error%s for %s
no such table: %s
no such column: %s
no such function: %s
near "%s": syntax error
table %s already exists
UNIQUE constraint failed: %s
NOT NULL constraint failed: %s
CHECK constraint failed: %s
FOREIGN KEY constraint failed
database is locked
unable to open database file
[SSL: %s] certificate verify failed: %s
Error %d while decompressing data%s
not well-formed (invalid token): line %d, column %d
no element found: line %d, column %d
mismatched tag: line %d, column %d
syntax error: line %d, column %d
%s() missing %d required positional argument: %s
%s() missing %d required positional arguments: %s
%s() missing %d required keyword-only argument: %s
%s() takes %s positional argument but %d were given
%s() takes %s positional arguments but %d were given
%s() takes %s positional arguments but %d was given
%s() argument %smust be %s, not %s
No module named %s
list index out of range
(%d, 'Numerical result out of range')
[<class 'decimal.ConversionSyntax'>]
[<class 'decimal.DivisionByZero'>]
[<class 'decimal.InvalidOperation'>]
maximum recursion depth exceeded
"""

_SPECIFIER = re.compile(r"%[-+#0]*[\d*]*(?:\.[\d*]+)?(?:ll|[lzjt])?([diuxXpcfgesSRAUVTNqQwz%])")
_NUMBER = re.compile(r"-?\d{1,40}")
_REPR_START = re.compile(r"[\w.]{0,80}['\"(\[{<]")
_WORDS = re.compile(r"[A-Za-z]+")
_NEIGHBOURS = re.compile(r"(?=\b([A-Za-z]+ [A-Za-z]+)\b)")
_EDGE = 160
"""How much of each end of a message is used to look for formats."""


def c_message(message: str, operands: frozenset[str], *, about_types: bool) -> str | None:
    """`operands` are names that the failing instruction carries. They may fill a hole, and so may
    the name of a built-in type if the error is `about_types`.
    """
    matches = [
        (template, spans)
        for template in {template for formats in _plausible(message) for template in formats}
        if (spans := template.match(message)) is not None and _fits(template, message, spans)
    ]
    if not matches:
        return None
    template, spans = min(matches, key=lambda match: _rank(match[0]))
    ours = {name: name for name in operands}

    def fill(kind: str, text: str) -> str | None:
        return _filling(text, ours, BUILTIN_TYPES if about_types and kind in ("s", "T", "N") else {})

    return template.render_filled(message, spans, fill)


def _rank(template: Template) -> tuple[bool, int, int, Template]:
    """One that starts with words, then the most words, then the least else: the rest may be the data's."""
    return (
        not _WORDS.search(template.literals[0]),
        -sum(map(len, _WORDS.findall(" ".join(template.literals)))),
        template.weight,
        template,
    )


def _filling(text: str, *closed_sets: dict[str, str]) -> str | None:
    before, after = ("'", "'") if text[:1] == text[-1:] == "'" else ("", "()" * text.endswith("()"))
    bare = text.removeprefix(before).removesuffix(after)
    return next((before + names[bare] + after for names in closed_sets if bare in names), None)


def _fits(template: Template, message: str, spans: Spans) -> bool:
    for kind, (start, end) in zip(template.holes, spans, strict=True):
        if kind in ("d", "i", "u") and not _NUMBER.fullmatch(message, start, end):
            return False
    if not template.holes or _WORDS.search(template.literals[0]):
        return True
    # A format that starts with a hole could find its words in the data, so the hole must be a name or a repr.
    start, end = spans[0]
    is_name = end < _EDGE and message.count(" ", start, end) <= 1
    is_repr = _REPR_START.match(message) and (template.literals[0] or message[end - 1 : end] in "'\")]}>")
    return is_name or bool(is_repr and _WORDS.search(template.literals[-1]))


def _plausible(message: str) -> Iterator[tuple[Template, ...]]:
    """Formats that begin like the message, and those that share an early word or two neighbouring ones."""
    yield _OUR_SHAPES
    texts = tuple(interpreter_texts())
    head = message[:_EDGE]
    if first := _WORDS.search(head):
        yield _formats(head[: first.end()], texts, at_start=True)
    edges = head if len(message) <= _EDGE else f"{head}\0{message[-_EDGE:]}"
    early = [word for word in _WORDS.findall(head)[:6] if len(word) > 4]
    for anchor in dict.fromkeys((*early, *_NEIGHBOURS.findall(edges))):
        yield _formats(anchor, texts, at_start=False)


@lru_cache(maxsize=2048)
def _formats(anchor: str, texts: tuple[str, ...], *, at_start: bool) -> tuple[Template, ...]:
    """The linker stores a constant that ends another one only once, so endings count as formats too."""
    found: set[str] = set()
    for text in texts:
        position = text.find(anchor)
        while position >= 0:
            start, end = text.rfind("\0", 0, position) + 1, text.find("\0", position)
            if at_start:
                starts = [] if text[position - 1].isalnum() else [position]
            else:
                holes = [match.start() for match in _SPECIFIER.finditer(text, start, position)]
                starts = [hole - (text[hole - 1] in "'\"") for hole in holes] + [start] * bool(holes)
            found.update(text[begin:end] for begin in starts)
            position = text.find(anchor, position + 1)
    return best_first(template for template in map(_parse, found) if template.words >= 2)


@lru_cache(maxsize=4096)
def _parse(text: str) -> Template:
    first, *rest = _SPECIFIER.split(text)
    parts = [Template.text(first)]
    for kind, literal in list(pairwise(rest))[::2]:
        parts += [Template.text("%") if kind == "%" else Template.hole(kind), Template.text(literal)]
    return Template.join(parts)


_OUR_SHAPES = best_first(map(_parse, _SHAPES.strip().splitlines()))
