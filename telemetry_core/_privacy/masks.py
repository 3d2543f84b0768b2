"""The last line of defence: mask anything shaped like a token in text that is about to leave."""

from __future__ import annotations

import re
from functools import lru_cache

HOLE = "<*>"

_RUN = re.compile(
    r"(?:(?<=Bearer )|(?<=Basic ))[\w.~+/=-]{8,}|eyJ[\w.-]{10,}|[A-Za-z0-9_+/=-]{12,}", re.ASCII
)
_PREFIXED = re.compile(
    r"(?:^|[=/])(?:eyJ|AKIA|ASIA|AIza|(?:[sprg]k|gh[opsur]|github_pat|glpat|xox.|hf|npm|pypi|whsec)[-_])"
)
_SECRET = r"(?:api[_-]?key|pass(?:phrase|w(?:or)?d)|\b(?:pass|pwd?)|secret(?:_key)?|token)"
_ASSIGNED = re.compile(rf"(?i)({_SECRET}=)(?![\"'])[^\s&;,<]*[^\s&;,<)]")
# As in password="two words" and {'password': 'two words'}. Without a closing quote, it runs to the end.
_QUOTED = re.compile(rf"""(?is)({_SECRET}(?:\s*=|["']\s*:)\s*|passw(?:or)?d:?\s+)(["'])(?:\\.|(?!\2).)*+""")
_WORDS = re.compile(r"[A-Z]?[a-z]{1,14}(?:_[a-z]{1,12})*")
_GROUPED_CARD = re.compile(
    r"(?<![\w-])\d{4}([ -])(?:\d{4}\1\d{4}\1\d{1,4}|\d{6}\1\d{4,5})(?:\1\d{3})?(?![\w-])"
)
_PIECE = re.compile(r"[A-Za-z0-9]{13,}")


@lru_cache(maxsize=2048)
def mask_tokens(text: str) -> str:
    # Functions, because a "\1" would import a module, which fails at exit.
    text = _QUOTED.sub(lambda pair: pair[1] + pair[2] + HOLE, text)
    text = _ASSIGNED.sub(lambda pair: pair[1] + HOLE, text)
    text = _GROUPED_CARD.sub(HOLE, text)
    return _RUN.sub(lambda run: HOLE if _is_token(run) else run[0], text)


def _is_token(run: re.Match[str]) -> bool:
    text = run[0]
    if _PREFIXED.search(text) or run.string.endswith(("Bearer ", "Basic "), 0, run.start()):
        return not _WORDS.fullmatch(text)
    # Words and identifiers have few digits. Keys, hashes and card numbers have many, or mix the cases too.
    if any(sum(map(str.isdigit, piece)) >= 4 for piece in _PIECE.findall(text)):
        return True
    return len(text) >= 32 and sum(map(str.isdigit, text)) >= 3 and "_" not in text[:-1].replace("_", "", 1)
