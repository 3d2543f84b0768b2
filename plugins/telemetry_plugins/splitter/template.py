"""Templates: program text with holes. The template leaves, and the message only selects it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import count
from string import Formatter
from typing import NamedTuple

HOLE = "<*>"

Spans = list[tuple[int, int]]

_WORD = re.compile(r"[^\W\d_]{2,}")
_LETTERS_AND_DIGITS = re.compile(r"\w+")
_PERCENT = re.compile(r"%(?:\((\w*)\))?[-#0 +]*(?:\*|\d+)?(?:\.(?:\*|\d+))?[hlL]?([a-zA-Z%])")
_DOLLAR = re.compile(r"\$(\w+|\{\w+\})")


class Wrapped(str):
    """The name of a hole that the statement fills with the exception that it wraps."""

    __slots__ = ()


class Template(NamedTuple):
    literals: tuple[str, ...]
    holes: tuple[str, ...] = ()
    """One between each two literals. Each is the name of what the program puts there, if known."""

    @classmethod
    def text(cls, text: str) -> Template:
        return cls((text,))

    @classmethod
    def hole(cls, name: str = "") -> Template:
        return cls(("", ""), (name,))

    @classmethod
    def from_rendered(cls, text: str) -> Template:
        return cls(tuple(text.split(HOLE)), ("",) * text.count(HOLE))

    @classmethod
    def join(cls, parts: Iterable[Template]) -> Template:
        literals, holes = [""], list[str]()
        for part in parts:
            literals[-1] += part.literals[0]
            for name, literal in zip(part.holes, part.literals[1:], strict=True):
                if holes and not literals[-1]:  # nothing could tell two holes in a row apart
                    holes[-1], literals[-1] = f"{holes[-1] or '*'}><{name or '*'}", literal
                else:
                    holes.append(name)
                    literals.append(literal)
        return cls(tuple(literals), tuple(holes))

    @property
    def weight(self) -> int:
        return sum(map(len, self.literals))

    @property
    def words(self) -> int:
        return count_words(" ".join(self.literals))

    @property
    def is_text(self) -> bool:
        """Whether it says something of its own, unlike `<*>: <*>`."""
        return bool(self.words if self.holes else self.weight)

    def stripped(self, *, at_start: bool) -> Template:
        literals = list(self.literals)
        literals[0] = literals[0].lstrip() if at_start else literals[0]
        literals[-1] = literals[-1].rstrip()
        return Template(tuple(literals), self.holes)

    def match(self, message: str) -> Spans | None:
        """Where the holes lie, if the template accounts for the whole message. Takes linear time."""
        if not self.holes:
            return [] if message == self.literals[0] else None
        first, *middle, last = self.literals
        start, end = len(first), len(message) - len(last)
        if start > end or not message.startswith(first) or not message.endswith(last):
            return None
        spans = []
        for literal in middle:  # the earliest place is always good enough, so nothing backtracks
            found = message.find(literal, start, end)
            if found < 0:
                return None
            spans.append((start, found))
            start = found + len(literal)
        return [*spans, (start, end)]

    def fits(self, message: str) -> bool:
        return self.match(message) is not None

    def is_in(self, message: str) -> bool:
        return Template.join([Template.hole(), self, Template.hole()]).fits(message)

    @property
    def wraps(self) -> bool:
        return any(type(name) is Wrapped for name in self.holes)

    def render(self, wrapped: str | None = None) -> str:
        """`wrapped` is the title of the exception that the statement wraps."""
        return self.filled([HOLE] * len(self.holes), wrapped)

    def render_names(self, wrapped: str | None = None) -> str:
        """For a template without words, whose holes are all that there is to tell."""
        literals = tuple(_LETTERS_AND_DIGITS.sub(HOLE, text) for text in self.literals)  # none was matched
        return Template(literals, self.holes).filled([f"<{name or '*'}>" for name in self.holes], wrapped)

    def filled(self, fillings: Iterable[str], wrapped: str | None = None) -> str:
        """With one of `fillings` in each hole. They must be ours or the program's, and not the message's."""
        text = self.literals[0]
        for name, filling, literal in zip(self.holes, fillings, self.literals[1:], strict=True):
            text += (wrapped if wrapped and type(name) is Wrapped else filling) + literal
        return text


@lru_cache(maxsize=4096)
def count_words(text: str) -> int:
    return len(_WORD.findall(text))


Fields = list[Template | int | str]
"""A format string in pieces: text, and the position or the keyword of each value to put between."""


def percent_fields(text: str) -> Fields:
    """For `text % values`."""
    pieces, positions = _PERCENT.split(text), count()
    fields: Fields = [Template.text(pieces[0])]
    for key, conversion, literal in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        fields.append(Template.text("%") if conversion == "%" else key or next(positions))
        fields.append(Template.text(literal))
    return fields


def percent_template(text: str) -> Template:
    """For a format whose values are not known."""
    return Template.join(f if isinstance(f, Template) else Template.hole() for f in percent_fields(text))


def brace_fields(text: str) -> Fields:
    """For `text.format(values)`."""
    fields: Fields = []
    positions = count()
    try:
        for literal, field, _, _ in Formatter().parse(text):
            fields.append(Template.text(literal))
            if field is not None:
                fields.append(int(field) if field.isdecimal() else field or next(positions))
    except ValueError:
        return [Template.hole()]
    return fields


def dollar_fields(text: str) -> Fields:
    """For `string.Template(text).substitute(values)`."""
    pieces = _DOLLAR.split(text)
    return [piece.strip("{}") if index % 2 else Template.text(piece) for index, piece in enumerate(pieces)]


def best_first(templates: Iterable[Template]) -> tuple[Template, ...]:
    """Those that say anything, the most telling first, in an order that never varies.

    A further hole counts against a template, since the data could supply the punctuation around it.
    """
    letters = {template: sum(map(str.isalnum, "".join(template.literals))) for template in templates}
    telling = filter(letters.get, letters)
    return tuple(sorted(telling, key=lambda t: (-letters[t], len(t.holes), -t.weight, t)))
