"""Templates: program text with holes. The template leaves, and the message only selects it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from string import Formatter
from typing import NamedTuple

HOLE = "<*>"

Spans = list[tuple[int, int]]

_WORD = re.compile(r"[^\W\d_]{2,}")
_PERCENT = re.compile(r"%(?:\((\w*)\))?[-#0 +]*(?:\*|\d+)?(?:\.(?:\*|\d+))?[hlL]?([a-zA-Z%])")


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
    def join(cls, parts: Iterable[Template]) -> Template:
        literals, holes = [""], list[str]()
        for part in parts:
            literals[-1] += part.literals[0]
            for name, literal in zip(part.holes, part.literals[1:], strict=True):
                if holes and not literals[-1]:  # nothing could tell two holes in a row apart
                    holes[-1], literals[-1] = holes[-1] if holes[-1] == name else "", literal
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
    def is_prose(self) -> bool:
        """Unlike a URL, a path or a key. Some scripts write no spaces."""
        text = HOLE.join(self.literals).strip()
        return len(text.split()) > 1 or not text.isascii()

    @property
    def is_phrase(self) -> bool:
        return self.words >= 2 and self.is_prose

    def around(self, index: int) -> tuple[Template, Template]:
        """What stands before a hole, and after it."""
        before = Template(self.literals[: index + 1], self.holes[:index])
        return before, Template(self.literals[index + 1 :], self.holes[index + 1 :])

    def fill(self, index: int, inner: Template) -> Template:
        before, after = self.around(index)
        return Template.join([before, inner, after])

    def stripped(self, *, at_start: bool) -> Template:
        literals = list(self.literals)
        literals[0] = literals[0].lstrip() if at_start else literals[0]
        literals[-1] = literals[-1].rstrip()
        return Template(tuple(literals), self.holes)

    def rewrite(self, parse: Callable[[str], Template]) -> Template:
        """Read each literal as a format string."""
        parts = [parse(self.literals[0])]
        for name, literal in zip(self.holes, self.literals[1:], strict=True):
            parts += [Template.hole(name), parse(literal)]
        return Template.join(parts)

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

    def render(self) -> str:
        return HOLE.join(self.literals)

    def render_filled(self, message: str, spans: Spans, fill: Callable[[str, str], str | None]) -> str:
        """`fill` is given each hole's name and text. What it returns must be ours, and not that text."""
        fillings = (
            fill(name, message[start:end]) for name, (start, end) in zip(self.holes, spans, strict=True)
        )
        pairs = zip(fillings, self.literals[1:], strict=True)
        return self.literals[0] + "".join((filling or HOLE) + literal for filling, literal in pairs)


@lru_cache(maxsize=4096)
def count_words(text: str) -> int:
    return len(_WORD.findall(text))


def percent_format(text: str, names: Sequence[str] = ()) -> Template:
    """`text % values`. `names` are those of the values."""
    pieces, unnamed = _PERCENT.split(text), iter(names)
    parts = [Template.text(pieces[0])]
    for key, conversion, literal in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        field = Template.text("%") if conversion == "%" else Template.hole(key or next(unnamed, ""))
        parts += [field, Template.text(literal)]
    return Template.join(parts)


def brace_format(text: str, names: Sequence[str] = ()) -> Template:
    """`text.format(*values)`. `names` are those of the values."""
    parts, unnamed = [], iter(names)
    try:
        for literal, field, _, _ in Formatter().parse(text):
            parts.append(Template.text(literal))
            if field is not None:
                numbered = dict(enumerate(names)).get(int(field), "") if field.isdecimal() else None
                named = field.rpartition(".")[2] if field else next(unnamed, "")
                parts.append(Template.hole(named if numbered is None else numbered))
    except ValueError:
        return Template.hole()
    return Template.join(parts)


def as_formats(templates: list[Template]) -> list[Template]:
    """Each as it stands, and as either kind of format, for text that something else may fill in."""
    return templates + [t.rewrite(parse) for t in templates for parse in (percent_format, brace_format)]


def best_first(templates: Iterable[Template]) -> tuple[Template, ...]:
    """Those that say anything, the most telling first, in an order that never varies.

    A further hole counts against a template, since the data could supply the punctuation around it.
    """
    letters = {template: sum(map(str.isalnum, "".join(template.literals))) for template in templates}
    telling = filter(letters.get, letters)
    return tuple(sorted(telling, key=lambda t: (-letters[t], len(t.holes), -t.weight, t)))
