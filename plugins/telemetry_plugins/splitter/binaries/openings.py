"""Which of a library's constants may stand for a message.

Nothing ties a constant to the failure but the message, and part of that is data. So the constant must open
the message and be too long to be there by chance, and the shortest wins: a longer one may have found its
further words in the data.
"""

from __future__ import annotations

import re

from ..template import HOLE, Template
from .constants import WORD, plain_string, starting_with
from .formats import has_its_numbers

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
